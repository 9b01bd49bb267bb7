// Writes the built-in scores and masks as a user would.

#include "fa4/Dialect/FA4/Transforms/Passes.h"

#include "Decompositions.h"
#include "fa4/Dialect/FA4/Analysis/Ranges.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_BUILDREGIONSPASS
#include "fa4/Dialect/FA4/Transforms/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

/// Replaces `op` by one with a further function, which changes nothing.
template <typename Op>
static Op addFunction(Op op, bool isScore) {
  OperationState state(op.getLoc(), op->getName(), op->getOperands(),
                       op->getResultTypes(), op->getAttrs());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  state.addRegion();
  ScalarBuilder b(op.getLoc(), op);
  Operation *wider = b.create(state);
  op->replaceAllUsesWith(wider);
  op.erase();

  SmallVector<Type> types(ScalarFunction::kIndices, b.getI32Type());
  if (isScore)
    types.insert(types.begin(), b.getF32Type());
  Block *body = b.createBlock(&wider->getRegions().back(), {}, types,
                              SmallVector<Location>(types.size(), b.getLoc()));
  YieldOp::create(b, isScore ? body->getArgument(0) : b.i1(true));
  return cast<Op>(wider);
}

static Value readBroadcast(ScalarBuilder &b, Value tensor,
                           ScalarFunction function) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  SmallVector<Value> indices;
  for (auto [index, size] :
       llvm::zip(function.getIndices().take_back(shape.size()), shape))
    indices.push_back(b.createOrFold<arith::IndexCastOp>(
        b.getIndexType(), size == 1 ? b.i32(0) : index));
  return tensor::ExtractOp::create(b, tensor, indices);
}

using ScoreChange = Value(ScalarBuilder &, AttentionOp, ScalarFunction);

/// Makes the op's `score_mod` start from what `change` makes of the score.
static AttentionOp prepend(AttentionOp op, ScoreChange change) {
  if (!op.getScoreMod())
    op = addFunction(op, /*isScore=*/true);
  ScalarFunction function = op.getScoreMod();
  ScalarBuilder b(op.getLoc(), &function.getBody().front());
  auto uses =
      llvm::to_vector(llvm::make_pointer_range(function.getScore().getUses()));
  Value score = change(b, op, function);
  for (OpOperand *use : uses)
    use->set(score);
  return op;
}

static Value applyBuiltIns(ScalarBuilder &b, AttentionOp op,
                           ScalarFunction function) {
  Value score = function.getScore();
  if (Value scale = take(op.getRuntimeScaleMutable())) {
    op.setScaleAttr(b.getF32FloatAttr(1));
    score = arith::MulFOp::create(b, score, readBroadcast(b, scale, function));
  }
  if (Attribute softcap = op.removeSoftcapAttr()) {
    Value cap = arith::ConstantOp::create(b, cast<FloatAttr>(softcap));
    Value ratio = arith::DivFOp::create(b, score, cap);
    score = arith::MulFOp::create(b, math::TanhOp::create(b, ratio), cap);
  }
  if (Value tensor = take(op.getRuntimeSoftcapMutable())) {
    Value cap = readBroadcast(b, tensor, function);
    // One division then serves all the scores.
    Value inverse = arith::DivFOp::create(b, b.f32(1), cap);
    Value ratio = arith::MulFOp::create(b, score, inverse);
    score = arith::MulFOp::create(b, math::TanhOp::create(b, ratio), cap);
  }
  if (Value tensor = take(op.getBiasMutable())) {
    Value bias = readBroadcast(b, tensor, function);
    if (!bias.getType().isF32())
      bias = arith::ExtFOp::create(b, b.getF32Type(), bias);
    score = arith::AddFOp::create(b, score, bias);
  }
  return score;
}

static AttentionOp buildScore(AttentionOp op) {
  bool hasAny = op.getRuntimeScale() || op.getSoftcap() ||
                op.getRuntimeSoftcap() || op.getBias();
  return hasAny ? prepend(op, applyBuiltIns) : op;
}

static Value applyTerms(ScalarBuilder &b, AttentionOp op,
                        ScalarFunction function) {
  Value score = function.getScore(), scale = b.f32(op.getSoftmaxScale());
  for (auto [terms, token] :
       {std::pair(take(op.getQueryTermMutable()), function.getQuery()),
        {take(op.getKeyTermMutable()), function.getKey()}}) {
    if (!terms)
      continue;
    auto indices = llvm::map_to_vector(
        std::array{function.getBatch(), function.getHead(), token},
        [&](Value index) -> Value {
          return arith::IndexCastOp::create(b, b.getIndexType(), index);
        });
    Value term = tensor::ExtractOp::create(b, terms, indices);
    score =
        arith::AddFOp::create(b, score, arith::MulFOp::create(b, term, scale));
  }
  return score;
}

