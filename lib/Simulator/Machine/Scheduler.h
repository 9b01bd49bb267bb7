//===- Scheduler.h - Interleaves the warps of a cluster -------------------===//

#ifndef FA4_SIMULATOR_MACHINE_SCHEDULER_H
#define FA4_SIMULATOR_MACHINE_SCHEDULER_H

#include <cstdint>
#include <string>
#include <vector>

namespace fa4sim {

class Cluster;

/// Runs `cluster` until all its threads have exited, adding to each
/// instruction's count of `executions`. Fails on a fault or a deadlock.
void runCluster(Cluster &cluster, std::vector<uint64_t> &executions);

/// One line for each unfinished strand, saying where it is and what it awaits.
std::string describeWarps(Cluster &cluster);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_SCHEDULER_H
