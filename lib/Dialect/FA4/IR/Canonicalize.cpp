// Canonical forms of attention.

#include "fa4/Dialect/FA4/IR/FA4.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;

static bool changesNothing(ScalarFunction function) {
  return function.isScore() ? function.getResult() == function.getScore()
                            : matchPattern(function.getResult(), m_One());
}

/// Drops an LSE that is not used, and regions that change nothing.
static LogicalResult dropUnneeded(AttentionOp op, PatternRewriter &rewriter) {
  bool hasLse = op.getLse() && !op.getLse().use_empty();
  SmallVector<Region *> kept;
  for (Region &region : op.getFunctions())
    // A tile map needs the mask that it was made from.
    if (op.getTileMap() || !changesNothing(ScalarFunction(&region.front())))
      kept.push_back(&region);
  TypeRange types = TypeRange(op->getResultTypes()).take_front(hasLse ? 2 : 1);
  if (types.size() == op->getNumResults() && kept.size() == op->getNumRegions())
    return failure();

  auto smaller =
      AttentionOp::create(rewriter, op.getLoc(), types, op->getOperands(),
                          op->getAttrs(), kept.size());
  for (auto [from, to] : llvm::zip(kept, smaller.getFunctions()))
    rewriter.inlineRegionBefore(*from, to, to.end());
  for (auto [from, to] : llvm::zip(op->getResults(), smaller->getResults()))
    rewriter.replaceAllUsesWith(from, to);
  rewriter.eraseOp(op);
  return success();
}

/// Whether the op would verify with `type` for `operand`. It may be in a branch
/// that only other shapes take.
static bool agrees(AttentionOp op, OpOperand &operand, Type type) {
  SmallVector<Type> types(op->getOperandTypes());
  types[operand.getOperandNumber()] = type;
  SmallVector<int64_t> batches, queries, keys;
  for (auto [index, own] : llvm::enumerate(types)) {
    ArrayRef<int64_t> shape = cast<ShapedType>(own).getShape();
    batches.push_back(shape[AttentionOp::kBatchAxis]);
    (index == 0 ? queries : keys).push_back(shape[AttentionOp::kTokenAxis]);
  }
  for (Value result : op->getResults()) {
    ArrayRef<int64_t> shape = cast<ShapedType>(result.getType()).getShape();
    batches.push_back(shape.front());
    queries.push_back(result == op.getLse() ? shape.back()
                                            : shape[AttentionOp::kTokenAxis]);
  }
  return succeeded(verifyCompatibleDims(batches)) &&
         succeeded(verifyCompatibleDims(queries)) &&
         succeeded(verifyCompatibleDims(keys));
}

/// Takes the operands from before casts that forget extents.
static LogicalResult foldCasts(AttentionOp op, PatternRewriter &rewriter) {
  // These have other axes, and in a bias a static 1 would start to broadcast.
  if (op->getNumOperands() > AttentionOp::kOperandNames.positional)
    return failure();
  bool changed = false;
  for (OpOperand &operand : op->getOpOperands()) {
    auto cast = operand.get().getDefiningOp<tensor::CastOp>();
    // Fusing would change what a dequantized operand means.
    if (!tensor::canFoldIntoConsumerOp(cast) ||
        cast.getSource().getDefiningOp<DequantizeOp>() ||
        !agrees(op, operand, cast.getSource().getType()))
      continue;
    rewriter.modifyOpInPlace(op, [&] { operand.set(cast.getSource()); });
    changed = true;
  }
  return success(changed);
}

/// A window that ends at the query is a causal mask.
static LogicalResult simplifyWindow(AttentionOp op, PatternRewriter &rewriter) {
  std::optional<ArrayRef<int64_t>> window = op.getWindow();
  if (!window || window->front() != -1 ||
      (window->back() > 0 && !op.getCausal()))
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.setCausal(op.getCausal() || window->back() == 0);
    op.removeWindowAttr();
  });
  return success();
}

void AttentionOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                              MLIRContext *) {
  patterns.add(dropUnneeded);
  patterns.add(foldCasts);
  patterns.add(simplifyWindow);
}
