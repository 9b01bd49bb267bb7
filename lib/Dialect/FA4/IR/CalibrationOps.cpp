// Verifies `fa4.mean`, `fa4.project` and `fa4.shift`.

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::fa4;

LogicalResult MeanOp::verify() {
  return verifyShapes(
      *this, {{"source", getSource(), {"batch", "tokens", "heads", "dim"}},
              {"lengths", getLengths(), {"batch"}},
              {"result", getResult(), {"batch", "heads", "dim"}}});
}

LogicalResult MeanOp::verifyRegions() {
  if (getScoreMod())
    return emitOpError("expected no score_mod");
  return verifyScalarFunctions(*this);
}

LogicalResult ProjectOp::verify() {
  Type element = getOffset() ? getElementTypeOrSelf(getOffset()) : nullptr;
  if (element && !element.isF32() &&
      !(hasOffsetPerToken() && isa<BFloat16Type, Float16Type>(element)))
    return emitOpError("expected offset to hold 'f32', but got ") << element;
  NamedTensor source{
      "source", getSource(), {"batch", "tokens", "source_heads", "dim"}};
  NamedTensor tensors[] = {
      source,
      NamedTensor::perHead("vectors", getVectors(), "vector_heads"),
      hasOffsetPerToken()
          ? NamedTensor{"offset", getOffset(), source.axes}
          : NamedTensor::perHead("offset", getOffset(), "source_heads"),
      {"result", getResult(), {"batch", "heads", "tokens"}}};
  for (NamedTensor &tensor : tensors)
    tensor = tensor.packedIf(getSource().getType().getRank() == 3);
  if (failed(verifyShapes(*this, tensors)))
    return failure();
  int64_t heads = getType().getShape().end()[-2];
  for (RankedTensorType type : {getSource().getType(), getVectors().getType()})
    if (int64_t own = type.getDimSize(type.getRank() - 2); heads % own != 0)
      return emitOpError("expected the result's heads to be a multiple of ")
             << own << ", but got " << heads;
  return success();
}

LogicalResult ShiftOp::verify() {
  return verifyShapes(
      *this, {{"source", getSource(), {"batch", "tokens", "heads", "dim"}},
              NamedTensor::perHead("offset", getOffset(), "heads"),
              {"result", getResult(), {"batch", "tokens", "heads", "dim"}}});
}
