// The statistics of calibration, as plain sums.

#include "Decompositions.h"
#include "InlineFunction.h"
#include "Sequences.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;

/// For each sequence, token and head, 1 if it counts and otherwise 0.
static Value findKept(ReferenceBuilder &b, MeanOp op) {
  Sequences sequences(b, op.getSource(), {op.getLengths(), nullptr, nullptr});
  SmallVector<OpFoldResult> shape = b.getSizes(op.getSource());
  shape.pop_back();
  auto narrow = [&](Value x) -> Value {
    return arith::IndexCastOp::create(b, b.getI32Type(), x);
  };
  return b.generate(shape, b.getF32Type(), [&](ArrayRef<Value> at) {
    Value count = sequences.getCount(at[0]), keep = b.isBelow(at[1], count);
    if (ScalarFunction mask = op.getMaskMod()) {
      Value indices[] = {narrow(at[0]), narrow(at[2]), b.i32(0), narrow(at[1])};
      Value offset = arith::SubIOp::create(b, narrow(count), b.i32(1));
      keep = arith::AndIOp::create(
          b, keep, inlineFunction(b, mask, mask.getResult(), indices, offset));
    }
    return arith::UIToFPOp::create(b, b.getF32Type(), keep);
  });
}

Value fa4::decomposeMean(MeanOp op) {
  ReferenceBuilder b(op);
  AffineExpr n, t, h, k;
  bindDims(b.getContext(), n, t, h, k);
  Value kept = findKept(b, op);
  SmallVector<OpFoldResult> shape = b.getSizes(op.getSource());
  shape.erase(shape.begin() + AttentionOp::kTokenAxis);
  Value counts = b.generic(
      {b.filled(ArrayRef(shape).drop_back(), 0), {n, h}}, {{kept, {n, t, h}}},
      [&](ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
  Value mean = b.generic(
      {b.filled(shape, 0), {n, h, k}},
      {{op.getSource(), {n, t, h, k}}, {kept, {n, t, h}}, {counts, {n, h}}},
      [&](ValueRange x) {
        Value value = b.keepFinite(b.convert(x[0], b.getF32Type()));
        Value count = arith::MaxNumFOp::create(b, x[2], b.f32(1));
        return math::FmaOp::create(b, arith::DivFOp::create(b, value, count),
                                   x[1], x[3]);
      });
  return b.castShape(mean, op.getType());
}

Value fa4::decomposeProject(ProjectOp op) {
  ReferenceBuilder b(op);
  AffineExpr n, h, t, k;
  // The batch's counter is the last, as a packed source has none.
  bindDims(b.getContext(), h, t, k, n);
  int64_t heads = op.getType().getShape().end()[-2];
  auto headOf = [&](Value tensor) {
    auto type = cast<ShapedType>(tensor.getType());
    return h.floorDiv(heads / type.getDimSize(type.getRank() - 2));
  };
  auto perToken = [&](Value x) {
    return Indexed::byLast(x, {n, t, headOf(x), k});
  };
  auto perHead = [&](Value x) { return Indexed::byLast(x, {n, headOf(x), k}); };
  SmallVector<Indexed> inputs = {perToken(op.getSource()),
                                 perHead(op.getVectors())};
  if (Value offset = op.getOffset())
    inputs.push_back(op.hasOffsetPerToken() ? perToken(offset)
                                            : perHead(offset));

  SmallVector<OpFoldResult> shape = b.getSizes(op.getSource());
  shape.pop_back_n(2);
  shape.insert(shape.end() - 1, b.getIndexAttr(heads));
  Value sums = b.generic(
      Indexed::byLast(b.filled(shape, 0), {n, h, t}), inputs,
      [&](ValueRange x) {
        Value value = b.convert(x[0], b.getF32Type());
        if (op.getOffset())
          value =
              arith::SubFOp::create(b, value, b.convert(x[2], b.getF32Type()));
        return arith::AddFOp::create(b, x.back(),
                                     arith::MulFOp::create(b, value, x[1]));
      });
  return b.castShape(sums, op.getType());
}

Value fa4::decomposeShift(ShiftOp op) {
  ReferenceBuilder b(op);
  AffineExpr n, t, h, k;
  bindDims(b.getContext(), n, t, h, k);
  Type element = op.getType().getElementType();
  Value sums = b.generic(
      {b.empty(b.getSizes(op.getSource()), element), {n, t, h, k}},
      {{op.getSource(), {n, t, h, k}},
       Indexed::byLast(op.getOffset(), {n, h, k})},
      [&](ValueRange x) {
        Value value = b.convert(x[0], b.getF32Type());
        Value offset = op.getNegated() ? arith::NegFOp::create(b, x[1]) : x[1];
        return b.convert(arith::AddFOp::create(b, value, offset), element);
      });
  return b.castShape(sums, op.getType());
}
