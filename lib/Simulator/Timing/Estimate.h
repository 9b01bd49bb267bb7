//===- Estimate.h - The estimated time of a launch ------------------------===//

#ifndef FA4_SIMULATOR_TIMING_ESTIMATE_H
#define FA4_SIMULATOR_TIMING_ESTIMATE_H

#include "Machine/Launch.h"
#include "Timing/Timeline.h"

namespace fa4sim::timing {

struct Estimate {
  /// From the launch until its last cluster ends.
  Clock clocks = 0;
  /// How many of those device memory is busy.
  Clock memoryClocks = 0;
  uint64_t timedClusters = 0;
  /// Of the first cluster.
  Recording recording;
  Timeline timeline;
};

/// Runs and times a sample of the clusters. The others run too if
/// `runsWholeGrid`; if not, the launch's outputs are incomplete.
Estimate runAndEstimate(Launch &launch, bool runsWholeGrid);

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_ESTIMATE_H
