//===- ExtensionApi.cpp - The functions of fa4-c/Simulator.h --------------===//

#pragma GCC visibility push(default)
#include "fa4-c/Simulator.h"
#pragma GCC visibility pop

#include "Driver/Driver.h"

using namespace fa4sim;

static int enterExtension(const char *name,
                          const std::function<void(Driver &)> &body) {
  return static_cast<int>(enterDriver(name, Needs::Nothing, body));
}

int fa4sim_register_memory(const void *base, size_t bytes) {
  return enterExtension(__func__, [&](Driver &driver) {
    auto address = reinterpret_cast<uintptr_t>(base);
    if ((!base && bytes) || address + bytes < address)
      fail(Status::InvalidValue, "the ", bytes, " bytes at ", hex(address),
           " are not a range of memory");
    driver.global.add(address, bytes);
  });
}

int fa4sim_unregister_memory(const void *base, size_t bytes) {
  return enterExtension(__func__, [&](Driver &driver) {
    auto address = reinterpret_cast<uintptr_t>(base);
    if (!driver.global.remove(address, bytes))
      fail(Status::InvalidValue, "the ", bytes, " bytes at ", hex(address),
           " are not registered");
  });
}

int fa4sim_configure(const char *chip, int sms, uint64_t seed) {
  return enterExtension(__func__, [&](Driver &driver) {
    driver.initializeSettings();
    Settings &settings = driver.settings;
    settings.chip = chip ? &findChip(chip) : driver.defaults.chip;
    settings.sms = sms > 0               ? sms
                   : driver.defaults.sms ? driver.defaults.sms
                                         : settings.chip->sms;
    settings.seed = seed;
  });
}

int fa4sim_set_checks(int enabled, const char *allowed) {
  return enterExtension(__func__, [&](Driver &driver) {
    driver.initializeSettings();
    driver.settings.allowed =
        allowed ? RuleSet::parse(allowed) : driver.defaults.allowed;
    driver.settings.checks = enabled < 0 ? driver.defaults.checks : enabled > 0;
  });
}

const char *fa4sim_warnings(void) {
  thread_local std::string lines;
  enterExtension(__func__, [](Driver &driver) {
    lines.clear();
    for (const std::string &warning : driver.warnings)
      lines += warning + "\n";
  });
  return lines.c_str();
}

const char *fa4sim_last_report(void) {
  thread_local std::string report;
  enterExtension(__func__, [](Driver &driver) { report = driver.lastReport; });
  return report.c_str();
}

const char *fa4sim_counters(void) {
  thread_local std::string json;
  enterExtension(__func__,
                 [](Driver &driver) { json = driver.counters.toJson(); });
  return json.c_str();
}

void fa4sim_reset_counters(void) {
  enterExtension(__func__, [](Driver &driver) {
    driver.counters = {};
    driver.warnings.clear();
  });
}
