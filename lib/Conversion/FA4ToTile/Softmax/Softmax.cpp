#include "Softmax/Softmax.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

using Limits = std::numeric_limits<float>;

/// FP8 probabilities, or their FP8 scales, are 2^8 times too large, and their
/// reference follows each tile down, which keeps a tail above the least code.
/// The maximum may then lag by little, or the largest would pass 448 and
/// saturate.
constexpr int kFp8Boost = 8;
constexpr float kFp8Headroom = 0.75;

/// With these f16 keeps a weight down to 2^-32 of its row's largest.
constexpr int kF16Boost = 8;
constexpr float kF16Headroom = 7.5;

Value fa4::weighAgainst(ScalarBuilder &b, Value x, Value max) {
  auto splat = [&](double value) -> Value {
    return BroadcastOp::create(b, x.getType(), b.f32(value));
  };
  Value gap = arith::SubFOp::create(b, x, max);
  Value isMax = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x, max);
  gap = b.select(isMax, splat(0), gap);
  return math::Exp2Op::create(
      b, arith::MulFOp::create(b, gap, splat(llvm::numbers::log2e)));
}

OnlineSoftmax::OnlineSoftmax(ScalarBuilder &b, int64_t rows, Value factor,
                             const WeightFormat &format)
    : b(b), rowsType(RankedTensorType::get(rows, b.getF32Type())),
      falls(isa<Float8E4M3FNType>(format.type)), isFast(format.isFast) {
  if (falls) {
    boost = kFp8Boost;
    headroom = b.getF32FloatAttr(
        kFp8Headroom + static_cast<float>(std::log2(format.largestCode)));
  } else if (format.isNarrowed) {
    boost = kF16Boost;
    headroom = b.getF32FloatAttr(kF16Headroom);
  }
  auto constant = [&](double value) {
    return isTile(factor) ? splat(value) : b.f32(value);
  };
  // A factor of zero would make NaN of hidden scores, and an infinite one of
  // the maximum itself.
  toLogit = b.createOrFold<arith::MaximumFOp>(factor, constant(Limits::min()));
  // A negative global scale, which only the device sees, is an error.
  Value isNegative = b.createOrFold<arith::CmpFOp>(arith::CmpFPredicate::OLT,
                                                   factor, constant(0));
  toLogit = b.select(isNegative, constant(NAN), toLogit);
  toLog2 =
      b.createOrFold<arith::MulFOp>(toLogit, constant(llvm::numbers::log2e));
  toLog2 = b.createOrFold<arith::MinimumFOp>(toLog2, constant(Limits::max()));
  if (!isTile(factor))
    for (Value *scalar : {&toLogit, &toLog2})
      *scalar = BroadcastOp::create(b, rowsType, *scalar);
}

Value OnlineSoftmax::splat(double value) {
  return BroadcastOp::create(b, rowsType, b.f32(value));
}

OnlineSoftmax::State OnlineSoftmax::begin() {
  // A finite first maximum keeps rows without a visible key free of NaN.
  Value max = splat(Limits::lowest());
  Type sums = rowsType.clone({rowsType.getDimSize(0), kColumnGroup});
  return {max, BroadcastOp::create(b, sums, b.f32(0)), falls ? max : Value()};
}

OnlineSoftmax::Step OnlineSoftmax::update(const State &old, Value scores) {
  Value tileMax = ReduceOp::create(b, rowsType, b.getStringAttr("max"),
                                   ReduceKind::Max, scores);
  auto running =
      RunningMaxOp::create(b, rowsType, rowsType, scores.getType(), rowsType,
                           old.peak ? rowsType : Type(), old.max, tileMax,
                           scores, toLog2, old.peak, headroom, /*lag=*/nullptr);
  Value decay = running.getDecay();
  Value shift = arith::NegFOp::create(b, running.getRest());
  if (boost)
    shift = math::FmaOp::create(b, shift, toLog2, splat(boost));
  else
    shift = arith::MulFOp::create(b, shift, toLog2);
  Value factors = BroadcastOp::create(b, scores.getType(), toLog2);
  Value gaps =
      math::FmaOp::create(b, running.getReduced(), factors,
                          BroadcastOp::create(b, scores.getType(), shift));
  Value weights = math::Exp2Op::create(
      b, gaps, isFast ? arith::FastMathFlags::afn : arith::FastMathFlags::none);

  Type sumsType = old.sums.getType();
  Value tileSums = ReduceOp::create(b, sumsType, b.getStringAttr("sum"),
                                    ReduceKind::Add, weights);
  Value sums = math::FmaOp::create(
      b, old.sums, BroadcastOp::create(b, sumsType, decay), tileSums);
  return {{running.getMax(), sums, running.getNextPeak()}, weights, decay};
}

OnlineSoftmax::Result OnlineSoftmax::finish(const State &state) {
  Value total = ReduceOp::create(b, rowsType, b.getStringAttr("total"),
                                 ReduceKind::Add, state.sums);
  Value isEmpty =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, total, splat(0));
  Value own = arith::MulFOp::create(b, state.max, toLogit);
  own = b.select(isEmpty, splat(-INFINITY), own);
  Value decay = splat(std::ldexp(1.0, -boost));
  return {own, boost ? arith::MulFOp::create(b, total, decay) : total, decay};
}

OnlineSoftmax::Result
fa4::addSinks(ScalarBuilder &b, const OnlineSoftmax::Result &own, Value sinks) {
  Value max = arith::MaxNumFOp::create(b, own.max, sinks);
  Value weight = weighAgainst(b, own.max, max);
  return {
      max,
      math::FmaOp::create(b, own.total, weight, weighAgainst(b, sinks, max)),
      arith::MulFOp::create(b, weight, own.decay)};
}

Value OnlineSoftmax::getLse(const Result &result) {
  Value log = math::Log2Op::create(b, result.total);
  return math::FmaOp::create(b, log, splat(llvm::numbers::ln2), result.max);
}
