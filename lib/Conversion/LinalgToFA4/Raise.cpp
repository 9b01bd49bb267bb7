// Finds the products that may be attention, and replaces those that are.

#include "fa4/Conversion/LinalgToFA4/Passes.h"

#include "Build.h"
#include "Candidates.h"
#include "Foreign.h"
#include "Sweep.h"
#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_RAISEPASS
#include "fa4/Conversion/LinalgToFA4/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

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
    for (Operation *user : derived[next]->getUsers()) {
      Operation *reader = isa<linalg::LinalgOp>(user->getParentOp())
                              ? user->getParentOp()
                              : user;
      if (reader != found.output.tensor.getDefiningOp() &&
          !isa<tensor::DimOp>(user))
        derived.insert(reader);
    }
  }
  return readsAny(found.scores.score, derived) ||
         llvm::any_of(found.scores.conditions, [&](const Condition &x) {
           return readsAny(x.flag, derived);
         });
}

static void sayWhyNot(Operation *op, const Twine &reason) {
  emitRemark(op->getLoc(), "not raised to 'fa4.attention': ") << reason;
}

/// Gives the op whose result was replaced, or null.
static Operation *raiseProduct(Operation *product) {
  std::string reason;
  bool endsSoftmax = false;
  SymbolicSizes sizes(product->getBlock());
  // A later form may be reshaped in a way that cannot be followed.
  SmallVector<Value> outputs = getOutputs(product);
  for (Value output : llvm::reverse(outputs)) {
    Reader reader(sizes);
    llvm::Expected<Attention> found = matchAttention(reader, output);
    if (found && !areScoresNeeded(*found)) {
      ImplicitLocOpBuilder b(product->getLoc(), output.getDefiningOp());
      assertAssumptions(b, reader);
      output.replaceAllUsesWith(buildAttention(b, *found));
      return output.getDefiningOp();
    }
    std::string own =
        found ? "the scores or their softmax are also used elsewhere"
              : llvm::toString(found.takeError());
    // Before a late division there is no softmax yet, which is not the
    // obstacle.
    if (reason.empty() || found || !endsSoftmax)
      reason = own;
    endsSoftmax |= divides(output.getDefiningOp());
  }
  sayWhyNot(product, reason);
  return nullptr;
}

/// Writes `op` in linalg and raises that, or else leaves it as it was.
static void raiseForeign(Operation *op,
                         SmallVectorImpl<Operation *> &replaced) {
  Operation *previous = op->getPrevNode();
  llvm::Expected<Expansion> expansion = expandForeignAttention(op);
  if (!expansion)
    return sayWhyNot(op, llvm::toString(expansion.takeError()));
  op->getResult(0).replaceAllUsesWith(expansion->result);
  if (Operation *output = raiseProduct(expansion->product)) {
    replaced.push_back(output);
    for (Value operand : op->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        replaced.push_back(producer);
    return op->erase();
  }
  expansion->result.replaceAllUsesWith(op->getResult(0));
  while (op->getPrevNode() != previous)
    op->getPrevNode()->erase();
}

namespace {
struct Raise : fa4::impl::RaisePassBase<Raise> {
  void runOnOperation() override {
    SmallVector<Operation *> candidates, replaced;
    getOperation()->walk([&](Operation *op) {
      auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
      if (linalgOp ? isProduct(op) && linalgOp.hasPureTensorSemantics() &&
                         !op->use_empty() &&
                         !llvm::is_contained(linalgOp.getStaticLoopRanges(), 0)
                   : isForeignAttention(op))
        candidates.push_back(op);
      else if (isSoftmaxOnBuffers(op))
        sayWhyNot(op, "this softmax is on buffers; raise before bufferizing");
    });
    for (Operation *op : candidates) {
      if (!isProduct(op))
        raiseForeign(op, replaced);
      else if (Operation *output =
                   followsSoftmax(op) ? raiseProduct(op) : nullptr)
        replaced.push_back(output);
    }
    sweep(replaced);
  }
};
} // namespace
