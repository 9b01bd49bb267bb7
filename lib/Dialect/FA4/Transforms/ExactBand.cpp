#include "ExactBand.h"

#include "Decompositions.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fa4;

/// A key that the `score_mod` takes this far down counts as hidden. BERT's
/// masks add -10000.
constexpr double kHidingScore = -1000;

/// Builds a copy of `op` with these results, whose mask keeps only the scores
/// that are exact, or only the others.
template <typename Op>
static Op copyPart(Op op, TypeRange types, bool isExact) {
  OpBuilder builder(op);
  auto part = Op::create(builder, op.getLoc(), types, op->getOperands(),
                         op->getAttrs(), op->getNumRegions());
  IRMapping mapping;
  for (auto [from, to] : llvm::zip(op.getFunctions(), part.getFunctions()))
    from.cloneInto(&to, mapping);
  if (isExact) {
    part.removeQkFormatAttr();
    // A schedule that the op brings along is for its quantized kernel.
    part->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  } else {
    part.getSinksMutable().clear();
  }

  bool isTopLeft = op.getAlign() == Align::TopLeft, isCausal = op.getCausal();
  return narrowMask(part, [&](ScalarBuilder &b, ScalarFunction function) {
    Value key = function.getKey(), own = findPosition(b, function, isTopLeft);
    Value isNear = b.less(b.sub(own, kExactTokens), key);
    if (!isCausal)
      isNear = b.bitAnd(isNear, b.less(key, b.add(own, kExactTokens)));
    Value isFirst = b.bitOr(b.less(function.getQuery(), kExactTokens),
                            b.less(key, kExactTokens));
    return b.bitXor(b.bitOr(isFirst, isNear), b.i1(!isExact));
  });
}

Parts<AttentionOp> fa4::separateExactBand(AttentionOp op) {
  // The map says nothing of the narrower masks.
  op.getTileMapMutable().clear();
  ImplicitLocOpBuilder b(op.getLoc(), op);
  RankedTensorType query = op.getQuery().getType(),
                   output = op.getOutput().getType();
  Type lse =
      op.getLse()
          ? op.getLse().getType()
          : RankedTensorType::get({query.getDimSize(AttentionOp::kBatchAxis),
                                   op.getHeads(),
                                   query.getDimSize(AttentionOp::kTokenAxis)},
                                  b.getF32Type());
  // Another type of output could be too narrow for a part.
  Type types[] = {output.getElementType() == query.getElementType()
                      ? output
                      : output.clone(b.getF32Type()),
                  lse};
  AttentionOp exact = copyPart(op, types, /*isExact=*/true);
  AttentionOp rounded = copyPart(op, types, /*isExact=*/false);
  auto merge = MergeOp::create(
      b, output, lse, ValueRange{exact.getOutput(), rounded.getOutput()},
      ValueRange{exact.getLse(), rounded.getLse()});
  op->replaceAllUsesWith(merge.getResults().take_front(op->getNumResults()));
  op.erase();
  return {exact, rounded};
}

Parts<AttentionBackwardOp> fa4::separateExactBand(AttentionBackwardOp op) {
  op.setPartial(true);
  TypeRange types = op.getResultTypes();
  AttentionBackwardOp exact = copyPart(op, types, /*isExact=*/true);
  AttentionBackwardOp rounded =
      copyPart(op, types.drop_back(op.getSinks() ? 1 : 0), /*isExact=*/false);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> sums(exact.getResults());
  for (auto [sum, rest, whole] :
       llvm::zip(sums, rounded.getResults(), op.getResults()))
    if (!whole.use_empty())
      sum = AddOp::create(b, sum.getType(), sum, rest);
  op->replaceAllUsesWith(sums);
  op.erase();
  return {exact, rounded};
}

static void fillMask(Region &region, MaskBuilder build) {
  ScalarBuilder b(region.getLoc(), region.getContext());
  SmallVector<Type> types(ScalarFunction::kIndices, b.getI32Type());
  Block *body = b.createBlock(&region, {}, types,
                              SmallVector<Location>(types.size(), b.getLoc()));
  YieldOp::create(b, build(b, ScalarFunction(body)));
}

void fa4::keepExactQueries(Region &region) {
  fillMask(region, [](ScalarBuilder &b, ScalarFunction function) {
    return b.less(function.getKey(), kExactTokens);
  });
}

/// Copies the body of `function`, for these arguments, and gives its result.
static Value call(ScalarBuilder &b, ScalarFunction function,
                  ValueRange arguments, Value queryOffset) {
  IRMapping mapping;
  Block &body = function.getBody();
  mapping.map(body.getArguments(), arguments.take_back(body.getNumArguments()));
  for (Operation &op : body.without_terminator()) {
    if (isa<QueryOffsetOp>(op))
      mapping.map(op.getResult(0), queryOffset);
    else
      b.clone(op, mapping);
  }
  return mapping.lookupOrDefault(function.getResult());
}

void fa4::keepProbedKeys(Region &region, AttentionOp forward) {
  fillMask(region, [&](ScalarBuilder &b, ScalarFunction own) {
    Value queries = b.createOrFold<arith::IndexCastOp>(
        b.getI32Type(), b.createOrFold<tensor::DimOp>(forward.getQuery(),
                                                      AttentionOp::kTokenAxis));
    Value last = b.sub(queries, 1);
    Value offset = b.sub(
        Value(QueryOffsetOp::create(b, b.getI32Type(), own.getBatch())), last);
    Value arguments[] = {
        b.f32(0), own.getBatch(),
        b.mul(own.getHead(), forward.getHeads() / forward.getKvHeads()),
        b.min(last, kExactTokens - 1), own.getKey()};
    Value keep = b.i1(true);
    if (ScalarFunction mask = forward.getMaskMod())
      keep = call(b, mask, arguments, offset);
    if (ScalarFunction modify = forward.getScoreMod()) {
      Value score = call(b, modify, arguments, offset);
      keep = b.bitAnd(keep,
                      Value(arith::CmpFOp::create(b, arith::CmpFPredicate::OGT,
                                                  score, b.f32(kHidingScore))));
    }
    return keep;
  });
}
