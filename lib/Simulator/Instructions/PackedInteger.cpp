//===- PackedInteger.cpp - Several small integers in one register ---------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Lanewise.h"

namespace fa4sim {
namespace {

/// Element `index` of a register of elements of `bits` bits.
int32_t element(uint32_t packed, unsigned bits, unsigned index, bool isSigned) {
  uint32_t atTop = packed << (32 - bits * (index + 1));
  return isSigned ? static_cast<int32_t>(atTop) >> (32 - bits)
                  : static_cast<int32_t>(atTop >> (32 - bits));
}

template <bool IsSigned, typename Function>
void bindPairwise(Decoder &d, Function function) {
  d.require(Feature::Sm90);
  lanewise(d, [=](uint32_t a, uint32_t b) {
    auto half = [=](unsigned index) -> uint32_t {
      return function(element(a, 16, index, IsSigned),
                      element(b, 16, index, IsSigned));
    };
    return half(1) << 16 | (half(0) & 0xFFFF);
  });
}

void decodeAdd(Decoder &d) { bindPairwise<false>(d, std::plus<>()); }

template <bool IsMax, bool IsSigned, bool Rectifies = false>
void decodeExtremum(Decoder &d) {
  // .relu comes before the type or after it.
  int32_t least = Rectifies || (IsSigned && d.accept("relu")) ? 0 : INT32_MIN;
  bindPairwise<IsSigned>(d, [least](int32_t a, int32_t b) {
    return std::max(IsMax ? std::max(a, b) : std::min(a, b), least);
  });
}

/// dp4a or dp2a: the `Terms` elements of a, times as many bytes of b, plus c.
template <unsigned Terms>
void decodeDotProduct(Decoder &d) {
  unsigned firstByte = Terms == 2 ? 2 * d.expectOneOf({"lo", "hi"}) : 0;
  bool aIsSigned = d.expectOneOf({"u32", "s32"}) == 1;
  bool bIsSigned = d.expectOneOf({"u32", "s32"}) == 1;
  lanewise(d, [=](uint32_t a, uint32_t b, uint32_t sum) {
    for (unsigned term = 0; term < Terms; ++term)
      sum += element(a, 32 / Terms, term, aIsSigned) *
             element(b, 8, firstByte + term, bIsSigned);
    return sum;
  });
}

} // namespace

InstructionTable packedIntegerInstructions() {
  return {
      {"add.u16x2", decodeAdd},
      {"add.s16x2", decodeAdd},
      {"min.u16x2", decodeExtremum<false, false>},
      {"min.s16x2", decodeExtremum<false, true>},
      {"min.relu.s16x2", decodeExtremum<false, true, true>},
      {"max.u16x2", decodeExtremum<true, false>},
      {"max.s16x2", decodeExtremum<true, true>},
      {"max.relu.s16x2", decodeExtremum<true, true, true>},
      {"dp4a", decodeDotProduct<4>},
      {"dp2a", decodeDotProduct<2>},
  };
}

} // namespace fa4sim
