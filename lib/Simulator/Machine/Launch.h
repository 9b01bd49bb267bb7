//===- Launch.h - One run of a kernel over a grid -------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_LAUNCH_H
#define FA4_SIMULATOR_MACHINE_LAUNCH_H

#include "Machine/Counters.h"
#include "Machine/Kernel.h"
#include "Machine/Memory.h"

namespace fa4sim {

struct Settings {
  const Chip *chip = nullptr;
  int sms = 0;
  uint64_t seed = 0;
  /// Whether to report hazards. Bounds and deadlocks are always reported.
  bool checks = true;
};

struct Launch {
  const Kernel &kernel;
  Dim3 grid, block;
  uint32_t dynamicSharedBytes;
  std::vector<uint8_t> parameters;
  Settings settings;
  GlobalMemory &global;
  Counters &counters;
};

/// Runs every CTA to its end, one after another, or fails with a report.
void runGrid(Launch &launch);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_LAUNCH_H
