#include "fa4/Dialect/Work/Transforms/Passes.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_FUSEDEQUANTIZEPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

static void fuseDequantize(PartialAttentionOp op) {
  SmallVector<bool> interleaved(op.getInterleaved().value_or(ArrayRef<bool>()));
  interleaved.resize(3);
  // Each range is asked for anew, since assigning to one moves the others.
  auto fuse = [&](MutableOperandRange operand, bool &isInterleaved) {
    auto dequantize = operand[0].get().getDefiningOp<DequantizeOp>();
    if (!dequantize)
      return;
    operand.assign(dequantize.getOperands());
    isInterleaved = dequantize.isInterleaved();
    if (dequantize->use_empty())
      dequantize.erase();
  };
  fuse(op.getQueryMutable(), interleaved[0]);
  fuse(op.getKeyMutable(), interleaved[1]);
  fuse(op.getValueMutable(), interleaved[2]);
  if (llvm::is_contained(interleaved, true))
    op.setInterleaved(interleaved);
}

namespace {
struct FuseDequantize : impl::FuseDequantizePassBase<FuseDequantize> {
  void runOnOperation() override { getOperation().walk(fuseDequantize); }
};
} // namespace
} // namespace mlir::fa4::work
