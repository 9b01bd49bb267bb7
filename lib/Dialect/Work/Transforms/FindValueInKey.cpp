#include "fa4/Dialect/Work/Transforms/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_FINDVALUEINKEYPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

/// The other sizes of such a slice have been required to be the key's.
static bool isStartOfKey(tensor::ExtractSliceOp slice, const Stored &key) {
  Stored source = Stored::behind(slice.getSource());
  return slice.hasZeroOffset() && slice.hasUnitStride() &&
         source.data == key.data && source.scales == key.scales &&
         source.globalScale == key.globalScale &&
         source.isInterleaved == key.isInterleaved;
}

/// Erases a slice that is no longer read, and any dequantization behind it.
static void eraseIfUnused(tensor::ExtractSliceOp slice) {
  if (!slice->use_empty())
    return;
  auto dequantize = slice.getSource().getDefiningOp<DequantizeOp>();
  slice.erase();
  auto isOuterSize = [&](Operation *user) {
    auto dim = dyn_cast<tensor::DimOp>(user);
    return dim && dim.getConstantIndex().value_or(INT64_MAX) <
                      dequantize.getType().getRank() - 1;
  };
  if (!dequantize || !llvm::all_of(dequantize->getUsers(), isOuterSize))
    return;
  dequantize.getResult().replaceAllUsesWith(dequantize.getCodes());
  dequantize.erase();
}

static void findValueInKey(PartialAttentionOp op) {
  Stored key = op.getStoredKey(), value = op.getStoredValue();
  if (op.getValueInKey() || !op.needsWideKernel() || key.hasScalePerToken())
    return;
  auto slice = op.getValue().size() == 1
                   ? value.data.getDefiningOp<tensor::ExtractSliceOp>()
                   : nullptr;
  bool isSame = llvm::equal(op.getValue(), op.getKey()) &&
                key.isInterleaved == value.isInterleaved;
  if (!isSame && !(slice && isStartOfKey(slice, key)))
    return;
  op.setValueInKey(value.getDim());
  op.getValueMutable().assign(llvm::to_vector(op.getKey()));
  if (key.isInterleaved)
    op.setInterleaved(ArrayRef{op.getStoredQuery().isInterleaved, true, true});
  if (slice)
    eraseIfUnused(slice);
}

namespace {
struct FindValueInKey : impl::FindValueInKeyPassBase<FindValueInKey> {
  void runOnOperation() override { getOperation().walk(findValueInKey); }
};
} // namespace
} // namespace mlir::fa4::work
