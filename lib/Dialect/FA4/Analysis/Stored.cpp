#include "fa4/Dialect/FA4/Analysis/Stored.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;

Stored::Stored(ValueRange parts, bool isInterleaved)
    : data(parts.front()), isInterleaved(isInterleaved) {
  if (parts.size() == 1)
    return;
  scales = parts.size() > 2 ? parts[1] : Value();
  globalScale = parts.back();
  format = lookupFormat(getElementTypeOrSelf(data),
                        scales ? getElementTypeOrSelf(scales) : nullptr);
}

Stored Stored::behind(Value operand) {
  if (auto dequantize = operand.getDefiningOp<DequantizeOp>())
    return {dequantize.getOperands(), dequantize.isInterleaved()};
  return {operand, /*isInterleaved=*/false};
}

int64_t Stored::getDim() const {
  if (channels)
    return *channels;
  // A byte holds two FP4 codes.
  return getType().getShape().back() *
         (getType().getElementType().isInteger(8) ? 2 : 1);
}

int64_t Stored::countRowBytes() const {
  int64_t bits = 0;
  for (Value part : {data, scales}) {
    if (!part)
      continue;
    auto type = cast<ShapedType>(part.getType());
    bits += type.getShape().back() * type.getElementTypeBitWidth();
  }
  return bits / 8;
}
