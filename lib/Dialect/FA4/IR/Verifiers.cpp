#include "Verifiers.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::fa4;

NamedTensor NamedTensor::perHead(StringRef name, Value value, StringRef heads) {
  NamedTensor tensor{name, value, {"batch", heads, "dim"}};
  if (value && tensor.getShape().size() == 2)
    tensor.axes.erase(tensor.axes.begin());
  return tensor;
}

NamedTensor NamedTensor::packedIf(bool isPacked) const {
  NamedTensor tensor = *this;
  if (isPacked)
    llvm::erase(tensor.axes, "batch");
  return tensor;
}

static LogicalResult verifyRank(Operation *op, const NamedTensor &tensor) {
  if (tensor.getShape().size() == tensor.axes.size())
    return success();
  return op->emitOpError() << "expected " << tensor.name << " to be ["
                           << llvm::join(tensor.axes, ", ")
                           << "], but got rank " << tensor.getShape().size();
}

/// Checks what one axis may hold, whatever the other tensors are.
static LogicalResult verifyAxis(Operation *op, const NamedTensor &tensor,
                                StringRef axis, int64_t size) {
  bool isHeads = axis.ends_with("heads"), isDim = axis.starts_with("dim");
  if (!isHeads && !isDim)
    return success();
  auto expected = [&] {
    return op->emitOpError()
           << "expected " << axis << " of " << tensor.name << " to be ";
  };
  if (ShapedType::isDynamic(size))
    return expected() << "static, but got ?";
  if (size == 0)
    return expected() << "positive, but got 0";
  int64_t limit = axis == "dim_v" ? kMaxValueDim : kMaxHeadDim;
  if (isDim && (size % kHeadDimMultiple != 0 || size > limit))
    return expected() << "a multiple of " << kHeadDimMultiple << " up to "
                      << limit << ", but got " << size;
  return success();
}

LogicalResult fa4::verifyAgreement(Operation *op,
                                   ArrayRef<NamedTensor> tensors) {
  // The first static size of each axis, and the tensor that has it.
  llvm::StringMap<std::pair<int64_t, StringRef>> known;
  for (const NamedTensor &tensor : tensors) {
    if (!tensor.value)
      continue;
    if (failed(verifyRank(op, tensor)))
      return failure();
    for (auto [axis, size] : llvm::zip_equal(tensor.axes, tensor.getShape())) {
      if (ShapedType::isDynamic(size))
        continue;
      StringRef base = axis;
      int64_t extra = base.consume_back(" + 1") ? 1 : 0;
      auto expect = [&, axis = axis] {
        return op->emitOpError()
               << "expected " << axis << " of " << tensor.name << " to be ";
      };
      if (size < extra)
        return expect() << "positive, but got 0";
      auto [expected, owner] =
          known.try_emplace(base, size - extra, tensor.name).first->second;
      if (size != expected + extra)
        return expect() << expected + extra << " as in " << owner
                        << ", but got " << size;
    }
  }
  return success();
}

LogicalResult fa4::verifyShapes(Operation *op, ArrayRef<NamedTensor> tensors) {
  for (const NamedTensor &tensor : tensors) {
    if (!tensor.value)
      continue;
    if (failed(verifyRank(op, tensor)))
      return failure();
    for (auto [axis, size] : llvm::zip_equal(tensor.axes, tensor.getShape()))
      if (failed(verifyAxis(op, tensor, axis, size)))
        return failure();
  }
  return verifyAgreement(op, tensors);
}
