//===- Checker.h - Finds hazards by what happens before what --------------===//
//
// The checker follows the synchronization of one run with vector clocks. Two
// accesses are in order only if a chain of waits and signals leads from one to
// the other, so what it finds does not depend on the order that happened to
// run.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_CHECKS_CHECKER_H
#define FA4_SIMULATOR_CHECKS_CHECKER_H

#include "Checks/PhaseHistory.h"
#include "Checks/SharedShadow.h"
#include "Checks/TensorShadow.h"
#include "Checks/WarpKnowledge.h"

namespace fa4sim {

class Checker final : public Observer {
public:
  Checker(Cluster &cluster, UninitializedReads &uninitialized);

  void finished() override;
  void executed(const Step &step) override;
  void exited(LaneMask lanes) override;

  void sharedAccess(unsigned rank, SharedUse use, uint32_t offset,
                    uint32_t bytes, LaneMask lanes) override;
  void tensorAccess(unsigned rank, TensorUse use, TensorRegion region) override;
  void ordered(Ordering ordering) override;

  void issuedShare(const AsyncQueue &queue, uint64_t ticket) override;
  void issued(const AsyncOperation &operation) override;
  void completed(const AsyncOperation &operation) override;
  void awaited(const AsyncQueue &queue, uint64_t count,
               LaneMask lanes) override;

  void initialized(BarrierId barrier) override;
  void arrived(BarrierId barrier, uint64_t phase, LaneMask lanes) override;
  void countedBytes(BarrierId barrier, uint64_t phase, int64_t bytes,
                    LaneMask lanes) override;
  void expectedArrival(BarrierId barrier, LaneMask lanes) override;
  void phaseEnded(BarrierId barrier, uint64_t phase) override;
  void passed(BarrierId barrier, uint64_t endedPhases, LaneMask lanes) override;

private:
  struct Commit {
    Origin origin;
    Event phaseEnd;
  };
  struct CtaState {
    std::vector<WarpKnowledge> warps;
    SharedShadow shared;
    TensorShadow tensor;
    /// The latest tcgen05.alloc.
    Event allocation;
    /// What its threads knew when they exited.
    Knowledge atExit = {};
    /// What has been released through each strongly accessed location.
    std::map<uint32_t, Knowledge> flags = {};
    /// The latest tcgen05.commit on each mbarrier.
    std::map<uint32_t, Commit> commits = {};
  };
  /// What was known when an operation was issued.
  struct Issue {
    std::vector<Snapshot> snapshots;
    uint32_t sequence = 0;
    /// For a wgmma, a bit for each of its warps that has waited for it.
    unsigned waiters = 0;
  };
  struct DeferredAccess {
    unsigned rank;
    SharedUse use;
    uint32_t offset, bytes;
  };
  using Ticket = std::pair<const AsyncQueue *, uint64_t>;

  WarpKnowledge &warp();
  /// The agent of a queue, or of one of the independent streams in it.
  Agent agentOf(const AsyncQueue &queue, unsigned stream = 0);
  PhaseHistory &historyOf(BarrierId barrier);
  /// Who is acting. Valid until the next call.
  Actor &actor(LaneMask lanes);
  void beginOperation(const AsyncOperation &operation);
  void learn(LaneMask lanes, const Knowledge &news);
  void learn(LaneMask lanes, const Event &event);
  void contribute(BarrierId barrier, LaneMask lanes, bool isArrival);
  void useMBarrier(BarrierId barrier, const Actor &user);

  Cluster &cluster;
  std::vector<CtaState> ctas;
  Agent nextAgent = 0;
  uint32_t sequence = 0;
  std::map<std::pair<const AsyncQueue *, unsigned>, Agent> queueAgents;
  std::map<BarrierId, PhaseHistory> barriers;
  std::map<Ticket, Issue> issues;

  Actor current = {};
  std::array<Viewpoint, warpsPerWarpgroup> viewpoints = {};
  bool isCompleting = false;
  /// A bulk load ends with a phase of its mbarrier, which it tells of last.
  std::vector<DeferredAccess> deferred;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_CHECKS_CHECKER_H
