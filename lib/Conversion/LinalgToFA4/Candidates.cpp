#include "Candidates.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

template <typename... Ops>
static bool computes(Operation *op) {
  auto linalgOp = dyn_cast_if_present<linalg::LinalgOp>(op);
  return linalgOp && llvm::any_of(*linalgOp.getBlock(),
                                  [](Operation &x) { return isa<Ops...>(x); });
}

static bool exponentiates(Operation *op) {
  auto findConstantBase = [](math::PowFOp power) {
    return matchPattern(power.getLhs(), m_Constant()) ? WalkResult::interrupt()
                                                      : WalkResult::advance();
  };
  return computes<math::ExpOp, math::Exp2Op>(op) ||
         (isa<linalg::LinalgOp>(op) &&
          op->walk(findConstantBase).wasInterrupted());
}

static bool reduces(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  return linalgOp && linalgOp.getNumReductionLoops() > 0;
}

bool raising::isProduct(Operation *op) {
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

bool raising::followsSoftmax(Operation *product) {
  auto isTotal = [](Operation *op) {
    return reduces(op) && !isProduct(op) &&
           llvm::any_of(getProducers(op), exponentiates);
  };
  return llvm::any_of(getProducers(product), [&](Operation *op) {
    return isa<linalg::SoftmaxOp>(op) || isTotal(op) ||
           (exponentiates(op) && llvm::any_of(op->getUsers(), isTotal));
  });
}

bool raising::isSoftmaxOnBuffers(Operation *op) {
  auto isWrittenBy = [](Value buffer, function_ref<bool(Operation *)> test) {
    return isa<MemRefType>(buffer.getType()) &&
           llvm::any_of(buffer.getUsers(), [&](Operation *user) {
             return user->getOperands().back() == buffer && test(user);
           });
  };
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return softmax.hasPureBufferSemantics();
  return reduces(op) && op->getNumOperands() == 2 &&
         computes<arith::AddFOp>(op) &&
         isWrittenBy(op->getOperand(0), exponentiates);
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

bool raising::divides(Operation *op) {
  return computes<arith::DivFOp>(op) && !reduces(op) &&
         op->getNumResults() == 1;
}

SmallVector<Value> raising::getOutputs(Operation *product) {
  SmallVector<Value> outputs = {product->getResult(0)};
  while (true) {
    auto uses = llvm::filter_to_vector(
        llvm::make_pointer_range(outputs.back().getUses()),
        [](OpOperand *use) { return !isa<tensor::DimOp>(use->getOwner()); });
    if (uses.size() != 1 ||
        uses[0]->getOwner()->getBlock() != product->getBlock() ||
        !((uses[0]->getOperandNumber() == 0 &&
           onlyMovesOrRounds(uses[0]->getOwner())) ||
          divides(uses[0]->getOwner())) ||
        !isa<RankedTensorType>(uses[0]->getOwner()->getResult(0).getType()))
      return outputs;
    outputs.push_back(uses[0]->getOwner()->getResult(0));
  }
}

/// Whether `op` takes in a product that has not gone through a softmax.
static bool meetsProduct(Operation *op) {
  SetVector<Operation *> producers;
  producers.insert(op);
  for (size_t next = 0; next < producers.size(); ++next) {
    if (isProduct(producers[next]))
      return true;
    if (exponentiates(producers[next]) ||
        isa<linalg::SoftmaxOp>(producers[next]))
      continue;
    for (Value operand : producers[next]->getOperands())
      if (operand.getDefiningOp() && isa<TensorType>(operand.getType()))
        producers.insert(operand.getDefiningOp());
  }
  return false;
}

std::string raising::explainWeights(Reader &reader, ArrayRef<Element> factors) {
  for (const Element &factor : factors) {
    Element weight = reader.skipCasts(factor);
    Operation *op = weight.tensor ? weight.tensor.getDefiningOp() : nullptr;
    if (!op || !followsSoftmax(op))
      continue;
    if (meetsProduct(op))
      return "the softmax is combined with another product first, as in a "
             "gradient; only forward attention is raised, so write "
             "'fa4.attention_backward'";
    if (!weight.scalar || weight.is<tensor::ExtractOp>())
      return llvm::formatv(
          "the '{0}' between the softmax and the product cannot be followed",
          weight.scalar ? weight.getOp()->getName() : op->getName());
  }
  return "the softmax is changed before the product, as by dropout, or is not "
         "the usual exp(s - max) / sum";
}
