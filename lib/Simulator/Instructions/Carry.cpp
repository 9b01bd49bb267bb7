//===- Carry.cpp - Extended-precision integer arithmetic ------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Lanewise.h"

namespace fa4sim {
namespace {

enum class Sum : uint8_t { Add, Subtract, AddLowProduct, AddHighProduct };

/// Holds any sum of two operands, and any product if that may wrap around.
using Wide = __uint128_t;

/// If `Continues`, this is addc, subc or madc, which takes a carry in.
template <Sum sum, bool Continues>
void decodeWithCarry(Decoder &d) {
  constexpr bool multiplies = sum >= Sum::AddLowProduct;
  bool setsCarry = !Continues || d.accept("cc");
  unsigned type = d.expectOneOf({"u32", "s32", "u64", "s64"});
  bool isSigned = type % 2;
  unsigned bits = type < 2 ? 32 : 64;
  Slot target = d.destination(bits), left = d.source(bits);
  Slot factor = multiplies ? d.source(bits) : left;
  Slot right = d.source(bits), carry = d.carry();

  d.bind([=](Step &step) {
    Wide mask = (Wide{1} << bits) - 1;
    auto extend = [=](Wide x) {
      return isSigned && x >> (bits - 1) ? x | ~mask : x;
    };
    forEachLane(step.active, [&](unsigned lane) {
      auto read = [&](Slot slot) -> Wide {
        return bits == 64 ? step.read<uint64_t>(slot, lane)
                          : step.read<uint32_t>(slot, lane);
      };
      Wide a = read(left);
      if (multiplies)
        a = extend(a) * extend(read(factor)) >>
                (sum == Sum::AddHighProduct ? bits : 0) &
            mask;
      Wide b = read(right) + (Continues && step.read<bool>(carry, lane));
      Wide result = sum == Sum::Subtract ? a - b : a + b;
      if (bits == 64)
        step.write(target, lane, static_cast<uint64_t>(result));
      else
        step.write(target, lane, static_cast<uint32_t>(result));
      if (setsCarry)
        step.write(carry, lane, result > mask);
    });
  });
}

} // namespace

InstructionTable carryInstructions() {
  return {
      {"add.cc", decodeWithCarry<Sum::Add, false>},
      {"addc", decodeWithCarry<Sum::Add, true>},
      {"sub.cc", decodeWithCarry<Sum::Subtract, false>},
      {"subc", decodeWithCarry<Sum::Subtract, true>},
      {"mad.lo.cc", decodeWithCarry<Sum::AddLowProduct, false>},
      {"mad.hi.cc", decodeWithCarry<Sum::AddHighProduct, false>},
      {"madc.lo", decodeWithCarry<Sum::AddLowProduct, true>},
      {"madc.hi", decodeWithCarry<Sum::AddHighProduct, true>},
  };
}

} // namespace fa4sim
