#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "SumOutside.h"
#include "fa4/Dialect/Tile/Transforms/Kinds.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_ADAPTFP8DOTSPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

static void transposeRhs(DotOp dot) {
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  Operation *producer = dot.getRhs().getDefiningOp();
  StringAttr name = producer ? getAnchor(producer) : nullptr;
  RankedTensorType type = dot.getRhs().getType();
  Value turned = TransposeOp::create(
      b, type.clone({type.getDimSize(1), type.getDimSize(0)}),
      ((name ? name : dot.getAnchorAttr()).getValue() + "_turned").str(),
      dot.getRhs());
  dot.getRhsMutable().assign(turned);
  dot.setTransposed(true);
}

/// Gives a schedule a point between a row's maximum and what depends on it.
static void splitMaximum(ReduceOp max) {
  if (max.getKind() != ReduceKind::Max || !max.getAnchorAttr() ||
      max.getType().getRank() != 1)
    return;
  ImplicitLocOpBuilder b(max.getLoc(), max);
  max.getSourceMutable().assign(ReduceOp::create(
      b, withExtent(max.getSource().getType(), 1, kColumnGroup),
      b.getStringAttr("partial_" + *max.getAnchor()), ReduceKind::Max,
      max.getSource()));
}

namespace {

struct AdaptFp8Dots : impl::AdaptFp8DotsPassBase<AdaptFp8Dots> {
  void runOnOperation() override {
    const Chip *chip = getChip(getOperation());
    if (!chip)
      return signalPassFailure();
    getOperation().walk([&](DotOp dot) {
      if (!isa<Float8E4M3FNType>(getElementTypeOrSelf(dot.getLhs())))
        return;
      const Mma &mma = getMma(Schedule(getOperation().getScheduleAttr()),
                              dot.getAnchor(), *chip);
      if (!mma.transposesFp8 && !dot.getTransposed())
        transposeRhs(dot);
      if (ScaleRowsOp update = findUpdate(dot); update && !mma.sumsFp8InF32) {
        sumOutside(dot, update);
        llvm::for_each(dot->getBlock()->getOps<ReduceOp>(), splitMaximum);
      }
    });
  }
};

} // namespace
} // namespace mlir::fa4::tile
