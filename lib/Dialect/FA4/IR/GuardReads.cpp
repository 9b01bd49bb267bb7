// A region reads zero out of range, but upstream takes such a read for
// undefined and folds it to a splat's value. So reads that it may fold get a
// guard first.

#include "fa4/Dialect/FA4/IR/FA4.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::fa4;

/// Whether no folding can reveal what `tensor` holds. Inlining can, but the
/// canonicalizer then sees the op before its regions again.
static bool isOpaque(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!op)
    return cast<BlockArgument>(tensor)
        .getOwner()
        ->getParentOp()
        ->hasTrait<OpTrait::IsIsolatedFromAbove>();
  if (isa<tensor::CastOp, tensor::ExtractSliceOp, tensor::ExpandShapeOp,
          tensor::CollapseShapeOp>(op))
    return isOpaque(op->getOperand(0));
  return isa_and_nonnull<FA4Dialect>(op->getDialect());
}

static void guard(PatternRewriter &rewriter, tensor::ExtractOp read) {
  rewriter.modifyOpInPlace(
      read, [&] { read->setAttr(kInBoundsAttrName, rewriter.getUnitAttr()); });
  rewriter.setInsertionPointAfter(read);
  Location loc = read.getLoc();
  Value isInside =
      arith::ConstantOp::create(rewriter, loc, rewriter.getBoolAttr(true));
  for (auto [axis, index] : llvm::enumerate(read.getIndices())) {
    Value size =
        rewriter.createOrFold<tensor::DimOp>(loc, read.getTensor(), axis);
    Value isBelow = arith::CmpIOp::create(
        rewriter, loc, arith::CmpIPredicate::ult, index, size);
    isInside = arith::AndIOp::create(rewriter, loc, isInside, isBelow);
  }
  Value zero = arith::ConstantOp::create(rewriter, loc,
                                         rewriter.getZeroAttr(read.getType()));
  auto guarded = arith::SelectOp::create(rewriter, loc, isInside, read, zero);
  rewriter.replaceAllUsesExcept(read, guarded, guarded);
}

namespace {
struct GuardReads : OpTraitRewritePattern<ScalarFunctions> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    SmallVector<tensor::ExtractOp> reads;
    op->walk([&](tensor::ExtractOp read) {
      if (!read.getIndices().empty() && !read->hasAttr(kInBoundsAttrName) &&
          !isOpaque(read.getTensor()))
        reads.push_back(read);
    });
    for (tensor::ExtractOp read : reads)
      guard(rewriter, read);
    return success(!reads.empty());
  }
};
} // namespace

void FA4Dialect::getCanonicalizationPatterns(
    RewritePatternSet &patterns) const {
  patterns.add<GuardReads>(getContext());
}
