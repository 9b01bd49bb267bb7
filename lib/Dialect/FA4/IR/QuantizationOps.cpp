// Verifies `fa4.quantize`, `fa4.dequantize` and `fa4.append`.

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::fa4;

static constexpr StringLiteral kFormatTypes =
    "the formats are nvfp4 (f4E2M1FN codes, an f8E4M3FN scale per 16), mxfp4 "
    "(f4E2M1FN, an f8E8M0FNU per 32), mxfp8 (f8E4M3FN, an f8E8M0FNU per 32), "
    "fp8 (f8E4M3FN, no scales), fp8_e5m2 (f8E5M2, no scales) and fp8_block "
    "(f8E4M3FN, an f32 per 128)";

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

/// Null, after an error, if the types are those of no format.
static const FormatInfo *verifyFormat(Operation *op, Value codes,
                                      Value scales) {
  Type code = getElementTypeOrSelf(codes);
  Type scale = scales ? getElementTypeOrSelf(scales) : nullptr;
  if (const FormatInfo *format = lookupFormat(code, scale))
    return format;
  InFlightDiagnostic diag = op->emitOpError("expected a known format, but got ")
                            << code << " codes and ";
  if (scale)
    diag << scale;
  else
    diag << "no";
  diag << " scales; " << kFormatTypes;
  return nullptr;
}

template <typename Op>
static LogicalResult verifyScaleLayout(Op op) {
  if (!op.isInterleaved())
    return success();
  if (!op.getScales())
    return op.emitOpError("expected block scales to interleave, but got none");
  auto type = cast<RankedTensorType>(op.getScales().getType());
  if (type.getElementType().isF32())
    return op.emitOpError(
        "expected scales of 8 bits to interleave, but got f32");
  if (type.getRank() != 4 || type.isDynamicDim(1) ||
      type.getDimSize(1) % kInterleavedTokens != 0)
    return op.emitOpError(
               "expected interleaved scales to be [pages, page_size, "
               "heads, blocks] with a static page_size that is a "
               "multiple of ")
           << kInterleavedTokens << ", but got " << type;
  return success();
}

/// Whether `scale` has the sizes of the axes of `codes` that it follows.
static bool fitsGlobalScale(Value scale, TypedValue<RankedTensorType> codes) {
  auto size = [&](unsigned axis) { return codes.getType().getDimSize(axis); };
  return succeeded(verifyCompatibleShape(
      cast<ShapedType>(scale.getType()).getShape(),
      llvm::map_to_vector(getScaledAxes(scale, codes), size)));
}

/// Checks the codes and scales of `op` against the `values` they stand for.
template <typename Op>
static LogicalResult verifyParts(Op op, StringRef name,
                                 TypedValue<RankedTensorType> values) {
  const FormatInfo *format = verifyFormat(op, op.getCodes(), op.getScales());
  if (!format)
    return failure();

  // Stored IR may dequantize a single block of nvfp4.
  int64_t multiple = isa<DequantizeOp>(op.getOperation()) && format->block == 16
                         ? 16
                         : format->getDimMultiple();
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

  if (!fitsGlobalScale(op.getGlobalScale(), values))
    return op.emitOpError("expected a global scale of rank 0, or of [heads], "
                          "[batch, heads] "
                          "or [batch, heads, tokens] for [batch, tokens, "
                          "heads, dim], but got ")
           << op.getGlobalScale().getType() << " for " << values.getType();
  return success();
}

