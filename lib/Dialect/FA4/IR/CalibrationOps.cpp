// Verifies the ops that `qk_format` and `pv_format` expand to.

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

LogicalResult fa4::verifyAlongTokens(Operation *op, StringRef formatName,
                                     QuantFormat format, StringRef dimName,
                                     RankedTensorType values) {
  if (!llvm::is_contained(
          {QuantFormat::NVFP4, QuantFormat::MXFP4, QuantFormat::FP8}, format))
    return op->emitOpError("expected ")
           << formatName << " to be nvfp4, mxfp4 or fp8, but got "
           << getInfo(format).name;
  if (int64_t dim = values.getShape().back(); dim % kQuantizedDimMultiple != 0)
    return op->emitOpError("expected ")
           << dimName << " to be a multiple of " << kQuantizedDimMultiple
           << " with a " << formatName << ", but got " << dim;
  return success();
}

LogicalResult FakeQuantizeOp::verify() {
  NamedTensor source{
      "source", getSource(), {"batch", "tokens", "heads", "dim"}};
  if (getType() != getSource().getType())
    return emitOpError("expected a result of type ") << getSource().getType();
  if (failed(verifyShapes(*this,
                          {source.packedIf(static_cast<bool>(getCuSeqlens())),
                           {"lengths", getLengths(), {"batch"}},
                           {"cu_seqlens", getCuSeqlens(), {"batch + 1"}}})))
    return failure();
  return verifyAlongTokens(*this, "format", getFormat(), "dim of source",
                           getType());
}
