//===- Step.cpp - What an operation sees while it executes ----------------===//

#include "Machine/Step.h"

namespace fa4sim {

[[noreturn]] static void failRemote(const SharedLocation &location) {
  fail(Status::IllegalAddress, "the address ", hex(location.offset),
       " is in the CTA of rank ", location.cta->rank,
       ", which this operand cannot reach");
}

SharedLocation Step::sharedLocation(const Address &address,
                                    unsigned lane) const {
  uint64_t value = evaluate(address, lane);
  if (address.space == Space::Generic && spaceOf(value) != Space::Shared)
    fail(Status::IllegalAddress, "the generic address ", hex(value),
         " is not in shared memory");
  auto bits = static_cast<uint32_t>(value);
  // With no other CTA to mean, stray high bits are a plain overrun.
  if (cta.cluster.ctas.size() == 1)
    return {&cta, bits};
  SharedLocation location = cta.cluster.locate(bits);
  if (location.cta != &cta && !address.spansCluster)
    failRemote(location);
  return location;
}

uint32_t Step::sharedAddress(const Address &address, unsigned lane) const {
  SharedLocation location = sharedLocation(address, lane);
  if (location.cta != &cta)
    failRemote(location);
  return location.offset;
}

const uint8_t *Step::load(const Address &address, unsigned bytes, unsigned lane,
                          SharedUse use) const {
  Space space = spaceAt(address, lane);
  if (space != Space::Shared)
    return cta.access(space, evaluate(address, lane), bytes, thread(lane));
  auto [owner, offset] = sharedLocation(address, lane);
  checkAlignment(offset, bytes, "address");
  return owner->shared.use(use, offset, bytes, onlyLane(lane));
}

void Step::store(const Address &address, const void *data, unsigned bytes,
                 unsigned lane, bool isStrong) const {
  Space space = spaceAt(address, lane);
  if (space == Space::Param)
    fail(Status::IllegalAddress, "kernel parameters are read-only");
  if (space == Space::Shared) {
    auto [owner, offset] = sharedLocation(address, lane);
    checkAlignment(offset, bytes, "address");
    if (!isStrong)
      return owner->shared.store(offset, data, bytes, onlyLane(lane));
    std::memcpy(owner->shared.use(SharedUse::StrongWrite, offset, bytes,
                                  onlyLane(lane)),
                data, bytes);
    return;
  }

  uint64_t place = evaluate(address, lane);
  uint8_t *target = cta.access(space, place, bytes, thread(lane));
  if (space == Space::Global) {
    bool changes = std::memcmp(target, data, bytes) != 0;
    // A spin lock stores what is there, and must not look like progress.
    if (changes || !isStrong)
      cta.cluster.fruitlessInstructions = 0;
    if (changes)
      cta.launch.global.modify(place, bytes);
  }
  std::memcpy(target, data, bytes);
}

} // namespace fa4sim
