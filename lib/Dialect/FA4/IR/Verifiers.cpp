#include "Verifiers.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::fa4;

static constexpr int64_t kMaxDim = 256;
static constexpr int64_t kDimMultiple = 8;

NamedTensor NamedTensor::perHead(StringRef name, Value value, StringRef heads) {
  NamedTensor tensor{name, value, {"batch", heads, "dim"}};
  if (value && tensor.getShape().size() == 2)
    tensor.axes.erase(tensor.axes.begin());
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
  if (isDim && (size % kDimMultiple != 0 || size > kMaxDim))
    return expected() << "a multiple of " << kDimMultiple << " up to "
                      << kMaxDim << ", but got " << size;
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
      auto [expected, owner] =
          known.try_emplace(axis, size, tensor.name).first->second;
      if (size != expected)
        return op->emitOpError()
               << "expected " << axis << " of " << tensor.name << " to be "
               << expected << " as in " << owner << ", but got " << size;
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

LogicalResult fa4::verifyKeywords(Operation *op, ArrayAttr keywords,
                                  size_t extras, ArrayRef<StringRef> known) {
  ArrayRef<Attribute> names =
      keywords ? keywords.getValue() : ArrayRef<Attribute>();
  if (names.size() != extras)
    return op->emitOpError("expected a keyword for each of ")
           << extras << " further operands, but got " << names.size();
  for (Attribute name : names) {
    if (!llvm::is_contained(known, cast<StringAttr>(name).getValue()))
      return op->emitOpError("expected the keyword ")
             << llvm::join(known, " or ") << ", but got " << name;
    if (llvm::count(names, name) > 1)
      return op->emitOpError("expected the keyword ") << name << " only once";
  }
  return success();
}
