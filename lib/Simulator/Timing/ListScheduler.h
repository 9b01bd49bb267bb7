//===- ListScheduler.h - Orders the ops of a block ------------------------===//

#ifndef FA4_SIMULATOR_TIMING_LISTSCHEDULER_H
#define FA4_SIMULATOR_TIMING_LISTSCHEDULER_H

#include "Timing/Assembler.h"

namespace fa4sim::timing {

/// Reorders `ops`, which are in the order of the text, as if one warp had the
/// scheduler to itself: each clock goes to an op that can issue, if any can.
void scheduleOps(std::vector<Op> &ops, const Kernel &kernel);

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_LISTSCHEDULER_H