LogicalResult DequantizeOp::verify() {
  if (failed(verifyParts(*this, "result", getResult())))
    return failure();
  return verifyScaleLayout(*this);
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifyParts(*this, "source", getSource())))
    return failure();
  if (Value given = getGivenScale();
      given && given.getType() != getGlobalScale().getType())
    return emitOpError("expected a global_scale of the result's type, ")
           << getGlobalScale().getType() << ", but got " << given.getType();
  if (!getOffset() && !getLengths() && !getCuSeqlens())
    return success();
  if (getOffset())
    if (auto type = cast<RankedTensorType>(getOffset().getType());
        type.getRank() > 0 && type.isDynamicDim(type.getRank() - 1))
      return emitOpError("expected dim of offset to be static, but got ?");
  bool isPacked =
      getCuSeqlens() || (!getLengths() && getSource().getType().getRank() == 3);
  NamedTensor source{
      "source", getSource(), {"batch", "tokens", "heads", "dim"}};
  return verifyAgreement(
      *this,
      {source.packedIf(isPacked),
       NamedTensor::perHead("offset", getOffset(), "heads").packedIf(isPacked),
       {"lengths", getLengths(), {"batch"}},
       {"cu_seqlens", getCuSeqlens(), {"batch + 1"}}});
}

const FormatInfo *AppendOp::getFormatInfo() {
  Value scales = getScales();
  return lookupFormat(getElementTypeOrSelf(getCache()),
                      scales ? getElementTypeOrSelf(scales) : nullptr);
}

static LogicalResult verifyWideCache(AppendOp op) {
  Type tokens = getElementTypeOrSelf(op.getTokens());
  if (Type cache = getElementTypeOrSelf(op.getCache()); cache != tokens)
    return op.emitOpError("expected tokens to hold ")
           << cache << " as cache does, but got " << tokens;
  if (ArrayAttr keywords = getKeywordsInUse(op, AppendOp::kOperandNames))
    return op.emitOpError("expected no keyword for a 16-bit cache, but got ")
           << keywords[0];
  return success();
}

static LogicalResult verifyQuantizedCache(AppendOp op) {
  const FormatInfo *format = verifyFormat(op, op.getCache(), op.getScales());
  if (!format)
    return failure();
  if (!op.getGlobalScale())
    return op.emitOpError("expected a global_scale for a quantized cache");
  SmallVector<int64_t> shape(op.getCache().getType().getShape());
  shape.back() = op.getTokens().getType().getShape().back();
  if (!fitsGlobalScale(op.getGlobalScale(), op.getCache()) ||
      isScalePerToken(op.getGlobalScale(), op.getCache()))
    return op.emitOpError("expected a global_scale of rank 0, [heads] or "
                          "[pages, heads], but got ")
           << op.getGlobalScale().getType();
  if (shape.back() % format->getDimMultiple() != 0)
    return op.emitOpError("expected dim of tokens to be a multiple of ")
           << format->getDimMultiple() << " when quantized, but got "
           << shape.back();
  if (failed(verifyShape(op, "cache", op.getCache().getType(),
                         countCodesPerElement(op.getCache()), shape)))
    return failure();
  if (!op.getScales())
    return success();
  return verifyShape(op, "scales",
                     cast<RankedTensorType>(op.getScales().getType()),
                     format->block, shape);
}

LogicalResult AppendOp::verify() {
  bool isPacked = getTokens().getType().getRank() != 4;
  bool isWide =
      isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(getCache()));
  NamedTensor tensors[] = {
      {"tokens", getTokens(), {"batch", "tokens", "heads", "dim"}},
      {"slots", getSlots(), {"batch", "tokens"}},
      {"cache",
       getCache(),
       {"pages", "page_size", "heads", isWide ? "dim" : "codes"}},
      NamedTensor::perHead("offset", getOffset(), "heads")};
  llvm::replace(tensors[3].axes, StringRef("batch"), StringRef("pages"));
  for (NamedTensor &tensor : tensors)
    tensor = tensor.packedIf(isPacked);
  if (failed(verifyShapes(*this, tensors)) ||
      failed(isWide ? verifyWideCache(*this) : verifyQuantizedCache(*this)) ||
      failed(verifyScaleLayout(*this)))
    return failure();

  SmallVector<Type> updated = {getCache().getType()};
  if (getScales())
    updated.push_back(getScales().getType());
  if (!llvm::equal(updated, getResultTypes()))
    return emitOpError("expected results of the cache's types, ")
           << updated << ", but got " << getResultTypes();
  return success();
}
