// Verifies `fa4.attention`.

#include "fa4/Dialect/FA4/IR/FA4.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;

static constexpr int64_t kMaxDim = 256;
static constexpr int64_t kDimMultiple = 8;
static constexpr int64_t kQuantizedDimMultiple = 32;

namespace {

/// An operand or result with the names that the documentation gives it and its
/// axes. Axes of one name have one size.
struct NamedTensor {
  StringRef name;
  Value value;
  SmallVector<StringRef, 4> axes;

  ArrayRef<int64_t> getShape() const {
    return cast<RankedTensorType>(value.getType()).getShape();
  }
};

} // namespace

static LogicalResult verifyRank(AttentionOp op, const NamedTensor &tensor) {
  if (tensor.getShape().size() == tensor.axes.size())
    return success();
  return op.emitOpError() << "expected " << tensor.name << " to be ["
                          << llvm::join(tensor.axes, ", ") << "], but got rank "
                          << tensor.getShape().size();
}

/// Checks what one axis may hold, whatever the other tensors are.
static LogicalResult verifyAxis(AttentionOp op, const NamedTensor &tensor,
                                StringRef axis, int64_t size) {
  bool isHeads = axis.ends_with("heads"), isDim = axis.starts_with("dim");
  if (!isHeads && !isDim)
    return success();

  auto expected = [&] {
    return op.emitOpError()
           << "expected " << axis << " of " << tensor.name << " to be ";
  };
  if (ShapedType::isDynamic(size))
    return expected() << "static, but got ?";
  if (size == 0)
    return expected() << "positive, but got 0";
  if (isDim && (size % kDimMultiple != 0 || size > kMaxDim))
    return expected() << "a multiple of " << kDimMultiple << " up to "
                      << kMaxDim << ", but got " << size;
  if (isDim && tensor.value.getDefiningOp<DequantizeOp>() &&
      size % kQuantizedDimMultiple != 0)
    return expected() << "a multiple of " << kQuantizedDimMultiple
                      << " when quantized, but got " << size;
  return success();
}

static LogicalResult verifyShapes(AttentionOp op,
                                  ArrayRef<NamedTensor> tensors) {
  // The first static size of each axis, and the tensor that has it.
  llvm::StringMap<std::pair<int64_t, StringRef>> known;
  for (const NamedTensor &tensor : tensors) {
    if (failed(verifyRank(op, tensor)))
      return failure();
    for (auto [axis, size] : llvm::zip_equal(tensor.axes, tensor.getShape())) {
      if (failed(verifyAxis(op, tensor, axis, size)))
        return failure();
      if (ShapedType::isDynamic(size))
        continue;
      auto [expected, owner] =
          known.try_emplace(axis, size, tensor.name).first->second;
      if (size != expected)
        return op.emitOpError()
               << "expected " << axis << " of " << tensor.name << " to be "
               << expected << " as in " << owner << ", but got " << size;
    }
  }
  return success();
}

LogicalResult AttentionOp::verify() {
  SmallVector<NamedTensor, 5> tensors = {
      {"query", getQuery(), {"batch", "queries", "heads", "dim"}},
      {"key", getKey(), {"batch", "keys", "kv_heads", "dim"}},
      {"value", getValue(), {"batch", "keys", "kv_heads", "dim_v"}},
      {"output", getOutput(), {"batch", "queries", "heads", "dim_v"}}};
  if (getLse())
    tensors.push_back({"lse", getLse(), {"batch", "heads", "queries"}});
  if (failed(verifyShapes(*this, tensors)))
    return failure();

  if (getHeads() % getKvHeads() != 0)
    return emitOpError() << "expected heads to be a multiple of kv_heads ("
                         << getKvHeads() << "), but got " << getHeads();

  Type queryType = getQuery().getType().getElementType();
  for (auto [name, operand] :
       {std::pair("key", getKey()), std::pair("value", getValue())}) {
    Type type = operand.getType().getElementType();
    if (type != queryType)
      return emitOpError() << "expected " << name << " to hold " << queryType
                           << " as query does, but got " << type;
  }

  if (!std::isfinite(getSoftmaxScale()))
    return emitOpError() << "expected a finite scale, but got "
                         << getSoftmaxScale();
  return success();
}

float AttentionOp::getSoftmaxScale() {
  if (std::optional<APFloat> scale = getScale())
    return scale->convertToFloat();
  return static_cast<float>(1 / std::sqrt(static_cast<double>(getDim())));
}
