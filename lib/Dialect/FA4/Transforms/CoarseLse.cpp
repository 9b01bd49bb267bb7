#include "fa4/Dialect/FA4/Transforms/CoarseLse.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;

using Predicate = arith::CmpFPredicate;

/// Below this, rounding an LSE changes its row's weights by less than 1e-4.
constexpr double kCoarse = 0x1p10;

/// Rounding Q and K changes a score by about 2^-9 of itself, so an LSE from
/// before that stops fitting much sooner.
constexpr double kCoarseIfRounded = 16;

/// From here on, rounding an LSE changes them by more than 6%.
constexpr double kUseless = 0x1p20;

static Value is(ScalarBuilder &b, Value x, Predicate predicate, Value y) {
  return arith::CmpFOp::create(b, predicate, x, y);
}

/// Whether the forward pass saw Q or K unrounded, and so had other scores.
static bool roundsOperands(AttentionBackwardOp op) {
  return llvm::any_of(ValueRange{op.getQuery(), op.getKey()}, [](Value x) {
    return isa_and_nonnull<DequantizeOp, ShiftOp>(x.getDefiningOp());
  });
}

Value fa4::isCoarse(ScalarBuilder &b, AttentionBackwardOp op, Value lse) {
  double limit = roundsOperands(op) ? kCoarseIfRounded : kCoarse;
  Value size = math::AbsFOp::create(b, lse);
  Value isLarge = is(b, size, Predicate::OGE, b.f32(limit));
  return b.bitAnd(isLarge, is(b, lse, Predicate::ONE, b.f32(-INFINITY)));
}

Value fa4::findExcess(ScalarBuilder &b, AttentionBackwardOp op, Value given,
                      Value recomputed) {
  Value excess = arith::SubFOp::create(b, given, recomputed);
  // If each part took the benefit of the doubt, the row would count twice.
  if (op.getPartial())
    return arith::MaxNumFOp::create(b, excess, b.f32(0));
  if (roundsOperands(op))
    return b.f32(0);
  // The forward pass may have summed its dots in another order. Where that
  // alone could ruin the weights, it gets the benefit of the doubt.
  Value size = math::AbsFOp::create(b, given);
  Value noise = b.select(is(b, size, Predicate::OLT, b.f32(kUseless)),
                         b.f32(0x1p-21), b.f32(0x1p-18));
  noise = arith::MulFOp::create(b, size, noise);
  return b.select(is(b, excess, Predicate::OGT, noise), excess, b.f32(0));
}
