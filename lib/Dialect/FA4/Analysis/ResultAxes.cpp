// The shapes of the public ops' results, in terms of their operands'.

#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;

static int64_t getRank(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}

/// `[..., tokens, heads, dim]` as `[..., heads, tokens]`.
static TensorAxis perToken(Value tokens, int64_t axis) {
  int64_t batchAxes = getRank(tokens) - 3;
  return {tokens, axis < batchAxes ? axis : 2 * batchAxes + 1 - axis};
}

/// `[batch, tokens, heads, dim]` without the tokens.
static TensorAxis perHead(Value tokens, int64_t axis) {
  return {tokens, axis == 0 ? 0 : axis + 1};
}

static TensorAxis findAxis(AttentionOp op, unsigned result, int64_t axis) {
  return result == 0 ? TensorAxis{op.getQuery(), axis}
                     : perToken(op.getQuery(), axis);
}

static TensorAxis findAxis(AttentionBackwardOp op, unsigned result,
                           int64_t axis) {
  return {op.getPrimals()[result], axis};
}

static TensorAxis findAxis(MergeOp op, unsigned result, int64_t axis) {
  return {(result == 0 ? op.getOuts() : op.getLses()).front(),
          axis + op.isStacked()};
}

static TensorAxis findAxis(QuantizeOp op, unsigned result, int64_t axis) {
  return op->getResult(result) == op.getGlobalScale()
             ? TensorAxis{op.getSource(), getScaledAxes(op.getGlobalScale(),
                                                        op.getSource())[axis]}
             : TensorAxis{op.getSource(), axis};
}

static TensorAxis findAxis(DequantizeOp op, unsigned, int64_t axis) {
  return {op.getCodes(), axis};
}

static TensorAxis findAxis(AppendOp op, unsigned, int64_t axis) {
  return {op.getCache(), axis};
}

static TensorAxis findAxis(MeanOp op, unsigned, int64_t axis) {
  return perHead(op.getSource(), axis);
}

static TensorAxis findAxis(ProjectOp op, unsigned, int64_t axis) {
  return perToken(op.getSource(), axis);
}

static TensorAxis findAxis(ShiftOp op, unsigned, int64_t axis) {
  return {op.getSource(), axis};
}

static TensorAxis findAxis(FakeQuantizeOp op, unsigned, int64_t axis) {
  return {op.getSource(), axis};
}

static TensorAxis findAxis(RotateOp op, unsigned, int64_t axis) {
  return {op.getSource(), axis};
}

static TensorAxis findAxis(AddOp op, unsigned, int64_t axis) {
  return {op.getLhs(), axis};
}

TensorAxis fa4::findSourceAxis(OpResult result, int64_t axis) {
  return TypeSwitch<Operation *, TensorAxis>(result.getOwner())
      .Case<AttentionOp, AttentionBackwardOp, MergeOp, QuantizeOp, DequantizeOp,
            AppendOp, MeanOp, ProjectOp, ShiftOp, FakeQuantizeOp, AddOp,
            RotateOp>(
          [&](auto op) { return findAxis(op, result.getResultNumber(), axis); })
      .Default(TensorAxis{nullptr, 0});
}
