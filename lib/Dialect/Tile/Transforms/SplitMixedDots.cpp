#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_SPLITMIXEDDOTSPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

static LogicalResult splitFactor(DotOp dot) {
  bool isLhs = getElementTypeOrSelf(dot.getLhs()).isF16();
  OpOperand &factor = isLhs ? dot.getLhsMutable() : dot.getRhsMutable();
  auto producer = factor.get().getDefiningOp<AnchorOpInterface>();
  if (!isa_and_nonnull<LoadOp, GatherOp, ConvertOp>(producer.getOperation()) ||
      !producer.getAnchorAttr() || !producer->hasOneUse() ||
      (isLhs ? dot.getLhsTransposed() : !dot.getTransposed()))
    return dot.emitOpError("can split only an f16 factor that is loaded or "
                           "converted for it alone, and contracted by columns");

  ImplicitLocOpBuilder b(producer.getLoc(), producer->getNextNode());
  RankedTensorType type = getTileType(factor.get());
  type =
      type.clone({type.getDimSize(0), 2 * type.getDimSize(1)}, b.getBF16Type());
  StringRef name = producer.getAnchorAttr();
  if (isa<LoadOp, GatherOp>(producer)) {
    factor.set(SplitOp::create(b, type, (name + "_wide").str(), factor.get()));
    producer.setAnchorAttr(b.getStringAttr(name + "_codes"));
  } else {
    factor.set(SplitOp::create(b, type, name, producer->getOperand(0)));
    producer.erase();
  }
  return success();
}

namespace {
struct SplitMixedDots : impl::SplitMixedDotsPassBase<SplitMixedDots> {
  void runOnOperation() override {
    // One warp splits each word just before it multiplies.
    if (Schedule(getOperation().getScheduleAttr()).isPerWarp())
      return;
    getOperation().walk([&](DotOp dot) {
      if (getElementTypeOrSelf(dot.getLhs()) !=
              getElementTypeOrSelf(dot.getRhs()) &&
          failed(splitFactor(dot)))
        signalPassFailure();
    });
  }
};
} // namespace
} // namespace mlir::fa4::tile
