// The shapes of the public ops' results, in terms of their operands'.

#include "fa4/Dialect/FA4/Transforms/Interfaces.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {
struct Axis {
  Value tensor;
  int64_t number;
};
} // namespace

static int64_t getRank(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}

/// `[..., tokens, heads, dim]` as `[..., heads, tokens]`.
static Axis perToken(Value tokens, int64_t axis) {
  int64_t batchAxes = getRank(tokens) - 3;
  return {tokens, axis < batchAxes ? axis : 2 * batchAxes + 1 - axis};
}

/// `[batch, tokens, heads, dim]` without the tokens.
static Axis perHead(Value tokens, int64_t axis) {
  return {tokens, axis == 0 ? 0 : axis + 1};
}

// Each gives the operand's axis that a dynamic axis of a result is as long as.

static Axis findAxis(AttentionOp op, unsigned result, int64_t axis) {
  return result == 0 ? Axis{op.getQuery(), axis}
                     : perToken(op.getQuery(), axis);
}

static Axis findAxis(AttentionBackwardOp op, unsigned result, int64_t axis) {
  return {op.getPrimals()[result], axis};
}

static Axis findAxis(MergeOp op, unsigned result, int64_t axis) {
  return {op->getOperand(result), axis + 1};
}

static Axis findAxis(QuantizeOp op, unsigned result, int64_t axis) {
  return op->getResult(result) == op.getGlobalScale()
             ? perHead(op.getSource(), axis)
             : Axis{op.getSource(), axis};
}

static Axis findAxis(DequantizeOp op, unsigned, int64_t axis) {
  return {op.getCodes(), axis};
}

static Axis findAxis(AppendOp op, unsigned, int64_t axis) {
  return {op.getCache(), axis};
}

static Axis findAxis(MeanOp op, unsigned, int64_t axis) {
  return perHead(op.getSource(), axis);
}

static Axis findAxis(ProjectOp op, unsigned, int64_t axis) {
  return perToken(op.getSource(), axis);
}

static Axis findAxis(ShiftOp op, unsigned, int64_t axis) {
  return {op.getSource(), axis};
}

namespace {
template <typename Op>
struct Model : ReifyRankedShapedTypeOpInterface::ExternalModel<Model<Op>, Op> {
  LogicalResult reifyResultShapes(Operation *op, OpBuilder &b,
                                  ReifiedRankedShapedTypeDims &shapes) const {
    for (auto [result, type] : llvm::enumerate(op->getResultTypes())) {
      SmallVector<OpFoldResult> &shape = shapes.emplace_back();
      for (auto [axis, size] :
           llvm::enumerate(cast<ShapedType>(type).getShape())) {
        if (ShapedType::isStatic(size)) {
          shape.push_back(b.getIndexAttr(size));
          continue;
        }
        Axis source =
            findAxis(cast<Op>(op), result, static_cast<int64_t>(axis));
        shape.push_back(b.createOrFold<tensor::DimOp>(
            op->getLoc(), source.tensor, source.number));
      }
    }
    return success();
  }
};
} // namespace

template <typename... Ops>
static void attach(MLIRContext *context) {
  (Ops::template attachInterface<Model<Ops>>(*context), ...);
}

void fa4::registerShapeModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FA4Dialect *) {
    context->loadDialect<tensor::TensorDialect>();
    attach<AttentionOp, AttentionBackwardOp, MergeOp, QuantizeOp, DequantizeOp,
           AppendOp, MeanOp, ProjectOp, ShiftOp>(context);
  });
}
