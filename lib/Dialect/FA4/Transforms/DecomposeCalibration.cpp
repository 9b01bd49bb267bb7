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
  SmallVector<Indexed> inputs = {
      Indexed::byLast(op.getSource(), {n, t, headOf(op.getSource()), k})};
  for (Value vectors : {Value(op.getVectors()), op.getOffset()})
    if (vectors)
      inputs.push_back(Indexed::byLast(vectors, {n, headOf(vectors), k}));

  SmallVector<OpFoldResult> shape = b.getSizes(op.getSource());
  shape.pop_back_n(2);
  shape.insert(shape.end() - 1, b.getIndexAttr(heads));
  Value sums =
      b.generic(Indexed::byLast(b.filled(shape, 0), {n, h, t}), inputs,
                [&](ValueRange x) {
                  Value value = b.convert(x[0], b.getF32Type());
                  if (op.getOffset())
                    value = arith::SubFOp::create(b, value, x[2]);
                  return arith::AddFOp::create(
                      b, x.back(), arith::MulFOp::create(b, value, x[1]));
                });
  return b.castShape(sums, op.getType());
}
