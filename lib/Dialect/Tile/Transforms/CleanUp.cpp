#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::fa4;

/// Leaves one way to write a uniform tile, which needs no layout of its own.
static LogicalResult splatToBroadcast(arith::ConstantOp op,
                                      PatternRewriter &rewriter) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat || !tile::isTile(op) || !splat.getElementType().isIntOrFloat() ||
      splat.getElementType().getIntOrFloatBitWidth() != 32)
    return failure();
  Value scalar = arith::ConstantOp::create(rewriter, op.getLoc(),
                                           splat.getSplatValue<TypedAttr>());
  rewriter.replaceOpWithNewOp<tile::BroadcastOp>(op, op.getType(), scalar);
  return success();
}

/// A first iteration has nothing to rescale.
static LogicalResult keepZeros(tile::ScaleRowsOp op,
                               PatternRewriter &rewriter) {
  if (!op.getMostlyOnes() || op.getAddend() || !tile::isZeros(op.getSource()))
    return failure();
  rewriter.replaceOp(op, op.getSource());
  return success();
}

void tile::cleanUp(KernelOp kernel) {
  // Of upstream's patterns only these are wanted: others would inline or
  // reshape the loops that later passes look for.
  RewritePatternSet patterns(kernel.getContext());
  scf::IfOp::getCanonicalizationPatterns(patterns, kernel.getContext());
  patterns.add(splatToBroadcast);
  patterns.add(keepZeros);
  (void)applyPatternsGreedily(kernel, std::move(patterns));

  IRRewriter rewriter(kernel.getContext());
  DominanceInfo dominance(kernel);
  eliminateCommonSubExpressions(rewriter, dominance, kernel);

  // Hoisted constants lose their locations, which diagnostics need.
  kernel.walk([&](Operation *op) {
    if (isa<UnknownLoc>(op->getLoc()))
      op->setLoc(kernel.getLoc());
  });
}
