//===- Cta.cpp - The state of one running CTA -----------------------------===//

#include "Machine/Cta.h"

#include "Machine/Cluster.h"

#include <algorithm>
#include <cstring>

namespace fa4sim {

/// An mbarrier's state is kept aside. Its eight bytes hold this mark, so that
/// data written over them is noticed.
constexpr uint64_t mbarrierMark = 0xFFBA7FFF'FFBA7FFF;

Cta::Cta(Cluster &cluster, unsigned rank, Lanes *registers)
    : cluster(cluster), launch(cluster.launch), random(cluster.random),
      observers(cluster.observers), rank(rank),
      index(coordinatesOf(rank, launch.cluster)),
      liveWarps(launch.warpsPerCta()),
      shared(launch.kernel.dynamicSharedBase + launch.dynamicSharedBytes, rank,
             observers),
      async(rank, random, observers),
      warpgroups((liveWarps + warpsPerWarpgroup - 1) / warpsPerWarpgroup),
      local(launch.kernel.localBytes * volume(launch.block), poisonByte) {
  for (unsigned axis = 0; axis < index.size(); ++axis)
    index[axis] += cluster.index[axis] * launch.cluster[axis];
  for (unsigned warp = 0; warp < liveWarps; ++warp)
    startWarp(warp, registers + warp * launch.kernel.slotNames.size());
}

void Cta::startWarp(unsigned warp, Lanes *registers) {
  unsigned firstThread = warp * warpSize;
  unsigned threads =
      std::min<unsigned>(volume(launch.block) - firstThread, warpSize);
  warps.emplace_back(warp, allLanes >> (warpSize - threads), registers);
  warps.back().registerCount = launch.kernel.entryRegisters;
  for (auto [slot, value] : launch.kernel.constants)
    std::ranges::fill(registers[slot].bits, value);
  for (Slot slot : launch.kernel.sharedAddresses)
    for (uint32_t &address : registers[slot].bits)
      address += rank << rankShift;
  for (auto [slot, read] : launch.kernel.specials)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      registers[slot].bits[lane] = read(*this, firstThread + lane);
}

Cta &Cta::peer() const { return cluster.cta(rank ^ 1); }

uint8_t *Cta::access(Space space, uint64_t address, unsigned bytes,
                     unsigned thread) {
  if (space == Space::Generic)
    space = spaceOf(address);
  // Addresses in the other spaces have 32 bits, whatever register holds them.
  if (space != Space::Global)
    address = static_cast<uint32_t>(address);
  checkAlignment(address, bytes, "address");
  if (space == Space::Global)
    return launch.global.access(address, bytes);
  if (space == Space::Shared)
    return shared.access(address, bytes);

  bool isLocal = space == Space::Local;
  size_t size = isLocal ? launch.kernel.localBytes : launch.parameters.size();
  if (address + bytes > size)
    fail(Status::IllegalAddress, "access of ", bytes, " bytes at offset ",
         address, " is outside the ", size, " bytes of ",
         isLocal ? "local memory" : "parameters");
  return isLocal ? &local[thread * size + address]
                 : &launch.parameters[address];
}

void Cta::checkSharedMemoryIsLive() const {
  if (!liveWarps)
    cluster.hazard(
        Rule::ExitInFlight,
        "the CTA exited while this operation was using its shared memory");
}

void Cta::wake(Wait wait, uint64_t key) {
  ++cluster.signals;
  for (Warp &warp : warps)
    warp.wake(wait, key);
}

void Cta::initMBarrier(uint32_t offset, uint32_t count, LaneMask lanes) {
  if (std::memcmp(access(Space::Shared, offset, 8, 0), &mbarrierMark, 8) == 0)
    cluster.hazard(Rule::MBarrierLifetime, "the mbarrier at ", hex(offset),
                   " must be invalidated before it is initialized again");
  std::memcpy(shared.use(SharedUse::Write, offset, 8, lanes), &mbarrierMark, 8);
  mbarriers.insert_or_assign(offset, MBarrier(count));
  observers.tell(&Observer::initialized,
                 BarrierId{BarrierId::Memory, rank, offset});
}

void Cta::invalidateMBarrier(uint32_t offset, LaneMask lanes) {
  useMBarrier(offset, lanes);
  std::memset(shared.use(SharedUse::Write, offset, 8, lanes), poisonByte, 8);
}

MBarrier &Cta::mbarrier(uint32_t offset) {
  access(Space::Shared, offset, 8, 0);
  auto found = mbarriers.find(offset);
  if (found == mbarriers.end())
    fail(Status::LaunchFailed, "the mbarrier at ", hex(offset),
         " is not initialized");
  return found->second;
}

MBarrier &Cta::useMBarrier(uint32_t offset, LaneMask lanes) {
  MBarrier &barrier = mbarrier(offset);
  if (std::memcmp(shared.access(offset, 8), &mbarrierMark, 8) != 0)
    cluster.hazard(Rule::MBarrierLifetime, "the mbarrier at ", hex(offset),
                   " has been overwritten or invalidated");
  return barrier;
}

void Cta::endPhase(uint32_t offset, uint64_t phase) {
  observers.tell(&Observer::phaseEnded,
                 BarrierId{BarrierId::Memory, rank, offset}, phase);
  wake(Wait::MBarrier, offset);
}

void Cta::arriveOnMBarrier(uint32_t offset, uint32_t count, LaneMask lanes) {
  ++cluster.signals;
  MBarrier &barrier = useMBarrier(offset, lanes);
  uint64_t phase = barrier.phase();
  if (!barrier.wasLatestPhaseSeen())
    cluster.hazard(Rule::PhaseOverrun, "cannot arrive on the mbarrier at ",
                   hex(offset), " before some wait has seen its phase ",
                   phase - 1, " end");
  observers.tell(&Observer::arrived, BarrierId{BarrierId::Memory, rank, offset},
                 phase, lanes);
  if (barrier.arrive(count))
    endPhase(offset, phase);
}

void Cta::addPendingBytes(uint32_t offset, int64_t bytes, LaneMask lanes) {
  MBarrier &barrier = useMBarrier(offset, lanes);
  uint64_t phase = barrier.phase();
  observers.tell(&Observer::countedBytes,
                 BarrierId{BarrierId::Memory, rank, offset}, phase, bytes,
                 lanes);
  if (barrier.addPendingBytes(bytes))
    endPhase(offset, phase);
}

bool Cta::testMBarrier(uint32_t offset, uint32_t parity, LaneMask lanes) {
  MBarrier &barrier = useMBarrier(offset, lanes);
  if (!barrier.test(parity))
    return false;
  observers.tell(&Observer::passed, BarrierId{BarrierId::Memory, rank, offset},
                 barrier.phase(), lanes);
  return true;
}

void Cta::arriveOnNamedBarrier(unsigned id, unsigned expectedWarps,
                               LaneMask lanes) {
  NamedBarrier &barrier = namedBarriers[id];
  auto threads = [&](unsigned count) {
    return warpSize * (count ? count : liveWarps);
  };
  if (barrier.arrivedWarps &&
      threads(barrier.expectedWarps) != threads(expectedWarps))
    cluster.hazard(Rule::BarrierCount, "barrier ", id, " is used with ",
                   threads(expectedWarps), " threads while other warps count ",
                   threads(barrier.expectedWarps));
  observers.tell(&Observer::arrived, BarrierId{BarrierId::Named, rank, id},
                 barrier.phase, lanes);
  barrier.expectedWarps = expectedWarps;
  ++barrier.arrivedWarps;
  releaseIfComplete(id);
}

void Cta::releaseIfComplete(unsigned id) {
  NamedBarrier &barrier = namedBarriers[id];
  if (barrier.arrivedWarps <
      (barrier.expectedWarps ? barrier.expectedWarps : liveWarps))
    return;
  for (Warp &warp : warps)
    if (warp.barrierWait && warp.barrierWait->id == id &&
        !warp.barrierWait->outcome)
      warp.barrierWait->outcome = barrier.tally;
  observers.tell(&Observer::phaseEnded, BarrierId{BarrierId::Named, rank, id},
                 barrier.phase);
  barrier = {.phase = barrier.phase + 1};
  wake(Wait::NamedBarrier, id);
}

uint32_t Cta::takeTurn() {
  uint32_t ctas = launch.grid[0], round = turns++;
  return round * ctas + (round % 2 ? index[0] : ctas - 1 - index[0]);
}

void Cta::noteWarpExit() {
  --liveWarps;
  for (unsigned id = 0; id < namedBarriers.size(); ++id)
    if (namedBarriers[id].arrivedWarps)
      releaseIfComplete(id);
  if (cluster.liveWarps())
    cluster.releaseBarrierIfComplete();
}

void Cta::completeNext(AsyncQueue &queue) {
  AsyncOperation operation = async.pop(queue);
  cluster.operation = &operation;
  try {
    operation.complete();
    observers.tell(&Observer::completed, operation);
  } catch (const LocatedFailure &) {
    throw;
  } catch (const Failure &failure) {
    cluster.failAt(cluster.origin(), failure);
  }
  cluster.operation = nullptr;
  wake(Wait::Async, reinterpret_cast<uintptr_t>(&queue));
}

void Cta::completeThrough(AsyncQueue &queue, uint64_t ticket) {
  while (queue.completed < ticket)
    completeNext(queue);
}

bool Cta::isOtherMmaInFlight(const Warp &warp) const {
  for (unsigned group = 0; group < warpgroups.size(); ++group)
    if (group != warp.warpgroup() && !warpgroups[group].mmas.empty())
      return true;
  return std::ranges::any_of(unfinishedMmas, [&](const auto &columns) {
    return (columns & warp.touchedColumns).none();
  });
}

} // namespace fa4sim
