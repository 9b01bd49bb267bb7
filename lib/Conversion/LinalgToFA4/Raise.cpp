// Finds the products that may be attention, and replaces those that are.

#include "fa4/Conversion/LinalgToFA4/Passes.h"

#include "Build.h"
#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_RAISEPASS
#include "fa4/Conversion/LinalgToFA4/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

template <typename Op>
static bool computes(Operation *op) {
  auto linalgOp = dyn_cast_if_present<linalg::LinalgOp>(op);
  return linalgOp && !linalgOp.getBlock()->getOps<Op>().empty();
}

static bool reduces(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  return linalgOp && linalgOp.getNumReductionLoops() > 0;
}

static bool isProduct(Operation *op) {
  return reduces(op) && computes<arith::MulFOp>(op) &&
         op->getNumResults() == 1 && op->getNumOperands() > 2;
}

/// `op` and the ops on tensors that it comes from, after the previous products.
static SetVector<Operation *> getProducers(Operation *op) {
  SetVector<Operation *> producers;
  producers.insert(op);
  for (size_t next = 0; next < producers.size(); ++next)
    producers[next]->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (Operation *producer = operand.getDefiningOp();
            producer && isa<TensorType>(operand.getType()) &&
            !isProduct(producer) && !isa<AttentionOp>(producer))
          producers.insert(producer);
    });
  return producers;
}

/// Whether a product is worth a remark if it turns out not to be attention.
static bool followsSoftmax(Operation *product) {
  auto isTotal = [](Operation *op) {
    return reduces(op) && !isProduct(op) &&
           llvm::any_of(getProducers(op), computes<math::ExpOp>);
  };
  return llvm::any_of(getProducers(product), [&](Operation *op) {
    return isa<linalg::SoftmaxOp>(op) || isTotal(op) ||
           (computes<math::ExpOp>(op) && llvm::any_of(op->getUsers(), isTotal));
  });
}

static bool onlyMovesOrRounds(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp)
    return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
               tensor::ReshapeOp>(op);
  Block *body = linalgOp.getBlock();
  Value result =
      body->back().getOperands().empty() ? nullptr : body->back().getOperand(0);
  if (auto round = result ? result.getDefiningOp<arith::TruncFOp>() : nullptr;
      round && isa<BFloat16Type, Float16Type>(round.getType()))
    result = round.getIn();
  return linalgOp.getNumDpsInputs() == 1 && op->getNumResults() == 1 &&
         !reduces(op) && result == body->getArgument(0) &&
         llvm::all_of(linalgOp.getIndexingMapsArray(),
                      [](AffineMap map) { return map.isPermutation(); });
}

static bool divides(Operation *op) {
  return computes<arith::DivFOp>(op) && !reduces(op) &&
         op->getNumResults() == 1;
}

/// The product's result, and each later form of it that is its only use.
static SmallVector<Value> getOutputs(Operation *product) {
  SmallVector<Value> outputs = {product->getResult(0)};
  while (true) {
    auto uses = llvm::filter_to_vector(
        llvm::make_pointer_range(outputs.back().getUses()),
        [](OpOperand *use) { return !isa<tensor::DimOp>(use->getOwner()); });
    if (uses.size() != 1 || uses[0]->getOperandNumber() != 0 ||
        uses[0]->getOwner()->getBlock() != product->getBlock() ||
        !(onlyMovesOrRounds(uses[0]->getOwner()) ||
          divides(uses[0]->getOwner())) ||
        !isa<RankedTensorType>(uses[0]->getOwner()->getResult(0).getType()))
      return outputs;
    outputs.push_back(uses[0]->getOwner()->getResult(0));
  }
}

static bool readsAny(const Formula &x, const SetVector<Operation *> &ops) {
  const auto *captured = x.get<Captured>();
  Value read = captured         ? captured->tensor
               : x.get<Value>() ? *x.get<Value>()
                                : Value();
  return !x.is<tensor::DimOp>() &&
         ((read && ops.contains(read.getDefiningOp())) ||
          llvm::any_of(x.operands,
                       [&](const Formula &y) { return readsAny(y, ops); }));
}

/// Whether the scores would have to be stored in any case.
static bool areScoresNeeded(const Attention &found) {
  SetVector<Operation *> derived;
  derived.insert(found.product);
  for (size_t next = 0; next < derived.size(); ++next) {
    if (!wouldOpBeTriviallyDead(derived[next]))
      return true;
    for (Operation *user : derived[next]->getUsers())
      if (user != found.output.tensor.getDefiningOp() &&
          !isa<tensor::DimOp>(user))
        derived.insert(user);
  }
  return readsAny(found.scores.score, derived) ||
         llvm::any_of(found.scores.conditions, [&](const Condition &x) {
           return readsAny(x.flag, derived);
         });
}

static bool isReshapedAtRunTime(Value x) {
  auto reshape = x.getDefiningOp<tensor::ReshapeOp>();
  return reshape &&
         !cast<ShapedType>(reshape.getSource().getType()).hasStaticShape();
}

/// Gives the op whose result was replaced, or null.
static Operation *raiseProduct(Operation *product) {
  std::string reason;
  // A later form may be reshaped in a way that cannot be followed.
  SmallVector<Value> outputs = getOutputs(product);
  for (Value output : llvm::reverse(outputs)) {
    Reader reader;
    llvm::Expected<Attention> found = matchAttention(reader, output);
    if (!found) {
      reason = llvm::toString(found.takeError());
    } else if (areScoresNeeded(*found)) {
      reason = "the scores or their softmax are also used elsewhere";
    } else {
      ImplicitLocOpBuilder b(product->getLoc(), output.getDefiningOp());
      output.replaceAllUsesWith(buildAttention(b, *found));
      return output.getDefiningOp();
    }
  }
  if (llvm::any_of(product->getOperands(), isReshapedAtRunTime))
    reason = "a 'tensor.reshape' hides which dynamic axis is which; use static "
             "shapes, or "
             "'tensor.collapse_shape' and 'tensor.expand_shape'";
  emitRemark(product->getLoc(), "not raised to 'fa4.attention': ") << reason;
  return nullptr;
}

namespace {
/// Erases ops and all that only they needed, and leaves other dead code alone.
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
    if (!op->use_empty() && failed(reifyResultShapes(rewriter, op, shapes)))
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

struct Raise : fa4::impl::RaisePassBase<Raise> {
  void runOnOperation() override {
    SmallVector<Operation *> products, replaced;
    getOperation()->walk([&](linalg::LinalgOp op) {
      if (isProduct(op) && op.hasPureTensorSemantics() && !op->use_empty() &&
          !llvm::is_contained(op.getStaticLoopRanges(), 0))
        products.push_back(op);
    });
    for (Operation *product : products)
      if (Operation *op =
              followsSoftmax(product) ? raiseProduct(product) : nullptr)
        replaced.push_back(op);
    Sweeper().run(replaced);
  }
};
} // namespace
