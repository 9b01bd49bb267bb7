//===- MemoryAccess.cpp - Loads, stores and atomics -----------------------===//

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
        isStrong(d.takeMemoryOrder()) {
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
  bool hasPolicy, isStrong;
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
      forEachLane(step.active, [&](unsigned lane) {
        const uint8_t *data =
            step.load(address, bytes, lane, transfer.isStrong);
        for (Target target : targets) {
          T value;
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

enum class Atomic : uint8_t {
  Add,
  Min,
  Max,
  And,
  Or,
  Xor,
  Inc,
  Dec,
  Exch,
  Cas
};

template <typename T>
T applyAtomic(Atomic operation, Space space, T old, T b, T c) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::is_same_v<T, float> && space == Space::Global)
      return flushSubnormal(flushSubnormal(old) + flushSubnormal(b));
    return old + b;
  } else {
    std::make_unsigned_t<T> bits = old;
    switch (operation) {
    case Atomic::Add:
      return bits + b;
    case Atomic::Min:
      return std::min(old, b);
    case Atomic::Max:
      return std::max(old, b);
    case Atomic::And:
      return old & b;
    case Atomic::Or:
      return old | b;
    case Atomic::Xor:
      return old ^ b;
    case Atomic::Inc:
      return old >= b ? 0 : bits + 1;
    case Atomic::Dec:
      return old == 0 || old > b ? b : bits - 1;
    case Atomic::Exch:
      return b;
    default:
      return old == b ? c : old;
    }
  }
}

/// atom, or red if the old value is not wanted.
template <bool ReturnsOld>
void decodeAtomic(Decoder &d) {
  auto operation = static_cast<Atomic>(d.expectOneOf(
      {"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  d.ignoreMemoryOrder();
  Space space = d.acceptSpace();
  Type type = d.peekType();
  Slot target =
      ReturnsOld ? d.destination(type.bits) : d.destination({}, type.bits);
  Address address = d.address(space);
  Slot b = d.source(d.next(), type);
  Slot c = operation == Atomic::Cas ? d.source(d.next(), type) : b;
  if (d.accept("L2::cache_hint"))
    d.source(64);

  auto bind = [&]<typename T>(T) {
    d.bind([=](Step &step) {
      forEachLane(step.active, [&](unsigned lane) {
        T old;
        std::memcpy(&old, step.load(address, sizeof(T), lane, true), sizeof(T));
        T updated = applyAtomic(operation, step.spaceAt(address, lane), old,
                                step.read<T>(b, lane), step.read<T>(c, lane));
        step.store(address, &updated, sizeof(T), lane, true);
        step.write(target, lane, old);
      });
    });
  };
  if (operation == Atomic::Add && d.accept("f32"))
    bind(float{});
  else if (operation == Atomic::Add && d.accept("f64"))
    bind(double{});
  else
    withIntegerType(d, bind);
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
      {"ld", decodeLoad},           {"st", decodeStore},
      {"atom", decodeAtomic<true>}, {"red", decodeAtomic<false>},
      {"prefetch", decodePrefetch}, {"createpolicy", decodeCreatePolicy},
  };
}

} // namespace fa4sim
