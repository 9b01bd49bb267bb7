// Verifies `fa4.dequantize` and names its formats.

#include "fa4/Dialect/FA4/IR/FA4.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;

QuantFormat DequantizeOp::getFormat() {
  return isa<Float8E4M3FNType>(getScales().getType().getElementType())
             ? QuantFormat::NVFP4
             : QuantFormat::MXFP4;
}

int64_t DequantizeOp::getBlockSize() {
  return getFormat() == QuantFormat::NVFP4 ? 16 : 32;
}

int64_t DequantizeOp::getCodesPerElement() {
  return getCodes().getType().getElementType().isInteger(8) ? 2 : 1;
}

/// Checks that `type` has the shape in `known`, but with one element for
/// every `values` along the last axis. Adds its static sizes to `known`.
static LogicalResult verifyShape(DequantizeOp op, StringRef name,
                                 RankedTensorType type, int64_t values,
                                 MutableArrayRef<int64_t> known) {
  SmallVector<int64_t> shape(known);
  shape.back() /= values;
  RankedTensorType expected = type.clone(shape);
  if (failed(verifyCompatibleShape(type, expected)) ||
      type.getShape().back() != shape.back())
    return op.emitOpError() << "expected " << name << " of type " << expected
                            << ", but got " << type;
  for (auto [size, actual] : llvm::zip(known.drop_back(), type.getShape()))
    if (ShapedType::isDynamic(size))
      size = actual;
  return success();
}

LogicalResult DequantizeOp::verify() {
  SmallVector<int64_t> shape(getType().getShape());
  if (shape.empty() || ShapedType::isDynamic(shape.back()) ||
      shape.back() % getBlockSize() != 0)
    return emitOpError()
           << "expected the result's last axis to be a static multiple of "
           << getBlockSize() << ", but got " << getType();
  return success(succeeded(verifyShape(*this, "codes", getCodes().getType(),
                                       getCodesPerElement(), shape)) &&
                 succeeded(verifyShape(*this, "scales", getScales().getType(),
                                       getBlockSize(), shape)));
}
