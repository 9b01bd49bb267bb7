//===- Cluster.h - The CTAs that run together -----------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_CLUSTER_H
#define FA4_SIMULATOR_MACHINE_CLUSTER_H

#include "Machine/Cta.h"

namespace fa4sim {

/// The 32 bits of a shared address hold the CTA's rank above the offset, as on
/// hardware. CUTLASS relies on that to find the leader of a pair.
constexpr unsigned rankShift = 24;
constexpr uint32_t offsetMask = (1U << rankShift) - 1;

constexpr BarrierId clusterBarrier{BarrierId::ClusterWide, 0, 0};

/// A place in the shared memory of some CTA of the cluster.
struct SharedLocation {
  Cta *cta;
  uint32_t offset;
};

/// Where something happened.
struct Origin {
  const Instruction *instruction;
  unsigned rank, warp;
};

/// A failure whose message already says where it happened.
struct LocatedFailure : Failure {
  using Failure::Failure;
};

/// "PTX line 12 (opcode)", with the source position if there is one.
std::string describe(const Instruction &instruction);

class Cluster {
public:
  /// `registers` has room for the warps of all its CTAs.
  Cluster(Launch &launch, Dim3 index, uint64_t seed, Lanes *registers);
  Cluster(const Cluster &) = delete;
  Cluster &operator=(const Cluster &) = delete;

  /// These fail if the cluster has no such CTA.
  Cta &cta(unsigned rank);
  SharedLocation locate(uint32_t address) {
    return {&cta(address >> rankShift), address & offsetMask};
  }
  /// The CTAs that a multicast mask names.
  std::vector<Cta *> select(uint32_t mask);

  unsigned liveWarps() const;
  void arriveOnBarrier(Warp &warp);
  /// Ends the phase if every warp has arrived or exited.
  void releaseBarrierIfComplete();

  /// The asynchronous operation or else the instruction that is under way.
  Origin origin() const;
  /// " of rank 1", or nothing if the cluster has only one CTA.
  std::string describeRank(unsigned rank) const;
  /// "warp 3 at PTX line 12 (opcode)".
  std::string describe(const Origin &origin) const;
  [[noreturn]] void failAt(const Origin &origin, const Failure &failure) const;

  /// Tells of a broken rule. Unless checks are off, this fails the launch or,
  /// if the settings tolerate the rule, leaves a warning.
  template <typename... Pieces>
  void hazardAt(const Origin &origin, Rule rule, const Pieces &...pieces) {
    if (isWorthReporting(origin, rule))
      report(origin, rule, concat(pieces...));
  }
  template <typename... Pieces>
  void hazard(Rule rule, const Pieces &...pieces) {
    hazardAt(origin(), rule, pieces...);
  }
  /// False if checks are off or this was already warned of.
  bool isWorthReporting(const Origin &origin, Rule rule) const;

  Launch &launch;
  Dim3 index;
  uint64_t seed;
  Lanes *registers;
  Random random;
  Observers observers;
  std::deque<Cta> ctas;
  /// How many phases of barrier.cluster have ended.
  uint64_t barrierPhase = 0;

  const Step *step = nullptr;
  const AsyncOperation *operation = nullptr;
  /// Counts events that could end a wait, to tell polling from deadlock.
  uint64_t signals = 0;
  /// Instructions since the cluster last wrote to global memory.
  uint64_t fruitlessInstructions = 0;

private:
  void report(const Origin &origin, Rule rule, const std::string &message);
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_CLUSTER_H
