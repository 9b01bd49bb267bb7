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
};

/// A failure whose message already says where it happened.
struct LocatedFailure : Failure {
  LocatedFailure(const Failure &cause, const Instruction &instruction,
                 unsigned warp);
};

/// "PTX line 12 (opcode)", with the source position if there is one.
std::string describe(const Instruction &instruction);

class Cta {
public:
  /// `registers` has room for all its warps.
  Cta(Launch &launch, Dim3 index, uint64_t seed, Lanes *registers);

  bool checksHazards() const { return launch.settings.checks; }

  /// The host location of a naturally aligned access by `thread`.
  uint8_t *access(Space space, uint64_t address, unsigned bytes,
                  unsigned thread);
  /// For a bulk copy, which must not outlive the CTA.
  void checkSharedMemoryIsLive() const;
  void wake(Wait wait, uint64_t key = 0);

  void initMBarrier(uint32_t address, uint32_t count);
  void invalidateMBarrier(uint32_t address);
  /// Fails unless a live mbarrier is at `address`.
  MBarrier &mbarrier(uint32_t address);
  void arriveOnMBarrier(uint32_t address, uint32_t count);
  void addPendingBytes(uint32_t address, int64_t bytes);

  /// Counts one warp. Returns whether that completed the barrier.
  bool arriveOnNamedBarrier(unsigned id, unsigned expectedWarps);
  void noteWarpExit();

  /// Completes the next operation of `queue`.
  void completeNext(AsyncQueue &queue);
  void completeThrough(AsyncQueue &queue, uint64_t ticket);

  /// Whether the tensor core is busy with work that is not `warp`'s own.
  bool isOtherMmaInFlight(const Warp &warp) const;

  Launch &launch;
  Dim3 index;
  Random random;
  std::vector<Warp> warps;
  unsigned liveWarps;
  SharedMemory shared;
  TensorMemory tensor;
  AsyncEngine async;
  std::array<NamedBarrier, 16> namedBarriers;
  std::vector<Warpgroup> warpgroups;
  std::list<MmaFootprint> unfinishedMmas;
  /// Registers per thread that setmaxnreg has released, by quarter of the SM.
  std::array<unsigned, warpsPerWarpgroup> freeRegisters{};
  /// Counts events that could end a wait, to tell polling from deadlock.
  uint64_t signals = 0;
  /// Instructions since the CTA last wrote to global memory.
  uint64_t fruitlessInstructions = 0;

private:
  void startWarp(unsigned warp, Lanes *registers);
  bool releaseIfComplete(unsigned id);

  std::vector<uint8_t> local;
  std::unordered_map<uint32_t, MBarrier> mbarriers;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_CTA_H
