//===- Atomic.cpp - atom and red ------------------------------------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"
#include "Machine/Reduction.h"

#include <cstring>

namespace fa4sim {
namespace {

constexpr unsigned maxBytes = 16;
using Bytes = std::array<uint8_t, maxBytes>;

/// The registers of a scalar or vector operand, as they lie in memory.
struct Elements {
  Bytes read(const Step &step, unsigned lane) const {
    Bytes bytes{};
    for (size_t index = 0; index < slots.size(); ++index) {
      uint64_t value = width == 8 ? step.read<uint64_t>(slots[index], lane)
                                  : step.read<uint32_t>(slots[index], lane);
      std::memcpy(&bytes[index * width], &value, width);
    }
    return bytes;
  }

  void write(const Step &step, unsigned lane, const Bytes &bytes) const {
    for (size_t index = 0; index < slots.size(); ++index) {
      uint64_t value = 0;
      std::memcpy(&value, &bytes[index * width], width);
      if (width == 8)
        step.write(slots[index], lane, value);
      else
        step.write(slots[index], lane, static_cast<uint32_t>(value));
    }
  }

  unsigned width;
  std::vector<Slot> slots = {};
};

void checkForm(Decoder &d, Reduction::Operator op, Type type, unsigned count) {
  bool isDefined = type.isInteger() && type.bits >= 16 && count == 1;
  if (type.isHalfPrecision()) {
    d.expect("noftz");
    isDefined = op == Reduction::Add || (op <= Reduction::Max && count > 1);
  } else if (type.kind == Type::Float && !type.isPair) {
    isDefined = op == Reduction::Add && (type.bits == 32 || count == 1);
  }
  if (!isDefined || !std::has_single_bit(count) ||
      count > 8 * maxBytes / type.bits)
    d.refuse("this operation is not defined on this type");
  if (count > 1)
    d.require(Feature::Sm90);
}

/// atom, or red if the old value is not wanted.
template <bool ReturnsOld>
void decodeAtomic(Decoder &d) {
  bool compares = ReturnsOld && d.accept("cas");
  auto op = compares ? Reduction::Exchange
                     : static_cast<Reduction::Operator>(
                           d.expectOneOf({"add", "min", "max", "and", "or",
                                          "xor", "inc", "dec", "exch"}));
  d.ignoreMemoryOrder();
  Space space = d.acceptSpace();
  Type type = d.takeType();
  unsigned count = d.acceptNumbered("v").value_or(1);
  checkForm(d, op, type, count);

  Elements target{type.bits / 8U}, expected = target, operand = target;
  auto takeSources = [&](Elements &elements) {
    for (const ptx::Operand &element : d.nextVector(count))
      elements.slots.push_back(d.source(element, type));
  };
  if (ReturnsOld)
    for (const ptx::Operand &element : d.nextVector(count))
      target.slots.push_back(d.destination(element, type.bits));
  Address address = d.address(space);
  if (compares)
    takeSources(expected);
  takeSources(operand);
  if (d.accept("L2::cache_hint"))
    d.source(64);

  d.bind([=, bytes = count * target.width](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      bool isGlobal = step.spaceAt(address, lane) == Space::Global;
      if (count > 1 && !isGlobal)
        fail(Status::IllegalAddress, "a vector atomic needs global memory");
      if (ReturnsOld && isGlobal && op == Reduction::Inc &&
          step.cta.launch.settings.takesTurns)
        return step.write(target.slots[0], lane, step.cta.takeTurn());
      Bytes old{};
      SharedUse use =
          ReturnsOld ? SharedUse::StrongRead : SharedUse::ReductionRead;
      std::memcpy(old.data(), step.load(address, bytes, lane, use), bytes);
      Bytes updated = old;
      if (!compares || old == expected.read(step, lane))
        Reduction{op, type, /*flushes=*/isGlobal}.apply(
            updated.data(), operand.read(step, lane).data(), bytes);
      step.store(address, updated.data(), bytes, lane, true);
      target.write(step, lane, old);
    });
  });
}

} // namespace

InstructionTable atomicInstructions() {
  return {{"atom", decodeAtomic<true>}, {"red", decodeAtomic<false>}};
}

} // namespace fa4sim
