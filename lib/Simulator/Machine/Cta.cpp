//===- Cta.cpp - The state of one running CTA -----------------------------===//

#include "Machine/Cta.h"

#include <algorithm>
#include <cstring>

namespace fa4sim {

/// An mbarrier's state is kept aside. Its eight bytes hold this mark, so that
/// data written over them is noticed.
constexpr uint64_t mbarrierMark = 0xFFBA7FFF'FFBA7FFF;

std::string describe(const Instruction &instruction) {
  std::string source;
  if (instruction.sourceLine)
    source =
        concat(", from ", instruction.sourceFile, ":", instruction.sourceLine);
  return concat("PTX line ", instruction.line, " (", instruction.opcode, source,
                ")");
}

LocatedFailure::LocatedFailure(const Failure &cause,
                               const Instruction &instruction, unsigned warp)
    : Failure(cause.status, concat("warp ", warp, " at ", describe(instruction),
                                   ": ", cause.what())) {}

Cta::Cta(Launch &launch, Dim3 index, uint64_t seed, Lanes *registers)
    : launch(launch), index(index), random(seed),
      liveWarps((volume(launch.block) + warpSize - 1) / warpSize),
      shared(launch.kernel.dynamicSharedBase + launch.dynamicSharedBytes),
      async(random),
      warpgroups((liveWarps + warpsPerWarpgroup - 1) / warpsPerWarpgroup),
      local(launch.kernel.localBytes * volume(launch.block), poisonByte) {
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
  for (auto [slot, read] : launch.kernel.specials)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      registers[slot].bits[lane] = read(*this, firstThread + lane);
}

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
  if (checksHazards() && !liveWarps)
    fail(Status::LaunchFailed,
         "the CTA exited while this operation was using its shared memory");
}

void Cta::wake(Wait wait, uint64_t key) {
  ++signals;
  for (Warp &warp : warps)
    warp.wake(wait, key);
}

void Cta::initMBarrier(uint32_t address, uint32_t count) {
  uint8_t *bytes = access(Space::Shared, address, 8, 0);
  if (checksHazards() && std::memcmp(bytes, &mbarrierMark, 8) == 0)
    fail(Status::LaunchFailed, "the mbarrier at ", hex(address),
         " must be invalidated before it is initialized again");
  std::memcpy(bytes, &mbarrierMark, 8);
  mbarriers.insert_or_assign(address, MBarrier(count));
}

void Cta::invalidateMBarrier(uint32_t address) {
  mbarrier(address);
  std::memset(shared.access(address, 8), poisonByte, 8);
}

MBarrier &Cta::mbarrier(uint32_t address) {
  const uint8_t *bytes = access(Space::Shared, address, 8, 0);
  auto found = mbarriers.find(address);
  if (found == mbarriers.end())
    fail(Status::LaunchFailed, "the mbarrier at ", hex(address),
         " is not initialized");
  if (checksHazards() && std::memcmp(bytes, &mbarrierMark, 8) != 0)
    fail(Status::LaunchFailed, "the mbarrier at ", hex(address),
         " has been overwritten or invalidated");
  return found->second;
}

void Cta::arriveOnMBarrier(uint32_t address, uint32_t count) {
  ++signals;
  MBarrier &barrier = mbarrier(address);
  if (checksHazards() && !barrier.wasLatestPhaseSeen())
    fail(Status::LaunchFailed, "cannot arrive on the mbarrier at ",
         hex(address), " before some wait has seen its phase ",
         barrier.phase() - 1, " end");
  if (barrier.arrive(count))
    wake(Wait::MBarrier, address);
}

void Cta::addPendingBytes(uint32_t address, int64_t bytes) {
  if (mbarrier(address).addPendingBytes(bytes))
    wake(Wait::MBarrier, address);
}

bool Cta::arriveOnNamedBarrier(unsigned id, unsigned expectedWarps) {
  NamedBarrier &barrier = namedBarriers[id];
  auto threads = [&](unsigned count) {
    return warpSize * (count ? count : liveWarps);
  };
  if (checksHazards() && barrier.arrivedWarps &&
      threads(barrier.expectedWarps) != threads(expectedWarps))
    fail(Status::LaunchFailed, "barrier ", id, " is used with ",
         threads(expectedWarps), " threads while other warps count ",
         threads(barrier.expectedWarps));
  barrier.expectedWarps = expectedWarps;
  ++barrier.arrivedWarps;
  return releaseIfComplete(id);
}

bool Cta::releaseIfComplete(unsigned id) {
  NamedBarrier &barrier = namedBarriers[id];
  if (barrier.arrivedWarps <
      (barrier.expectedWarps ? barrier.expectedWarps : liveWarps))
    return false;
  barrier.arrivedWarps = 0;
  wake(Wait::NamedBarrier, id);
  return true;
}

void Cta::noteWarpExit() {
  --liveWarps;
  for (unsigned id = 0; id < namedBarriers.size(); ++id)
    if (namedBarriers[id].arrivedWarps)
      releaseIfComplete(id);
}

void Cta::completeNext(AsyncQueue &queue) {
  AsyncOperation operation = async.pop(queue);
  try {
    operation.complete();
  } catch (const Failure &failure) {
    throw LocatedFailure(failure, *operation.origin, operation.warp);
  }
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
  return std::ranges::any_of(unfinishedMmas, [&](const MmaFootprint &mma) {
    return ((mma.a | mma.d) & warp.touchedColumns).none();
  });
}

} // namespace fa4sim
