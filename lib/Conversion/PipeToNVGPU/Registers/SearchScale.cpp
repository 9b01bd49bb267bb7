// Tries several scales for a block, and keeps the one with the least error.

#include "Emitter/Emitter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static Value times(Emitter &e, Value x, Value y) {
  return arith::MulFOp::create(e, x, y);
}

static Value invert(Emitter &e, Value x) {
  return arith::DivFOp::create(e, e.f32(1), x);
}

/// The code nearest to a magnitude, as f32.
static Value roundToCode(Emitter &e, Value x, const FormatInfo &format) {
  bool isFp4 = format.codeBits == 4;
  x = arith::MinNumFOp::create(e, x, e.f32(format.largestCode));
  // Subnormal codes have the spacing of the least normal ones.
  Value binade = e.max(e.bitAnd(e.bitcast(x, e.getI32Type()), 0x7F800000),
                       llvm::bit_cast<int32_t>(isFp4 ? 1.0f : 0x1p-6f));
  binade = e.bitcast(binade, e.getF32Type());
  // This sum has no bits left for anything finer than that spacing.
  double rounder = isFp4 ? 0x1p22 : 0x1p20;
  Value sum = LLVM::FMAOp::create(e, binade, e.f32(rounder), x);
  return LLVM::FMAOp::create(e, binade, e.f32(-rounder), sum);
}

Value pipe::searchScale(Emitter &e, ArrayRef<Value> block, Value largest,
                        Value usual, Value global, const FormatInfo &format) {
  // In these units no square overflows or vanishes.
  Value unit = invert(e, largest);
  Registers magnitudes = llvm::map_to_vector(block, [&](Value value) {
    return times(e, LLVM::FAbsOp::create(e, value), unit);
  });
  auto findError = [&](Value bits) {
    Value scale = decodeScale(e, bits, format.getScaleType(e.getContext()));
    Value step = times(e, times(e, scale, global), unit);
    Value inverse = invert(e, step), error = e.f32(0);
    for (Value exact : magnitudes) {
      Value code = roundToCode(e, times(e, exact, inverse), format);
      Value miss =
          LLVM::FMAOp::create(e, code, step, arith::NegFOp::create(e, exact));
      error = LLVM::FMAOp::create(e, miss, miss, error);
    }
    return error;
  };

  auto [first, last] = format.getSearchedSteps();
  Value bounds[] = {e.i32(first), e.i32(last + 1), e.i32(1)};
  Value initial[] = {usual, findError(usual)};
  auto loop = scf::ForOp::create(e, bounds[0], bounds[1], bounds[2], initial);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(loop.getBody());
  Value best = loop.getRegionIterArg(0), least = loop.getRegionIterArg(1);
  Value trial = e.max(
      e.min(e.add(usual, loop.getInductionVar()), format.getLargestScaleBits()),
      0);
  Value error = findError(trial);
  Value isBetter =
      arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, error, least);
  scf::YieldOp::create(e, ValueRange{e.select(isBetter, trial, best),
                                     e.select(isBetter, error, least)});
  return loop.getResult(0);
}
