//===- MemoryAccess.cpp - Loads and stores --------------------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Lanewise.h"

#include <cstring>

namespace fa4sim {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Takes the cache qualifiers. Returns whether a policy operand follows.
bool takeCacheHints(Decoder &d) {
  d.ignore({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::evict_normal",
            "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
            "L1::no_allocate", "L2::evict_normal", "L2::evict_first",
            "L2::evict_last", "L2::64B", "L2::128B", "L2::256B"});
  return d.accept("L2::cache_hint");
}

constexpr unsigned maxElements = 8;

/// The modifiers that ld and st share.
struct Transfer {
  explicit Transfer(Decoder &d)
      : space(d.acceptSpace()), type(d.takeType()),
        count(d.acceptNumbered("v").value_or(1)), hasPolicy(takeCacheHints(d)),
        acquires(d.accept("acquire")),
        isStrong(d.takeMemoryOrder() || acquires) {
    if (type.bits < 8 || !std::has_single_bit(count) || count > maxElements ||
        bytes() > 32)
      d.refuse("cannot move ", count, " elements of ", type.bits, " bits");
    if (bytes() == 32)
      d.require(Feature::Sm100);
  }

  unsigned bytes() const { return count * type.bits / 8; }

  Space space;
  Type type;
  unsigned count;
  bool hasPolicy, acquires, isStrong;
};

/// Calls `visit` with a value of the integer type as which `type` is moved.
template <typename Visit>
void withElementType(Decoder &d, Type type, Visit visit) {
  auto withSign = [&]<typename T>(T) {
    type.kind == Type::Signed ? visit(std::make_signed_t<T>{}) : visit(T{});
  };
  type.bits == 8 ? withSign(uint8_t{}) : withWidth(d, type, withSign);
}

void decodeLoad(Decoder &d) {
  struct Target {
    Slot slot;
    bool isWide;
  };
  Transfer transfer(d);
  std::vector<Target> targets;
  for (const ptx::Operand &element : d.nextVector(transfer.count))
    targets.push_back(
        {d.destination(element, transfer.type.bits, Fit::MayBeWider),
         element.bits == 64});
  Address address = d.address(transfer.space);
  if (transfer.hasPolicy)
    d.source(64);

  withElementType(d, transfer.type, [&]<typename T>(T) {
    d.bind([=, bytes = transfer.bytes()](Step &step) {
      bool passes = transfer.acquires && transfer.space == Space::Global &&
                    step.cta.launch.settings.passesCounters;
      forEachLane(step.active, [&](unsigned lane) {
        const uint8_t *data = step.load(
            address, bytes, lane,
            transfer.isStrong ? SharedUse::StrongRead : SharedUse::Read);
        for (Target target : targets) {
          auto value = static_cast<T>(-1);
          if (!passes)
            std::memcpy(&value, data, sizeof(T));
          data += sizeof(T);
          if (target.isWide)
            step.write(target.slot, lane, static_cast<uint64_t>(value));
          else
            step.write(target.slot, lane, static_cast<uint32_t>(value));
        }
      });
    });
  });
}

void decodeStore(Decoder &d) {
  Transfer transfer(d);
  Address address = d.address(transfer.space);
  std::vector<Slot> sources;
  for (const ptx::Operand &element : d.nextVector(transfer.count))
    sources.push_back(d.source(element, transfer.type, Fit::MayBeWider));
  if (transfer.hasPolicy)
    d.source(64);

  withElementType(d, transfer.type, [&]<typename T>(T) {
    d.bind([=, bytes = transfer.bytes()](Step &step) {
      forEachLane(step.active, [&](unsigned lane) {
        std::array<T, maxElements> values;
        for (size_t index = 0; index < sources.size(); ++index)
          values[index] = step.read<T>(sources[index], lane);
        step.store(address, values.data(), bytes, lane, transfer.isStrong);
      });
    });
  });
}

// Caches are not simulated, so the remaining instructions are only checked.

void decodePrefetch(Decoder &d) {
  d.expectOneOf(
      {"tensormap", "L1", "L2", "L2::evict_last", "L2::evict_normal"});
  d.address(d.acceptSpace());
}

void decodeCreatePolicy(Decoder &d) {
  d.expect("fractional");
  d.expectOneOf({"L2::evict_last", "L2::evict_normal", "L2::evict_first",
                 "L2::evict_unchanged"});
  d.acceptOneOf({"L2::evict_first", "L2::evict_unchanged"});
  d.expect("b64");
  d.destination(64);
  if (d.operandsLeft())
    d.source(32);
}

} // namespace

InstructionTable memoryInstructions() {
  return {
      {"ld", decodeLoad},
      {"st", decodeStore},
      {"prefetch", decodePrefetch},
      {"createpolicy", decodeCreatePolicy},
  };
}

} // namespace fa4sim
