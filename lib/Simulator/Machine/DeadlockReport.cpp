//===- DeadlockReport.cpp - Says what each warp waits for -----------------===//

#include "Machine/Cluster.h"
#include "Machine/Scheduler.h"

namespace fa4sim {

static std::string describeNamedBarrier(const Cta &cta, uint64_t id) {
  const NamedBarrier &barrier = cta.namedBarriers[id];
  unsigned expected =
      barrier.expectedWarps ? barrier.expectedWarps : cta.liveWarps;
  return concat("barrier ", id, ", which has ", barrier.arrivedWarps * warpSize,
                " of ", expected * warpSize, " threads");
}

static std::string describeWait(Cta &cta, const Warp &warp,
                                const Strand &strand) {
  switch (strand.wait) {
  case Wait::NamedBarrier:
    return describeNamedBarrier(cta, strand.key);
  case Wait::PeerCta:
    return "a warp of the peer CTA to do the same";
  case Wait::ClusterBarrier:
    return "the barrier of the cluster";
  case Wait::MBarrier:
    return concat("the mbarrier at ", hex(strand.key), ", which is ",
                  cta.mbarrier(strand.key).describe());
  case Wait::Async:
    return "an asynchronous operation, which the rest of its warpgroup may "
           "not have issued";
  case Wait::Registers:
    return concat("registers: it holds ", warp.registerCount,
                  " per thread and the pool has ",
                  cta.freeRegisters[warp.quarter()], " more");
  case Wait::TensorColumns:
    return concat("tensor memory, of which ", cta.tensor.allocatedColumns(),
                  " columns are allocated");
  default:
    return "other lanes of the warp";
  }
}

static std::string describeWarps(Cta &cta) {
  std::string report;
  for (const Warp &warp : cta.warps) {
    for (const Strand &strand : warp.strands) {
      report +=
          concat("\n  warp ", warp.index, cta.cluster.describeRank(cta.rank));
      if (strand.lanes != allLanes)
        report += concat(" (lanes ", hex(strand.lanes), ")");
      if (strand.wait == Wait::None)
        report += concat(" runs at ",
                         describe(cta.launch.kernel.instructions[strand.pc]));
      else
        report += concat(" at ", describe(*strand.waitingAt), " waits for ",
                         describeWait(cta, warp, strand));
    }
  }
  return report;
}

std::string describeWarps(Cluster &cluster) {
  std::string report;
  for (Cta &cta : cluster.ctas)
    report += describeWarps(cta);
  return report;
}

} // namespace fa4sim
