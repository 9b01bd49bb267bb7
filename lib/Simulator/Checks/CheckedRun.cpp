//===- CheckedRun.cpp - Runs a cluster under all checks -------------------===//

#include "Checks/CheckedRun.h"

#include "Checks/Checker.h"
#include "Machine/Scheduler.h"

namespace fa4sim {

void runChecked(Cluster &cluster, std::vector<uint64_t> &executions) {
  Launch &launch = cluster.launch;
  UninitializedReads uninitialized;
  Checker checker(cluster, uninitialized);
  cluster.observers.add(&checker);
  Journal writes;
  {
    Journal::Recording recording(launch.global, writes);
    runCluster(cluster, executions);
  }

  uninitialized.check(cluster, writes, [&](Observer &observer) {
    Counters uncounted;
    std::vector<uint64_t> uncountedExecutions(executions.size());
    Launch quiet = launch.forTrial(uncounted);
    Cluster again(quiet, cluster.index, cluster.seed, cluster.registers);
    again.observers.add(&observer);
    runCluster(again, uncountedExecutions);
  });
}

} // namespace fa4sim
