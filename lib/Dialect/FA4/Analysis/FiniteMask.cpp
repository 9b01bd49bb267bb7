#include "fa4/Dialect/FA4/Analysis/FiniteMask.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;

/// The classifier repeats the terms for each query of a block.
constexpr size_t kMaxOps = 128;

static DenseSet<Value> findUsers(ScalarFunction function, ValueRange sources) {
  DenseSet<Value> users(llvm::from_range, sources);
  for (Operation &op : function.getBody().without_terminator())
    if (llvm::any_of(op.getOperands(),
                     [&](Value x) { return users.contains(x); }))
      users.insert(op.getResult(0));
  return users;
}

static bool hides(Value term) {
  FloatAttr constant;
  return matchPattern(term, m_Constant(&constant)) &&
         constant.getValueAsDouble() <= FiniteMask::kHidden;
}

std::optional<FiniteMask> FiniteMask::find(ScalarFunction function) {
  if (!function || !llvm::hasNItemsOrLess(function.getBody(), kMaxOps))
    return std::nullopt;
  DenseSet<Value> ofScore = findUsers(function, function.getScore());
  DenseSet<Value> ofIndices = findUsers(function, function.getIndices());
  FiniteMask mask{function, {}, /*isAll=*/false};
  Value score = function.getResult();
  while (Operation *op = score.getDefiningOp()) {
    // In f16 a term cannot be low enough, and would overflow.
    if (isa<arith::ExtFOp, arith::TruncFOp>(op) && !score.getType().isF16()) {
      score = op->getOperand(0);
      continue;
    }
    if (!ofIndices.contains(score))
      break;
    if (!isa<arith::AddFOp, arith::SelectOp>(op) || score.getType().isF16())
      return std::nullopt;
    ValueRange sides = ValueRange(op->getOperands()).take_back(2);
    bool isFirst = ofScore.contains(sides[0]);
    Step step{sides[isFirst ? 1 : 0], nullptr, isFirst};
    if (isa<arith::SelectOp>(op))
      step.condition = op->getOperand(0);
    if (ofScore.contains(step.term) ||
        (step.condition &&
         (ofScore.contains(step.condition) || !hides(step.term))))
      return std::nullopt;
    mask.steps.insert(mask.steps.begin(), step);
    score = sides[isFirst ? 0 : 1];
  }
  mask.isAll = score == function.getScore();
  if (mask.steps.empty() || !ofScore.contains(score))
    return std::nullopt;
  return mask;
}
