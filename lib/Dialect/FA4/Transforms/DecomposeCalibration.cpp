// The statistics of calibration, as plain sums.

#include "Decompositions.h"
#include "Sequences.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fa4;

Value fa4::decomposeMean(MeanOp op) {
  ReferenceBuilder b(op);
  AffineExpr n, t, h, k;
  bindDims(b.getContext(), n, t, h, k);
  Sequences sequences(b, op.getSource(), {op.getLengths(), nullptr, nullptr});
  Value source = sequences.pad(op.getSource(), AttentionOp::kTokenAxis);
  SmallVector<OpFoldResult> shape = b.getSizes(source);
  shape.erase(shape.begin() + AttentionOp::kTokenAxis);

  Value mean = b.generic(
      {b.filled(shape, 0), {n, h, k}}, {{source, {n, t, h, k}}},
      [&](ValueRange x) {
        Value tokens = sequences.getCount(linalg::IndexOp::create(b, 0));
        tokens = arith::MaxSIOp::create(b, tokens, b.index(1));
        Value count = arith::SIToFPOp::create(
            b, b.getF32Type(),
            arith::IndexCastOp::create(b, b.getI64Type(), tokens));
        Value value = b.keepFinite(b.convert(x[0], b.getF32Type()));
        return arith::AddFOp::create(b, x[1],
                                     arith::DivFOp::create(b, value, count));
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
        return b.convert(arith::AddFOp::create(b, value, x[1]), element);
      });
  return b.castShape(sums, op.getType());
}
