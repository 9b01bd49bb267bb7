//===- PtxFuzzer.cpp - Loads arbitrary bytes as a PTX module --------------===//
//
// The simulator must load the text or refuse it, naming a line. `make fuzz`
// links this with libFuzzer; the unit tests call it on a few inputs.
//
//===----------------------------------------------------------------------===//

#include "../unit/Simulator/DriverApi.h"
#include "fa4-c/Simulator.h"

#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

void require(bool holds, const char *expectation) {
  if (holds)
    return;
  std::printf("expected %s, got: %s\n", expectation, fa4sim_last_report());
  std::fflush(stdout);
  std::abort();
}

/// Picks the chip that the text names, so that it gets past the target check.
void useChipFor(const std::string &text) {
  const char *chip = "sm_100a";
  for (const char *other : {"sm_90a", "sm_103a"})
    if (text.find(other) != std::string::npos)
      chip = other;
  void *context = nullptr;
  require(cuInit(0) == Success && fa4sim_configure(chip, 0, 0) == 0 &&
              cuDevicePrimaryCtxRetain(&context, 0) == Success &&
              cuCtxSetCurrent(context) == Success,
          "a context");
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string text(data, data + size);
  useChipFor(text);
  void *module = nullptr;
  CUresult status = cuModuleLoadData(&module, text.c_str());
  if (status == Success)
    require(cuModuleUnload(module) == Success, "the module to unload");
  else if (status != NoBinaryForGpu)
    require(status == InvalidPtx &&
                std::string_view(fa4sim_last_report())
                    .starts_with("cuModuleLoadData: PTX line "),
            "an error that names a line");
  return 0;
}
