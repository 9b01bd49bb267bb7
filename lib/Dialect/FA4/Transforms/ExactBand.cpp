#include "ExactBand.h"

#include "Decompositions.h"
#include "Probes.h"
#include "fa4/Dialect/FA4/Analysis/Ranges.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fa4;

template <typename Op>
static Value isExactToken(ScalarBuilder &b, ScalarFunction function, Op op,
                          AttentionOp forward) {
  Value key = function.getKey(),
        own = findPosition(b, function, op.getAlign() == Align::TopLeft);
  Value isNear = b.less(b.sub(own, kExactTokens), key);
  if (!op.getCausal())
    isNear = b.bitAnd(isNear, b.less(key, b.add(own, kExactTokens)));
  Value isFirst = b.bitOr(b.less(function.getQuery(), kExactTokens),
                          b.less(key, kExactTokens));
  Value isExact = b.bitOr(isFirst, isNear);
  if (!op.getBias() && !op.getScoreMod())
    return isExact;
  return b.bitOr(isExact, isRowFarOff(b, function, own, forward));
}

/// Whether the key is in, or beyond, a group in which the row's window ends.
template <typename Op>
static Value isInEdgeGroup(ScalarBuilder &b, ScalarFunction function, Op op) {
  auto findGroup = [&](Value key) -> Value {
    return arith::FloorDivSIOp::create(b, key, b.i32(FakeQuantizeOp::kGroup));
  };
  Value own = findPosition(b, function, op.getAlign() == Align::TopLeft);
  Value group = findGroup(function.getKey()), isInEdge = b.i1(false);
  for (bool isLeft : {true, false}) {
    auto addEdge = [&](Value size) {
      Value edge = findGroup(isLeft ? b.sub(own, size) : b.add(own, size));
      isInEdge = b.bitOr(isLeft ? b.atMost(group, edge) : b.atMost(edge, group),
                         isInEdge);
    };
    int64_t size = op.getWindow() ? (*op.getWindow())[isLeft ? 0 : 1] : -1;
    if (!isLeft && op.getCausal())
      size = 0;
    if (size >= 0 && size < kMaxTokens)
      addEdge(b.i32(size));
    if (Value tensor = isLeft ? op.getWindowLeft() : op.getWindowRight())
      addEdge(
          boundOffset(b, tensor::ExtractOp::create(b, tensor, ValueRange())));
  }
  return isInEdge;
}

/// Builds a copy of `op` with these results, whose mask keeps only the scores
/// that are exact, or only the others.
template <typename Op>
static Op copyPart(Op op, TypeRange types, Band band, AttentionOp forward,
                   bool isExact) {
  OpBuilder builder(op);
  auto part = Op::create(builder, op.getLoc(), types, op->getOperands(),
                         op->getAttrs(), op->getNumRegions());
  IRMapping mapping;
  for (auto [from, to] : llvm::zip(op.getFunctions(), part.getFunctions()))
    from.cloneInto(&to, mapping);
  if (isExact) {
    part.removeQkFormatAttr();
    removePvFormat(part);
    // A schedule that the op brings along is for its quantized kernel.
    part->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  } else {
    part.getSinksMutable().clear();
  }
  return narrowMask(part, [&](ScalarBuilder &b, ScalarFunction function) {
    Value isInBand =
        band.hasTokens ? isExactToken(b, function, op, forward) : b.i1(false);
    if (band.hasEdgeGroups)
      isInBand = b.bitOr(isInEdgeGroup(b, function, op), isInBand);
    return b.bitXor(isInBand, b.i1(!isExact));
  });
}

Parts<AttentionOp> fa4::separateExactBand(AttentionOp op, Band band,
                                          AttentionOp forward) {
  // The map says nothing of the narrower masks.
  op.getTileMapMutable().clear();
  ImplicitLocOpBuilder b(op.getLoc(), op);
  RankedTensorType query = op.getQuery().getType(),
                   output = op.getOutput().getType();
  SmallVector<int64_t> rows(query.getShape().drop_back());
  std::swap(rows.back(), rows.end()[-2]);
  Type lse = op.getLse() ? op.getLse().getType()
                         : RankedTensorType::get(rows, b.getF32Type());
  // Another type of output could be too narrow for a part.
  Type types[] = {output.getElementType() == query.getElementType()
                      ? output
                      : output.clone(b.getF32Type()),
                  lse};
  AttentionOp exact = copyPart(op, types, band, forward, /*isExact=*/true);
  AttentionOp rounded = copyPart(op, types, band, forward, /*isExact=*/false);
  auto merge = MergeOp::create(
      b, output, lse, ValueRange{exact.getOutput(), rounded.getOutput()},
      ValueRange{exact.getLse(), rounded.getLse()});
  op->replaceAllUsesWith(merge.getResults().take_front(op->getNumResults()));
  op.erase();
  return {exact, rounded};
}

Parts<AttentionBackwardOp>
fa4::separateExactBand(AttentionBackwardOp op, Band band, AttentionOp forward) {
  op.setPartial(true);
  AttentionBackwardOp exact =
      copyPart(op, op.getResultTypes(), band, forward, /*isExact=*/true);
  // The sinks belong to the exact part alone.
  SmallVector<Value> shared(op.getResults());
  llvm::erase(shared, op.getDsinks());
  AttentionBackwardOp rounded = copyPart(op, ValueRange(shared).getTypes(),
                                         band, forward, /*isExact=*/false);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> sums(exact.getResults());
  for (auto [whole, rest] : llvm::zip(shared, rounded.getResults())) {
    Value &sum = sums[cast<OpResult>(whole).getResultNumber()];
    if (!whole.use_empty())
      sum = AddOp::create(b, sum.getType(), sum, rest);
  }
  op->replaceAllUsesWith(sums);
  op.erase();
  return {exact, rounded};
}
