//===- Float.cpp - f32, f32x2 and f64 arithmetic --------------------------===//
//
// The .approx instructions are computed to the host's full precision, which is
// within their documented error but not bit for bit what hardware gives.
//
//===----------------------------------------------------------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Lanewise.h"

#include <cfenv>

namespace fa4sim {
namespace {

/// Takes the type and .ftz and binds `function`, which has one parameter for
/// each `Index`. Only add, sub, mul and fma are `Packable`.
template <bool Packable, typename Function, size_t... Index>
void bindFloat(Decoder &d, Function function, std::index_sequence<Index...>) {
  if (d.accept("f64"))
    return lanewise(d, [=](Repeat<Index, double>... operands) -> double {
      return function(operands...);
    });

  bool flushes = d.accept("ftz"), saturates = Packable && d.accept("sat");
  auto modified = [=](Repeat<Index, float>... operands) {
    float result = function((flushes ? flushSubnormal(operands) : operands)...);
    result = flushes ? flushSubnormal(result) : result;
    return saturates ? saturate(result) : result;
  };
  if constexpr (Packable) {
    if (d.accept("f32x2")) {
      d.require(Feature::Sm100);
      return lanewise(d, [=](Repeat<Index, FloatPair>... operands) {
        return FloatPair{modified(operands.low...), modified(operands.high...)};
      });
    }
  }
  d.expect("f32");
  lanewise(d, modified);
}

template <size_t Arity, bool Packable = false, typename Function>
void bindFloat(Decoder &d, Function function) {
  bindFloat<Packable>(d, function, std::make_index_sequence<Arity>());
}

template <size_t Arity, bool Packable = false, typename Function>
void bindRounded(Decoder &d, Function function) {
  Rounding rounding = d.acceptRounding().value_or(Rounding::Nearest);
  bindFloat<Arity, Packable>(d, function);
  applyRounding(d, rounding);
}

/// Binds an f32 sum whose operands, all but the last, have 16 bits. Returns
/// false if the instruction is not of that kind.
template <typename Function, size_t... Index>
bool bindMixedPrecision(Decoder &d, Function function,
                        std::index_sequence<Index...>) {
  std::optional<unsigned> format = d.acceptOneOf({"f16", "bf16"});
  if (!format)
    return false;
  d.require(Feature::Sm100);
  d.expect("f32");
  lanewise(d, [=, isHalf = format == 0, saturates = d.accept("sat")](
                  Repeat<Index, uint16_t>... codes, float last) {
    float result = function(
        (isHalf ? Half::decode(codes) : BFloat::decode(codes))..., last);
    return saturates ? saturate(result) : result;
  });
  applyRounding(d, d.acceptRounding().value_or(Rounding::Nearest));
  return true;
}

template <size_t Arity, typename Function>
void bindSum(Decoder &d, Function function) {
  if (!bindMixedPrecision(d, function, std::make_index_sequence<Arity - 1>()))
    bindRounded<Arity, true>(d, function);
}

void decodeAdd(Decoder &d) { bindSum<2>(d, std::plus<>()); }
void decodeSub(Decoder &d) { bindSum<2>(d, std::minus<>()); }
void decodeMul(Decoder &d) { bindRounded<2, true>(d, std::multiplies<>()); }

void decodeFma(Decoder &d) {
  bindSum<3>(d, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
}

void decodeDiv(Decoder &d) {
  if (d.accept("approx"))
    // Defined as a product, which makes it 0 for divisors above 2^126.
    return bindFloat<2>(d, [](auto a, auto b) {
      return std::abs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b;
    });
  d.accept("full");
  bindRounded<2>(d, std::divides<>());
}

/// Binds the .approx.ftz.f64 form, which reads and writes only the high word.
/// Returns false if the instruction is not of that kind.
template <typename Function>
bool bindCoarseDouble(Decoder &d, Function function) {
  if (d.peekType().bits != 64 || !d.accept("ftz"))
    return false;
  d.expect("approx");
  d.expect("f64");
  auto coarsen = [](double x) {
    constexpr uint64_t highWord = 0xFFFFFFFFULL << 32;
    if (std::fpclassify(x) == FP_SUBNORMAL)
      return std::copysign(0.0, x);
    return std::bit_cast<double>(
        highWord & (std::isnan(x) ? INT64_MAX : std::bit_cast<uint64_t>(x)));
  };
  lanewise(d, [=](double a) { return coarsen(function(coarsen(a))); });
  return true;
}

void decodeRcp(Decoder &d) {
  auto reciprocal = [](auto a) { return 1 / a; };
  if (bindCoarseDouble(d, reciprocal))
    return;
  d.accept("approx");
  bindRounded<1>(d, reciprocal);
}

void decodeSqrt(Decoder &d) {
  d.accept("approx");
  bindRounded<1>(d, [](auto a) { return std::sqrt(a); });
}

template <typename Function>
void bindApproximate(Decoder &d, Function function) {
  d.expect("approx");
  bindFloat<1>(d, function);
}

void decodeRsqrt(Decoder &d) {
  auto reciprocalRoot = [](double a) { return 1 / std::sqrt(a); };
  if (!bindCoarseDouble(d, reciprocalRoot))
    bindApproximate(d, reciprocalRoot);
}
void decodeLg2(Decoder &d) {
  bindApproximate(d, [](auto a) { return std::log2(a); });
}
void decodeSin(Decoder &d) {
  bindApproximate(d, [](auto a) { return std::sin(a); });
}
void decodeCos(Decoder &d) {
  bindApproximate(d, [](auto a) { return std::cos(a); });
}
void decodeTanh(Decoder &d) {
  bindApproximate(d, [](auto a) { return std::tanh(a); });
}

void decodeEx2(Decoder &d) {
  bindApproximate(d, [](auto a) { return std::exp2(a); });
  countOverlapWithMma(d);
}

template <bool IsMax>
void decodeExtremum(Decoder &d) {
  if (d.operandsLeft() < 4)
    return bindFloat<2>(d, Extremum<IsMax>(d));
  d.require(Feature::Sm100);
  bool propagateNaN = d.accept("NaN"), isAbsolute = d.accept("abs");
  bindFloat<3>(d, [=](auto a, auto b, auto c) {
    auto pick = [=](auto x, auto y) {
      return extremum(x, y, IsMax, propagateNaN);
    };
    auto input = [=](auto x) { return isAbsolute ? std::abs(x) : x; };
    return pick(pick(input(a), input(b)), input(c));
  });
}

void decodeAbs(Decoder &d) {
  bindFloat<1>(d, [](auto a) { return std::abs(a); });
}
void decodeNeg(Decoder &d) { bindFloat<1>(d, std::negate<>()); }

void decodeCopySign(Decoder &d) {
  bindFloat<2>(d, [](auto sign, auto a) { return std::copysign(a, sign); });
}

} // namespace

void applyRounding(Decoder &d, Rounding rounding) {
  if (rounding == Rounding::Nearest)
    return;
  int mode = rounding == Rounding::Zero   ? FE_TOWARDZERO
             : rounding == Rounding::Down ? FE_DOWNWARD
                                          : FE_UPWARD;
  // The virtual call keeps the compiler from moving arithmetic past the switch.
  d.bind([mode, inner = std::move(d.instruction.operation)](Step &step) {
    std::fesetround(mode);
    inner->execute(step);
    std::fesetround(FE_TONEAREST);
  });
}

void countOverlapWithMma(Decoder &d) {
  d.bind([inner = std::move(d.instruction.operation)](Step &step) {
    inner->execute(step);
    step.cta.launch.counters.ex2UnderOtherMma +=
        step.cta.isOtherMmaInFlight(step.warp);
  });
}

InstructionTable floatInstructions() {
  return {
      {"add", decodeAdd},
      {"sub", decodeSub},
      {"mul", decodeMul},
      {"fma", decodeFma},
      {"mad", decodeFma},
      {"div", decodeDiv},
      {"rcp", decodeRcp},
      {"sqrt", decodeSqrt},
      {"rsqrt", decodeRsqrt},
      {"ex2", decodeEx2},
      {"lg2", decodeLg2},
      {"sin", decodeSin},
      {"cos", decodeCos},
      {"tanh", decodeTanh},
      {"min", decodeExtremum<false>},
      {"max", decodeExtremum<true>},
      {"abs", decodeAbs},
      {"neg", decodeNeg},
      {"copysign", decodeCopySign},
  };
}

} // namespace fa4sim
