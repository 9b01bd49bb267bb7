//===- Launch.h - One run of a kernel over a grid -------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_LAUNCH_H
#define FA4_SIMULATOR_MACHINE_LAUNCH_H

#include "Machine/Counters.h"
#include "Machine/Hazard.h"
#include "Machine/Kernel.h"
#include "Machine/Memory.h"

namespace fa4sim {

struct Settings {
  const Chip *chip = nullptr;
  int sms = 0;
  uint64_t seed = 0;
  /// Whether to report hazards. Bounds and deadlocks are always reported.
  bool checks = true;
  /// Breaking these gives a warning instead of failing the launch.
  RuleSet allowed = {};
  /// Whether a test of an mbarrier blocks rather than ever failing by chance.
  bool hasPatientWaits = false;
  /// Whether atom.inc on global memory answers as if all CTAs ran at once and
  /// took turns, there and back. It then writes nothing.
  bool takesTurns = false;
  /// Whether ld.acquire of global memory reads all ones, so that a CTA does not
  /// wait for the counter of one that a sample leaves out.
  bool passesCounters = false;
};

struct Launch {
  unsigned warpsPerCta() const {
    return (volume(block) + warpSize - 1) / warpSize;
  }
  /// The grid, counted in clusters.
  Dim3 clusterGrid() const {
    return {grid[0] / cluster[0], grid[1] / cluster[1], grid[2] / cluster[2]};
  }
  /// The same launch with no checks, and with counters of its own.
  Launch forTrial(Counters &own) const {
    Launch trial{kernel, grid, block,  dynamicSharedBytes, parameters, settings,
                 global, own,  cluster};
    trial.gridId = gridId;
    trial.settings.checks = false;
    return trial;
  }

  const Kernel &kernel;
  Dim3 grid, block;
  uint32_t dynamicSharedBytes;
  std::vector<uint8_t> parameters;
  Settings settings;
  GlobalMemory &global;
  Counters &counters;
  /// Divides the grid.
  Dim3 cluster = {1, 1, 1};
  Warnings warnings = {};
  /// No other launch of the process has the same.
  uint64_t gridId = 0;
};

/// The position of the element with this number, when x varies fastest.
Dim3 coordinatesOf(uint64_t number, const Dim3 &extent);

/// Runs the clusters numbered `first` to `end` - 1, one after another, or fails
/// with a report. `observer` may be null.
void runClusters(Launch &launch, uint64_t first, uint64_t end,
                 Observer *observer);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_LAUNCH_H
