//===- Half.cpp - f16 and bf16 arithmetic, single and paired --------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Lanewise.h"

namespace fa4sim {
namespace {

/// a * b + c, as a float that rounds to 16 bits just as the exact value does.
[[gnu::always_inline]] inline float fusedForHalf(float a, float b, float c) {
  double product = double{a} * b, sum = product + c;
  // The product is exact; Knuth's two-sum recovers what the addition lost.
  double seen = sum - product;
  double lost = (product - (sum - seen)) + (c - seen);
  return roundToOdd(sum, lost);
}

template <typename Format, typename Function, size_t... Index>
void bindFormat(Decoder &d, bool isPair, Function function,
                std::index_sequence<Index...>) {
  bool flushes = d.accept("ftz"), saturates = d.accept("sat"),
       rectifies = d.accept("relu");
  auto flush = [=](uint32_t code) {
    return flushes && !(code & Format::infinity) ? code & Format::signBit
                                                 : code;
  };
  float leastNormal = Format::decode(Format::infinity & -Format::infinity);
  float tiny = leastNormal - Format::decode(1) / 4;
  auto element =
      [=](Repeat<Index, uint32_t>... codes) __attribute__((always_inline)) {
        float result = function(Format::decode(flush(codes))...);
        // Hardware flushes what is below the least normal number at full
        // precision.
        result = flushes && std::abs(result) < tiny
                     ? std::copysign(0.0F, result)
                     : result;
        result = saturates ? saturate(result) : result;
        return flush(Format::encode(rectifies && result <= 0 ? 0 : result));
      };
  if (isPair)
    lanewise(d, [=](Repeat<Index, uint32_t>... pairs) {
      return element(pairs...) | element(pairs >> 16 ...) << 16;
    });
  else
    lanewise(d, [=](Repeat<Index, uint16_t>... codes) -> uint16_t {
      return element(codes...);
    });
}

/// Takes the type and the modifiers and binds `function`, which works on f32.
template <size_t Arity, typename Function>
void bindHalf(Decoder &d, Function function) {
  Type type = d.takeType();
  auto operands = std::make_index_sequence<Arity>();
  if (type.kind == Type::BFloat)
    bindFormat<BFloat>(d, type.isPair, function, operands);
  else
    bindFormat<Half>(d, type.isPair, function, operands);
}

// f32 has more than twice the precision of either format, so rounding a sum
// first to f32 and then to 16 bits is the same as rounding it once.
template <typename Operator>
void decodeSum(Decoder &d) {
  d.accept("rn");
  bindHalf<2>(d, Operator());
}

void decodeMul(Decoder &d) {
  d.accept("rn");
  bindHalf<2>(d, [](float a, float b) { return roundToOdd(double{a} * b); });
}

void decodeFma(Decoder &d) {
  d.expect("rn");
  bindHalf<3>(d,
              [](float a, float b, float c) { return fusedForHalf(a, b, c); });
}

template <bool IsMax>
void decodeExtremum(Decoder &d) {
  bindHalf<2>(d, Extremum<IsMax>(d));
}

void decodeAbs(Decoder &d) {
  bindHalf<1>(d, [](float a) { return std::abs(a); });
}

void decodeNeg(Decoder &d) { bindHalf<1>(d, std::negate<>()); }

void decodeEx2(Decoder &d) {
  d.expect("approx");
  bindHalf<1>(d, [](float a) { return std::exp2(a); });
  countOverlapWithMma(d);
}

void decodeTanh(Decoder &d) {
  d.expect("approx");
  bindHalf<1>(d, [](float a) { return std::tanh(a); });
}

} // namespace

InstructionTable halfInstructions() {
  return {
      {"add", decodeSum<std::plus<>>},
      {"sub", decodeSum<std::minus<>>},
      {"mul", decodeMul},
      {"fma", decodeFma},
      {"min", decodeExtremum<false>},
      {"max", decodeExtremum<true>},
      {"abs", decodeAbs},
      {"neg", decodeNeg},
      {"ex2", decodeEx2},
      {"tanh", decodeTanh},
  };
}

} // namespace fa4sim
