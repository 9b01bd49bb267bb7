// The statistics of calibration, as plain sums.

#include "Decompositions.h"
#include "ReferenceBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fa4;

Value fa4::decomposeMean(MeanOp op) {
  ReferenceBuilder b(op);
  AffineExpr n, t, h, k;
  bindDims(b.getContext(), n, t, h, k);
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(b, b.getLoc(), op.getSource());
  Value tokens = arith::IndexCastOp::create(
      b, b.getI64Type(),
      getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                      shape[AttentionOp::kTokenAxis]));
  Value count = arith::SIToFPOp::create(b, b.getF32Type(), tokens);
  shape.erase(shape.begin() + AttentionOp::kTokenAxis);

  Value mean = b.generic({b.filled(shape, 0), {n, h, k}},
                         {{op.getSource(), {n, t, h, k}}}, [&](ValueRange x) {
                           Value value =
                               b.keepFinite(b.convert(x[0], b.getF32Type()));
                           return arith::AddFOp::create(
                               b, x[1], arith::DivFOp::create(b, value, count));
                         });
  return b.castShape(mean, op.getType());
}

Value fa4::decomposeProject(ProjectOp op) {
  ReferenceBuilder b(op);
  AffineExpr n, h, t, k;
  bindDims(b.getContext(), n, h, t, k);
  int64_t heads = op.getType().getDimSize(1);
  auto headOf = [&](Value tensor) {
    auto type = cast<ShapedType>(tensor.getType());
    return h.floorDiv(heads / type.getDimSize(type.getRank() - 2));
  };
  SmallVector<Indexed> inputs = {
      {op.getSource(), {n, t, headOf(op.getSource()), k}}};
  for (Value vectors : {Value(op.getVectors()), op.getOffset()})
    if (vectors)
      inputs.push_back(Indexed::byLast(vectors, {n, headOf(vectors), k}));

  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), op.getSource());
  Value zeros = b.filled({sizes[AttentionOp::kBatchAxis], b.getIndexAttr(heads),
                          sizes[AttentionOp::kTokenAxis]},
                         0);
  Value sums = b.generic({zeros, {n, h, t}}, inputs, [&](ValueRange x) {
    Value value = b.convert(x[0], b.getF32Type());
    if (op.getOffset())
      value = arith::SubFOp::create(b, value, x[2]);
    return arith::AddFOp::create(b, x.back(),
                                 arith::MulFOp::create(b, value, x[1]));
  });
  return b.castShape(sums, op.getType());
}
