// Verifies `fa4.quantize` and `fa4.dequantize`.

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::fa4;

static constexpr StringLiteral kFormatTypes =
    "the formats are nvfp4 (f4E2M1FN codes, an f8E4M3FN scale per 16), mxfp4 "
    "(f4E2M1FN, an f8E8M0FNU per 32), mxfp8 (f8E4M3FN, an f8E8M0FNU per 32) "
    "and fp8 (f8E4M3FN, no scales)";

static int64_t countCodesPerElement(Value codes) {
  return getElementTypeOrSelf(codes).isInteger(8) ? 2 : 1;
}

QuantFormat QuantizeOp::getFormat() { return lookupFormatOf(*this)->format; }

QuantFormat DequantizeOp::getFormat() { return lookupFormatOf(*this)->format; }

int64_t DequantizeOp::getBlockSize() { return getInfo(getFormat()).block; }

int64_t DequantizeOp::getCodesPerElement() {
  return countCodesPerElement(getCodes());
}

/// Checks that `type` has the shape in `known`, but with one element for
/// every `values` along the last axis. Adds its static sizes to `known`.
static LogicalResult verifyShape(Operation *op, StringRef name,
                                 RankedTensorType type, int64_t values,
                                 MutableArrayRef<int64_t> known) {
  SmallVector<int64_t> shape(known);
  shape.back() /= values;
  RankedTensorType expected = type.clone(shape);
  if (failed(verifyCompatibleShape(type, expected)) ||
      type.getShape().back() != shape.back())
    return op->emitOpError() << "expected " << name << " of type " << expected
                             << ", but got " << type << "; " << kFormatTypes;
  for (auto [size, actual] : llvm::zip(known.drop_back(), type.getShape()))
    if (ShapedType::isDynamic(size))
      size = actual;
  return success();
}

/// Checks the codes and scales of `op` against the `values` they stand for.
template <typename Op>
static LogicalResult verifyParts(Op op, StringRef name,
                                 TypedValue<RankedTensorType> values) {
  const FormatInfo *format = lookupFormatOf(op);
  if (!format) {
    InFlightDiagnostic diag =
        op.emitOpError("expected a known format, but got ")
        << getElementTypeOrSelf(op.getCodes()) << " codes and ";
    if (op.getScales())
      diag << getElementTypeOrSelf(op.getScales());
    else
      diag << "no";
    return diag << " scales; " << kFormatTypes;
  }

  // Stored IR may dequantize a single block of nvfp4.
  int64_t multiple = isa<DequantizeOp>(op.getOperation()) && format->block == 16
                         ? 16
                         : kQuantizedDimMultiple;
  SmallVector<int64_t> shape(values.getType().getShape());
  if (shape.empty() || ShapedType::isDynamic(shape.back()) ||
      shape.back() % multiple != 0)
    return op.emitOpError()
           << "expected the " << name
           << "'s last axis to be a static multiple of " << multiple
           << ", but got " << values.getType() << "; " << kFormatTypes;
  if (failed(verifyShape(op, "codes", op.getCodes().getType(),
                         countCodesPerElement(op.getCodes()), shape)) ||
      (op.getScales() &&
       failed(verifyShape(op, "scales", op.getScales().getType(), format->block,
                          shape))))
    return failure();

  RankedTensorType global = op.getGlobalScale().getType();
  if (global.getRank() != 0 &&
      (shape.size() != 4 ||
       failed(verifyCompatibleShape(global.getShape(), {shape[0], shape[2]}))))
    return op.emitOpError("expected a global scale of rank 0, or of [batch, "
                          "heads] for [batch, tokens, heads, dim], but got ")
           << global << " for " << values.getType();
  return success();
}

LogicalResult DequantizeOp::verify() {
  return verifyParts(*this, "result", getResult());
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifyKeywords(*this, getKeywordsAttr(), getExtras().size(),
                            {"global_scale", "offset"})) ||
      failed(verifyParts(*this, "source", getSource())))
    return failure();
  if (Value given = getGivenScale();
      given && given.getType() != getGlobalScale().getType())
    return emitOpError("expected a global_scale of the result's type, ")
           << getGlobalScale().getType() << ", but got " << given.getType();
  if (!getOffset())
    return success();
  if (auto type = cast<RankedTensorType>(getOffset().getType());
      type.getRank() > 0 && type.isDynamicDim(type.getRank() - 1))
    return emitOpError("expected dim of offset to be static, but got ?");
  return verifyAgreement(
      *this, {{"source", getSource(), {"batch", "tokens", "heads", "dim"}},
              NamedTensor::perHead("offset", getOffset(), "heads")});
}
