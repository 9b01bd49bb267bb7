#include "fa4/Dialect/Tile/Transforms/Passes.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_FOLDSLICESPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

static void foldSlices(DotOp dot, OpOperand &factor) {
  while (auto slice = factor.get().getDefiningOp<SliceOp>()) {
    if (slice.getShares() != 1)
      return;
    ArrayRef<int64_t> own = dot.getColumns(factor);
    int64_t columns[] = {static_cast<int64_t>(slice.getColumn()) +
                             (own.empty() ? 0 : own[0]),
                         dot.getFactorType(factor).getDimSize(1)};
    if (&factor == &dot.getLhsMutable())
      dot.setLhsColumns(columns);
    else
      dot.setRhsColumns(columns);
    factor.set(slice.getSource());
    if (slice->use_empty())
      slice.erase();
  }
}

namespace {
struct FoldSlices : impl::FoldSlicesPassBase<FoldSlices> {
  void runOnOperation() override {
    getOperation().walk([](DotOp dot) {
      if (!dot.getScales().empty())
        return;
      foldSlices(dot, dot.getLhsMutable());
      foldSlices(dot, dot.getRhsMutable());
    });
  }
};
} // namespace
} // namespace mlir::fa4::tile
