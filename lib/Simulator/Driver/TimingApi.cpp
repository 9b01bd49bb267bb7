//===- TimingApi.cpp - The functions of fa4-c/Timing.h --------------------===//

#pragma GCC visibility push(default)
#include "fa4-c/Timing.h"
#pragma GCC visibility pop

#include "Driver/Driver.h"

using namespace fa4sim;

int fa4sim_set_timing(int mode) {
  return static_cast<int>(
      enterDriver(__func__, Needs::Nothing, [&](Driver &driver) {
        if (mode < FA4SIM_TIMING_OFF || mode > FA4SIM_TIMING_SAMPLE_ONLY)
          fail(Status::InvalidValue, "the mode must be 0, 1 or 2, got ", mode);
        driver.isTiming = mode != FA4SIM_TIMING_OFF;
        driver.runsWholeGrid = mode != FA4SIM_TIMING_SAMPLE_ONLY;
        if (driver.isTiming)
          driver.estimates = {};
      }));
}

const char *fa4sim_timing_report(void) {
  thread_local std::string json;
  enterDriver(__func__, Needs::Nothing,
              [](Driver &driver) { json = driver.estimates.report(); });
  return json.c_str();
}

const char *fa4sim_timing_trace(void) {
  thread_local std::string json;
  enterDriver(__func__, Needs::Nothing,
              [](Driver &driver) { json = driver.estimates.trace(); });
  return json.c_str();
}
