#include "Sweep.h"

#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::fa4;

/// Upstream does not know the shapes of casts and of `tensor.reshape`.
static LogicalResult findShapes(OpBuilder &b, Operation *op,
                                ReifiedRankedShapedTypeDims &shapes) {
  if (!isa<tensor::CastOp, tensor::ReshapeOp>(op))
    return reifyResultShapes(b, op, shapes);
  Value result = op->getResult(0), source = op->getOperand(0);
  auto type = dyn_cast<RankedTensorType>(result.getType());
  if (!type)
    return failure();
  SmallVector<OpFoldResult> &shape = shapes.emplace_back();
  for (int64_t axis : llvm::seq(type.getRank())) {
    if (!type.isDynamicDim(axis))
      shape.push_back(b.getIndexAttr(type.getDimSize(axis)));
    else if (isa<tensor::CastOp>(op))
      shape.push_back(
          b.createOrFold<tensor::DimOp>(op->getLoc(), source, axis));
    else if (Value size = findReshapedSize({result, axis}))
      shape.push_back(getValueOrCreateCastToIndexLike(b, op->getLoc(),
                                                      b.getIndexType(), size));
    else
      return failure();
  }
  return success();
}

namespace {
class Sweeper : public RewriterBase::Listener {
public:
  void run(ArrayRef<Operation *> replaced) {
    for (Operation *op : replaced)
      pending.insert(op);
    while (!pending.empty())
      visit(pending.pop_back_val());
  }

private:
  void notifyOperationErased(Operation *op) override {
    pending.remove(op);
    for (Value operand : op->getOperands())
      if (Operation *producer = operand ? operand.getDefiningOp() : nullptr)
        pending.insert(producer);
  }

  void visit(Operation *op) {
    IRRewriter rewriter(op->getContext(), this);
    if (!wouldOpBeTriviallyDead(op) ||
        !llvm::all_of(op->getUsers(), llvm::IsaPred<tensor::DimOp>))
      return;
    // Its shape can be had from its operands'.
    ReifiedRankedShapedTypeDims shapes;
    rewriter.setInsertionPoint(op);
    if (!op->use_empty() && failed(findShapes(rewriter, op, shapes)))
      return;
    for (Operation *user : llvm::to_vector(op->getUsers())) {
      auto dim = cast<tensor::DimOp>(user);
      ArrayRef<OpFoldResult> shape =
          shapes[cast<OpResult>(dim.getSource()).getResultNumber()];
      if (auto axis = static_cast<size_t>(dim.getConstantIndex().value_or(-1));
          axis < shape.size())
        rewriter.replaceOp(dim, getValueOrCreateConstantIndexOp(
                                    rewriter, op->getLoc(), shape[axis]));
    }
    if (op->use_empty())
      rewriter.eraseOp(op);
  }

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    pending.insert(op);
  }

  SetVector<Operation *> pending;
};
} // namespace

void raising::sweep(ArrayRef<Operation *> ops) { Sweeper().run(ops); }