AttentionOp fa4::buildTerms(AttentionOp op) {
  return op.getQueryTerm() || op.getKeyTerm() ? prepend(op, applyTerms) : op;
}

template <typename Op>
Op fa4::narrowMask(Op op, MaskBuilder build) {
  if (!op.getMaskMod())
    op = addFunction(op, /*isScore=*/false);
  ScalarFunction function = op.getMaskMod();
  Operation *yield = &function.getBody().back();
  ScalarBuilder b(op.getLoc(), yield);
  Value old = function.getResult();
  yield->setOperand(0, b.bitAnd(build(b, function), old));
  if (Operation *keepsAll = old.getDefiningOp();
      keepsAll && keepsAll->use_empty() && op->isAncestor(keepsAll))
    keepsAll->erase();
  return op;
}

template AttentionOp fa4::narrowMask(AttentionOp, MaskBuilder);
template AttentionBackwardOp fa4::narrowMask(AttentionBackwardOp, MaskBuilder);

template <typename Op>
static Op buildMaskTensor(Op op) {
  Value mask = take(op.getMaskMutable());
  if (!mask)
    return op;
  return narrowMask(op, [&](ScalarBuilder &b, ScalarFunction function) {
    Value keep = readBroadcast(b, mask, function);
    if (keep.getType().isInteger(1))
      return keep;
    return b.differ(keep, Value(arith::ConstantIntOp::create(b, 0, 8)));
  });
}

Value fa4::findPosition(ScalarBuilder &b, ScalarFunction function,
                        bool isTopLeft, Value shift) {
  Value offset = shift;
  if (!isTopLeft) {
    Value own = QueryOffsetOp::create(b, b.getI32Type(), function.getBatch());
    offset = shift ? b.add(own, shift) : own;
  }
  if (shift)
    offset = boundOffset(b, offset);
  return offset ? b.add(function.getQuery(), offset) : function.getQuery();
}

Value fa4::boundOffset(ScalarBuilder &b, Value offset) {
  return b.min(b.max(offset, -kMaxTokens), kMaxTokens);
}

AttentionOp fa4::buildWindow(AttentionOp op, Value shift) {
  bool isTopLeft = op.getAlign() == Align::TopLeft;
  SmallVector<int64_t, 2> sizes(op.getWindow().value_or(ArrayRef<int64_t>()));
  sizes.resize(2, -1);
  if (op.getCausal())
    sizes[1] = 0;
  op.removeAlignAttr();
  op.removeWindowAttr();
  op.removeCausalAttr();

  for (bool isLeft : {true, false}) {
    auto measure = [&](ScalarBuilder &b, Value position, Value key) {
      return isLeft ? b.sub(position, key) : b.sub(key, position);
    };
    if (int64_t size = sizes[isLeft ? 0 : 1]; size >= 0 && size < INT32_MAX)
      op = narrowMask(op, [&](ScalarBuilder &b, ScalarFunction function) {
        Value position = findPosition(b, function, isTopLeft, shift),
              key = function.getKey();
        if (size == 0)
          return isLeft ? b.atMost(position, key) : b.atMost(key, position);
        return b.atMost(measure(b, position, key), size);
      });
    if (Value size = take(isLeft ? op.getWindowLeftMutable()
                                 : op.getWindowRightMutable()))
      op = narrowMask(op, [&](ScalarBuilder &b, ScalarFunction function) {
        Value position = findPosition(b, function, isTopLeft, shift);
        Value distance = measure(b, position, function.getKey());
        return b.atMost(distance, readBroadcast(b, size, function));
      });
  }
  return op;
}

AttentionOp fa4::buildRegions(AttentionOp op) {
  return buildWindow(buildMaskTensor(buildScore(op)));
}

ClassifyOp fa4::buildRegions(ClassifyOp op) { return buildMaskTensor(op); }

namespace {

struct BuildRegions : fa4::impl::BuildRegionsPassBase<BuildRegions> {
  void runOnOperation() override {
    getOperation()->walk([](AttentionOp op) { buildRegions(op); });
    getOperation()->walk([](ClassifyOp op) { buildRegions(op); });
  }
};

} // namespace
