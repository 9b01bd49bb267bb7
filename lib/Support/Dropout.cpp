#include "fa4/Support/Dropout.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;

/// Philox 2x32, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"
/// (2011). Its authors know of no statistical flaw from 6 rounds on.
constexpr int64_t kRounds = 7, kMultiplier = 0xD256D193, kKeyStep = 0x9E3779B9;
constexpr int32_t kDraws = 1 << 16;

DropoutRate::DropoutRate(FloatAttr p)
    : threshold(static_cast<int32_t>(std::min<int64_t>(
          std::lround(p.getValueAsDouble() * kDraws), kDraws - 1))),
      scale(static_cast<double>(kDraws) / (kDraws - threshold)) {}

/// The low and the high half of an i64.
static std::array<Value, 2> split(ScalarBuilder &b, Value wide) {
  Value high = b.shr(wide, Value(arith::ConstantIntOp::create(b, 32, 64)));
  Value low = arith::TruncIOp::create(b, b.getI32Type(), wide);
  return {low, arith::TruncIOp::create(b, b.getI32Type(), high)};
}

static std::array<Value, 2> philox(ScalarBuilder &b, std::array<Value, 2> x,
                                   Value key) {
  Value multiplier = arith::ConstantIntOp::create(b, kMultiplier, 64);
  for (int64_t round : llvm::seq(kRounds)) {
    Value wide = arith::ExtUIOp::create(b, b.getI64Type(), x[0]);
    auto [low, high] = split(b, b.mul(wide, multiplier));
    Value roundKey = b.add(key, round * kKeyStep);
    x = {b.bitXor(high, b.bitXor(x[1], roundKey)), low};
  }
  return x;
}

DropoutStream DropoutStream::of(ScalarBuilder &b, Value seed, Value batch,
                                Value head) {
  if (seed.getType().isInteger(32))
    seed = arith::ExtSIOp::create(b, b.getI64Type(), seed);
  auto [key, salt] = philox(b, philox(b, split(b, seed), batch), head);
  return {key, salt};
}

std::array<Value, 2> DropoutStream::draw(ScalarBuilder &b, Value query,
                                         Value key) const {
  return philox(b, {query, b.bitXor(key, salt)}, philoxKey);
}

Value DropoutStream::keeps(ScalarBuilder &b, Value query, Value key,
                           int32_t threshold) const {
  Value firstQuery = b.bitAnd(query, ~kPairBit),
        firstKey = b.bitAnd(key, ~kPairBit);
  auto [first, second] = draw(b, firstQuery, firstKey);
  Value word = b.select(b.equal(query, firstQuery), first, second);
  Value low = b.bitAnd(word, kDraws - 1), high = b.shr(word, 16);
  return b.atMost(threshold, b.select(b.equal(key, firstKey), low, high));
}
