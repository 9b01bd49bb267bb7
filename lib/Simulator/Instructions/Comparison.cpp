//===- Comparison.cpp - setp, set, selp and testp -------------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Lanewise.h"

namespace fa4sim {
namespace {

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

unsigned takeComparison(Decoder &d) {
  if (d.peekType().isInteger()) {
    if (std::optional<unsigned> index = d.acceptOneOf({"lo", "ls", "hi", "hs"}))
      return std::array<unsigned, 4>{Less, Less | Equal, Greater,
                                     Greater | Equal}[*index];
    return 1 + d.expectOneOf({"lt", "eq", "le", "gt", "ne", "ge"});
  }
  // Listed so that each name's position, from 1, is its set of outcomes.
  return 1 + d.expectOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan",
                            "ltu", "equ", "leu", "gtu", "neu", "geu"});
}

template <typename T>
bool holds(unsigned outcomes, T a, T b) {
  return outcomes & (a < b    ? Less
                     : a == b ? Equal
                     : a > b  ? Greater
                              : Unordered);
}

/// Binds `test` on two operands of type T, combined with a predicate if the
/// instruction asks for that.
template <typename T, typename Test>
void bindTest(Decoder &d, Test test) {
  std::optional<unsigned> logic = d.acceptOneOf({"and", "or", "xor"});
  if (!logic)
    return lanewise(d, [=](T a, T b) -> bool { return test(a, b); });
  // Indexed by how many of the two inputs are true.
  unsigned truthTable = std::array{0b100, 0b110, 0b010}[*logic];
  lanewise(d, [=](T a, T b, bool c) -> bool {
    return truthTable >> (test(a, b) + c) & 1;
  });
}

/// setp on a pair gives one predicate for each half.
template <typename Format>
void bindHalfTest(Decoder &d, bool isPair, unsigned outcomes) {
  auto test = [=](uint32_t a, uint32_t b) {
    return holds(outcomes, Format::decode(a), Format::decode(b));
  };
  if (!isPair)
    return bindTest<uint16_t>(d, test);
  std::pair<Slot, Slot> results = d.destinationAndPredicate(1);
  Slot left = d.source(32), right = d.source(32);
  d.bind([=](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      auto a = step.read<uint32_t>(left, lane);
      auto b = step.read<uint32_t>(right, lane);
      step.write(results.first, lane, test(a, b));
      step.write(results.second, lane, test(a >> 16, b >> 16));
    });
  });
}

void decodeSetp(Decoder &d) {
  unsigned outcomes = takeComparison(d);
  auto test = [=](auto a, auto b) { return holds(outcomes, a, b); };
  if (d.peekType().isHalfPrecision()) {
    Type type = d.takeType();
    return type.kind == Type::Half
               ? bindHalfTest<Half>(d, type.isPair, outcomes)
               : bindHalfTest<BFloat>(d, type.isPair, outcomes);
  }
  if (d.accept("f64"))
    return bindTest<double>(d, test);
  if (d.accept("f32"))
    return bindTest<float>(d, [=, flushes = d.accept("ftz")](float a, float b) {
      return flushes ? test(flushSubnormal(a), flushSubnormal(b)) : test(a, b);
    });
  withIntegerType(d, [&]<typename T>(T) { bindTest<T>(d, test); });
}

/// set, for pairs of halves: the only form that compilers emit.
void decodeSet(Decoder &d) {
  Type result = d.takeType();
  unsigned outcomes = takeComparison(d);
  Type type = d.takeType();
  bool isMask = result.isInteger() && result.bits == 32;
  if (!type.isHalfPrecision() || !type.isPair ||
      !(isMask || (result.kind == type.kind && result.isPair)))
    d.refuse("unsupported types");
  auto bind = [&]<typename Format>(Format) {
    uint32_t truth = isMask ? 0xFFFF : Format::encode(1);
    lanewise(d, [=](uint32_t a, uint32_t b) {
      auto half = [=](unsigned shift) {
        bool isTrue = holds(outcomes, Format::decode(a >> shift),
                            Format::decode(b >> shift));
        return isTrue ? truth << shift : 0;
      };
      return half(0) | half(16);
    });
  };
  type.kind == Type::Half ? bind(Half()) : bind(BFloat());
}

void decodeSelp(Decoder &d) {
  withWidth(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T a, T b, bool c) { return c ? a : b; });
  });
}

void decodeTestp(Decoder &d) {
  unsigned test = d.expectOneOf(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  auto classify = [test](auto a) {
    bool isSubnormal = std::fpclassify(a) == FP_SUBNORMAL;
    // PTX counts zero as normal.
    return std::array{std::isfinite(a),
                      std::isinf(a),
                      !std::isnan(a),
                      std::isnan(a),
                      std::isfinite(a) && !isSubnormal,
                      isSubnormal}[test];
  };
  if (d.expectOneOf({"f32", "f64"}) == 0)
    lanewise(d, [=](float a) { return classify(a); });
  else
    lanewise(d, [=](double a) { return classify(a); });
}

} // namespace

InstructionTable comparisonInstructions() {
  return {{"setp", decodeSetp},
          {"set", decodeSet},
          {"selp", decodeSelp},
          {"testp", decodeTestp}};
}

} // namespace fa4sim
