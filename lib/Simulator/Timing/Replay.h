//===- Replay.h - Gives a recording its clocks ----------------------------===//

#ifndef FA4_SIMULATOR_TIMING_REPLAY_H
#define FA4_SIMULATOR_TIMING_REPLAY_H

#include "Timing/Timeline.h"

namespace fa4sim::timing {

/// Runs the recorded warps on a model of one SM for each CTA, while `activeSms`
/// SMs in all compete for memory.
Timeline replay(const Recording &recording, const Kernel &kernel,
                const Chip &chip, unsigned activeSms);

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_REPLAY_H
