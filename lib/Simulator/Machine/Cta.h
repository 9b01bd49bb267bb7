//===- Cta.h - The state of one running CTA -------------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_CTA_H
#define FA4_SIMULATOR_MACHINE_CTA_H

#include "Machine/Launch.h"
#include "Machine/MBarrier.h"
#include "Machine/Warp.h"
#include "Machine/WarpgroupMma.h"

#include <list>
#include <unordered_map>

namespace fa4sim {

/// A generic address is a host address, or an offset into a window that no host
/// address can be in.
constexpr unsigned windowShift = 60;
inline uint64_t windowBase(Space space) {
  return space <= Space::Global ? 0 : uint64_t(space) << windowShift;
}
inline Space spaceOf(uint64_t genericAddress) {
  for (Space space : {Space::Shared, Space::Local, Space::Param})
    if (genericAddress >> 32 == windowBase(space) >> 32)
      return space;
  return Space::Global;
}

struct NamedBarrier {
  unsigned arrivedWarps = 0;
  /// 0 stands for all the warps that have not exited.
  unsigned expectedWarps = 0;
  uint64_t phase = 0;
  bool reduces = false;
  Tally tally = {};
};

class Cluster;

class Cta {
public:
  /// `registers` has room for all its warps.
  Cta(Cluster &cluster, unsigned rank, Lanes *registers);
  Cta(const Cta &) = delete;
  Cta &operator=(const Cta &) = delete;

  bool checksHazards() const { return launch.settings.checks; }
  /// The other CTA of its pair. Fails if there is none.
  Cta &peer() const;

  /// The host location of a naturally aligned access by `thread`, unseen by
  /// observers.
  uint8_t *access(Space space, uint64_t address, unsigned bytes,
                  unsigned thread);
  /// For an asynchronous operation, which must not outlive the CTA.
  void checkSharedMemoryIsLive() const;
  void wake(Wait wait, uint64_t key = 0);

  // These take an offset in this CTA. Observer says what `lanes` means.
  void initMBarrier(uint32_t offset, uint32_t count, LaneMask lanes);
  void invalidateMBarrier(uint32_t offset, LaneMask lanes);
  /// Fails unless an mbarrier has been initialized there.
  MBarrier &mbarrier(uint32_t offset);
  void arriveOnMBarrier(uint32_t offset, uint32_t count,
                        LaneMask lanes = allLanes);
  void addPendingBytes(uint32_t offset, int64_t bytes,
                       LaneMask lanes = allLanes);
  /// Whether the phase of this parity has ended.
  bool testMBarrier(uint32_t offset, uint32_t parity, LaneMask lanes);

  /// What its next increment of a counter gives, if CTAs take turns.
  uint32_t takeTurn();

  /// Counts one warp.
  void arriveOnNamedBarrier(unsigned id, unsigned expectedWarps,
                            LaneMask lanes);
  void noteWarpExit();

  /// Completes the next operation of `queue`.
  void completeNext(AsyncQueue &queue);
  void completeThrough(AsyncQueue &queue, uint64_t ticket);

  /// Whether the tensor core is busy with work that is not `warp`'s own.
  bool isOtherMmaInFlight(const Warp &warp) const;

  Cluster &cluster;
  Launch &launch;
  Random &random;
  const Observers &observers;
  /// Its number in the cluster, and its place in the grid.
  unsigned rank;
  Dim3 index;
  std::vector<Warp> warps;
  unsigned liveWarps;
  SharedMemory shared;
  TensorMemory tensor;
  AsyncEngine async;
  std::array<NamedBarrier, 16> namedBarriers;
  std::vector<Warpgroup> warpgroups;
  /// The columns of A and D of each tcgen05.mma in flight.
  std::list<TensorMemory::ColumnSet> unfinishedMmas;
  /// Registers per thread that setmaxnreg has released, by quarter of the SM.
  std::array<unsigned, warpsPerWarpgroup> freeRegisters{};

private:
  void startWarp(unsigned warp, Lanes *registers);
  void releaseIfComplete(unsigned id);
  /// Like mbarrier(), for an operation on it.
  MBarrier &useMBarrier(uint32_t offset, LaneMask lanes);
  void endPhase(uint32_t offset, uint64_t phase);

  uint32_t turns = 0;
  std::vector<uint8_t> local;
  std::unordered_map<uint32_t, MBarrier> mbarriers;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_CTA_H
