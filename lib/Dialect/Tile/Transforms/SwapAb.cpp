#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "SumOutside.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_SWAPABPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

/// The op that will add the product to the accumulator.
static ScaleRowsOp getUpdate(DotOp dot) {
  if (ScaleRowsOp update = findUpdate(dot))
    return update;
  ScalarBuilder b(dot.getLoc(), dot);
  Value ones = BroadcastOp::create(
      b, dot.getType().clone(dot.getType().getDimSize(0)), b.f32(1));
  return ScaleRowsOp::create(b, b.getStringAttr(dot.getAnchor() + "_sum"),
                             dot.getAcc(), ones);
}

static LogicalResult swapFactors(DotOp dot) {
  RankedTensorType type = dot.getType();
  if (type.getDimSize(0) % 16 != 0 ||
      (!dot.getTransposed() &&
       dot.getRhs().getType().getElementTypeBitWidth() != 16))
    return dot.emitOpError() << dot.getAnchorAttr()
                             << " cannot be swapped: that needs a multiple of "
                                "16 rows, and 16-bit "
                                "floats unless the right factor is transposed";
  if (dot.getAcc())
    sumOutside(dot, getUpdate(dot));

  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  SmallVector<Value> scales(llvm::reverse(dot.getScales()));
  Value product = DotOp::create(
      b, type.clone({type.getDimSize(1), type.getDimSize(0)}), dot.getAnchor(),
      dot.getRhs(), dot.getLhs(), /*transposed=*/!dot.getLhsTransposed(),
      /*acc=*/Value(), scales, /*lhs_transposed=*/!dot.getTransposed(),
      dot.getRhsColumnsAttr(), dot.getLhsColumnsAttr());
  dot.replaceAllUsesWith(
      TransposeOp::create(b, type, (dot.getAnchor() + "_transposed").str(),
                          product)
          .getResult());
  dot.erase();
  return success();
}

namespace {
struct SwapAb : impl::SwapAbPassBase<SwapAb> {
  void runOnOperation() override {
    ArrayAttr names = takeFromSchedule(getOperation(), &Schedule::swapAb);
    if (!names)
      return;
    SmallVector<DotOp> dots;
    getOperation().walk([&](DotOp dot) { dots.push_back(dot); });
    for (Attribute name : names) {
      auto *dot = llvm::find_if(
          dots, [&](DotOp dot) { return dot && dot.getAnchorAttr() == name; });
      if (dot == dots.end()) {
        getOperation().emitError("expected 'swap_ab' to list each dot at most "
                                 "once, and nothing else, got ")
            << name;
        return signalPassFailure();
      }
      if (failed(swapFactors(std::exchange(*dot, nullptr))))
        return signalPassFailure();
    }
  }
};
} // namespace
} // namespace mlir::fa4::tile
