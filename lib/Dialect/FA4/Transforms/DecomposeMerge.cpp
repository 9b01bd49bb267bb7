// The merge of partial attention, as a softmax over the parts, and the sum of
// their gradients.

#include "Decompositions.h"
#include "ReferenceBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;

/// The parts in f32, along a new first axis.
static Value stack(ReferenceBuilder &b, ValueRange parts) {
  SmallVector<OpFoldResult> shape = b.getSizes(parts.front());
  shape.insert(shape.begin(),
               b.getIndexAttr(static_cast<int64_t>(parts.size())));
  return b.generate(shape, b.getF32Type(), [&](ArrayRef<Value> at) {
    Value chosen = b.f32(0);
    for (auto [number, part] : llvm::enumerate(parts)) {
      Value isIt =
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq, at.front(),
                                b.index(static_cast<int64_t>(number)));
      Value own = b.convert(b.read(part, at.drop_front()), b.getF32Type());
      chosen = arith::SelectOp::create(b, isIt, own, chosen);
    }
    return chosen;
  });
}

SmallVector<Value> fa4::decomposeMerge(MergeOp op) {
  ReferenceBuilder b(op);
  Value outs = op.isStacked() ? op.getOuts()[0] : stack(b, op.getOuts());
  Value lses = op.isStacked() ? op.getLses()[0] : stack(b, op.getLses());
  // The counters are those of the LSE, then two whose use varies.
  int64_t rank = op.getLse().getType().getRank();
  SmallVector<AffineExpr> row = b.getCounters(rank), token = row;
  std::swap(token[rank - 2], token[rank - 1]);
  AffineExpr j = b.getAffineDimExpr(rank), k = b.getAffineDimExpr(rank + 1);
  SmallVector<AffineExpr> element = token;
  element.push_back(j);
  auto ofPart = [](Value tensor, AffineExpr part,
                   SmallVector<AffineExpr> rest) {
    rest.insert(rest.begin(), part);
    return Indexed{tensor, rest};
  };
  SmallVector<OpFoldResult> rowShape = b.getSizes(lses);
  SmallVector<OpFoldResult> outputShape = b.getSizes(outs);
  rowShape.erase(rowShape.begin());
  outputShape.erase(outputShape.begin());

  Value maxima = b.generic(
      {b.filled(rowShape, -INFINITY), row}, ofPart(lses, j, row),
      [&](ValueRange x) { return arith::MaximumFOp::create(b, x[0], x[1]); });
  auto addPart = [&](Value sum, Value lse, Value maximum,
                     Value factor) -> Value {
    Value weight = b.weigh(lse, maximum);
    Value added =
        arith::AddFOp::create(b, sum, arith::MulFOp::create(b, weight, factor));
    return arith::SelectOp::create(b, b.equals(lse, -INFINITY), sum, added);
  };
  Value totals = b.generic(
      {b.filled(rowShape, 0), row}, {ofPart(lses, j, row), {maxima, row}},
      [&](ValueRange x) { return addPart(x[2], x[0], x[1], b.f32(1)); });
  Value sums = b.generic(
      {b.filled(outputShape, 0), element},
      {ofPart(lses, k, row), {maxima, row}, ofPart(outs, k, element)},
      [&](ValueRange x) {
        return addPart(x[3], x[0], x[1], b.convert(x[2], b.getF32Type()));
      });

  RankedTensorType type = op.getOutput().getType();
  Value output = b.generic(
      {b.empty(outputShape, type.getElementType()), element},
      {{sums, element}, {totals, row}}, [&](ValueRange x) {
        Value mean = arith::DivFOp::create(b, x[0], x[1]);
        Value isEmpty = b.equals(x[1], 0);
        return b.convert(arith::SelectOp::create(b, isEmpty, b.f32(0), mean),
                         type.getElementType());
      });
  Value lse = b.generic({totals, row}, {{maxima, row}}, [&](ValueRange x) {
    return arith::AddFOp::create(b, x[0], math::LogOp::create(b, x[1]));
  });
  return {b.castShape(output, type), b.castShape(lse, op.getLse().getType())};
}

Value fa4::decomposeAdd(AddOp op) {
  ReferenceBuilder b(op);
  SmallVector<AffineExpr> all = b.getCounters(op.getType().getRank());
  Type element = op.getType().getElementType();
  Value sums =
      b.generic({b.empty(b.getSizes(op.getLhs()), element), all},
                {{op.getLhs(), all}, {op.getRhs(), all}}, [&](ValueRange x) {
                  Value lhs = b.convert(x[0], b.getF32Type());
                  Value rhs = b.convert(x[1], b.getF32Type());
                  return b.convert(arith::AddFOp::create(b, lhs, rhs), element);
                });
  return b.castShape(sums, op.getType());
}
