//===- CheckedRun.h - Runs a cluster under all checks ---------------------===//

#ifndef FA4_SIMULATOR_CHECKS_CHECKEDRUN_H
#define FA4_SIMULATOR_CHECKS_CHECKEDRUN_H

#include <cstdint>
#include <vector>

namespace fa4sim {

class Cluster;

/// Like runCluster, and reports the hazards that only observers can see.
void runChecked(Cluster &cluster, std::vector<uint64_t> &executions);

} // namespace fa4sim

#endif // FA4_SIMULATOR_CHECKS_CHECKEDRUN_H
