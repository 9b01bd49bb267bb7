// Verifies `fa4.attention`, `fa4.classify` and `fa4.merge`.

#include "Verifiers.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;

static constexpr int64_t kMaxSplits = 1024;

template <typename Op>
static LogicalResult verifyQuantization(Op op) {
  Value queryValues = op.getQuery(), keyValues = op.getKey();
  const FormatInfo *format =
      op.getQkFormat() ? &getInfo(*op.getQkFormat()) : nullptr;
  if (format && format->hasF32Scales())
    return op.emitOpError("expected a qk_format that an MMA can take, but got ")
           << format->name;
  if (format && queryValues.getDefiningOp<DequantizeOp>())
    return op.emitOpError("expected no qk_format for a quantized query");
  if (format && (op.getQDescale() || op.getKDescale() || op.getVDescale()))
    return op.emitOpError(
        "expected no qk_format with q_descale, k_descale or v_descale");
  auto key = keyValues.getDefiningOp<DequantizeOp>();
  // The producer may not have been verified yet.
  const FormatInfo *stored = key ? lookupFormatOf(key) : nullptr;
  if (format && stored && stored != format)
    return op.emitOpError() << "expected qk_format to be the key's format, "
                            << stored->name << ", but got " << format->name;
  if (format && !key && (op.getQueryTerm() || op.getKeyTerm()))
    return op.emitOpError("expected no query_term or key_term where qk_format "
                          "calibrates the key");

  Value values = op.getValue();
  if (auto value = values.getDefiningOp<DequantizeOp>();
      value && lookupFormatOf(value) &&
      isScalePerToken(value.getGlobalScale(), values))
    return op.emitOpError(
        "expected the global scale of value to be the same for all tokens");

  Value operands[] = {queryValues, keyValues, op.getValue()};
  for (auto [index, operand] : llvm::enumerate(operands)) {
    bool isValue = index == 2;
    int64_t dim = cast<ShapedType>(operand.getType()).getShape().back();
    if ((operand.template getDefiningOp<DequantizeOp>() ||
         (format && !isValue)) &&
        dim % kQuantizedDimMultiple != 0)
      return op.emitOpError()
             << "expected " << (isValue ? "dim_v" : "dim") << " of "
             << std::array{"query", "key", "value"}[index]
             << " to be a multiple of " << kQuantizedDimMultiple
             << " when quantized, but got " << dim << "; that holds for "
             << kFormatNames;
  }
  return success();
}

template <typename Op>
static LogicalResult verifyPvFormat(Op op) {
  if (!op.getPvFormat())
    return success();
  Value value = op.getValue();
  if (value.getDefiningOp<DequantizeOp>() || op.getPageTable())
    return op.emitOpError("expected no pv_format for a ")
           << (op.getPageTable() ? "paged" : "quantized") << " value";
  return verifyAlongTokens(op, "pv_format", *op.getPvFormat(), "dim_v of value",
                           op.getValue().getType());
}

static LogicalResult verifyFastSoftmax(AttentionOp op) {
  if (!op.getFastSoftmax() ||
      (op.getPvFormat() && getInfo(*op.getPvFormat()).codeBits == 4))
    return success();
  return op.emitOpError(
      "expected pv_format to be nvfp4 or mxfp4 with fast_softmax");
}

template <typename Op>
static LogicalResult verifySequences(Op op) {
  if (op.getPageTable() && op.getCuSeqlensK())
    return op.emitOpError("expected page_table or cu_seqlens_k, but got both");
  if (op.getPageTable() && !op.getKvLengths())
    return op.emitOpError("expected kv_lengths with page_table");
  return success();
}

template <typename Op>
static LogicalResult verifyKeyTerm(Op op) {
  if (op.getKeyTerm() && (op.getPageTable() || op.getCuSeqlensK()))
    return op.emitOpError("expected no key_term with ")
           << (op.getPageTable() ? "page_table" : "cu_seqlens_k");
  return success();
}

template <typename Op>
static bool hasKeyScalePerToken(Op op) {
  auto key = op.getKey().template getDefiningOp<DequantizeOp>();
  return key && lookupFormatOf(key) &&
         isScalePerToken(key.getGlobalScale(), op.getKey());
}

/// Refuses the first of `others` that the op has beside its operand `name`.
static LogicalResult
verifyExcludes(Operation *op, StringRef name,
               ArrayRef<std::pair<StringRef, bool>> others) {
  for (auto [other, isThere] : others)
    if (isThere)
      return op->emitOpError("expected no ") << other << " with " << name;
  return success();
}

template <typename Op>
static LogicalResult verifyKeyIndices(Op op) {
  if (!op.getKeyIndices())
    return success();
  return verifyExcludes(
      op, "key_indices",
      {{"key_term", op.getKeyTerm() != nullptr},
       {"dropout_p", op.getDropoutP().has_value()},
       {"qk_format", op.getQkFormat().has_value()},
       {"pv_format", op.getPvFormat().has_value()},
       {"scale for each token of key", hasKeyScalePerToken(op)}});
}

static LogicalResult verifyKeyTail(AttentionOp op) {
  if (!op.getKeyTail())
    return success();
  auto tail = cast<RankedTensorType>(op.getKeyTail().getType());
  Type element = getElementTypeOrSelf(op.getQuery());
  if (tail.getElementType() != element)
    return op.emitOpError("expected key_tail to hold ")
           << element << " as query does, but got " << tail.getElementType();
  int64_t first = op.getKey().getType().getShape().back(),
          rest = tail.getShape().back();
  if (first % kQuantizedDimMultiple != 0 || first > kMaxValueDim ||
      rest > kMaxTailDim)
    return op.emitOpError("expected key to have a multiple of ")
           << kQuantizedDimMultiple << " channels up to " << kMaxValueDim
           << ", and key_tail at most " << kMaxTailDim << ", but got " << first
           << " and " << rest;
  if (first + rest != op.getDim())
    return op.emitOpError("expected key and key_tail to have the ")
           << op.getDim() << " channels of query, but got " << first << " and "
           << rest;
  auto key = op.getKey().getDefiningOp<DequantizeOp>();
  const FormatInfo *format = key ? lookupFormatOf(key) : nullptr;
  return verifyExcludes(
      op, "key_tail",
      {{"quantized query",
        op.getQuery().getDefiningOp<DequantizeOp>() != nullptr},
       {"qk_format", op.getQkFormat().has_value()},
       {"scale for each token of key", hasKeyScalePerToken(op)},
       {"mx key in f16", format && format->block == 32 && element.isF16()}});
}

namespace {
/// Names the axes of an op's tensors, which its index operands change.
template <typename Op>
struct Axes {
  NamedTensor ofQueries(NamedTensor tensor) {
    if (op.getCuSeqlensQ())
      *llvm::find(tensor.axes, "queries") = "query_tokens";
    return tensor.packedIf(static_cast<bool>(op.getCuSeqlensQ()));
  }

  NamedTensor ofKeys(StringRef name, Value value, StringRef heads,
                     StringRef dim) {
    if (op.getPageTable())
      return {name, value, {"pages", "page_size", heads, dim}};
    if (op.getCuSeqlensK())
      return {name, value, {"key_tokens", heads, dim}};
    return {name, value, {"batch", "keys", heads, dim}};
  }

  /// Checks the index operands together with `tensors`.
  LogicalResult verify(SmallVector<NamedTensor> tensors) {
    tensors.append({{"kv_lengths", op.getKvLengths(), {"batch"}},
                    {"page_table", op.getPageTable(), {"batch", "max_pages"}},
                    {"cu_seqlens_q", op.getCuSeqlensQ(), {"batch + 1"}},
                    {"cu_seqlens_k", op.getCuSeqlensK(), {"batch + 1"}}});
    if (failed(verifyShapes(op, tensors)))
      return failure();
    if constexpr (!std::is_same_v<Op, ClassifyOp>)
      if (failed(verifyBroadcast({"bias", op.getBias(), {}}, tensors)))
        return failure();
    return verifyBroadcast({"mask", op.getMask(), {}}, tensors);
  }

  LogicalResult verifyBroadcast(NamedTensor own,
                                SmallVector<NamedTensor> tensors) {
    if (!own.value)
      return success();
    ArrayRef<int64_t> shape = own.getShape();
    StringRef axes[] = {"batch", "heads", "queries", "keys"};
    if (shape.size() > std::size(axes))
      return op.emitOpError("expected ")
             << own.name
             << " to broadcast to [batch, heads, queries, keys], but "
             << "got rank " << shape.size();
    for (auto [axis, size] :
         llvm::zip(ArrayRef(axes).take_back(shape.size()), shape))
      own.axes.push_back(size == 1 ? "1" : axis);
    tensors.push_back(own);
    return verifyAgreement(op, tensors);
  }

  Op op;
};
} // namespace

template <typename Op>
static LogicalResult verifyAxes(Op op, Value keyTail = nullptr) {
  Axes<Op> axes{op};
  auto ofQueries = [&](const NamedTensor &x) { return axes.ofQueries(x); };
  return axes.verify(
      {ofQueries(
           {"query", op.getQuery(), {"batch", "queries", "heads", "dim"}}),
       axes.ofKeys("key", op.getKey(), "kv_heads", keyTail ? "dim_k" : "dim"),
       axes.ofKeys("key_tail", keyTail, "kv_heads", "dim_tail"),
       axes.ofKeys("value", op.getValue(), "kv_heads", "dim_v"),
       ofQueries(
           {"output", op.getOutput(), {"batch", "queries", "heads", "dim_v"}}),
       ofQueries({"lse", op.getLse(), {"batch", "heads", "queries"}}),
       ofQueries(
           {"query_term", op.getQueryTerm(), {"batch", "heads", "queries"}}),
       ofQueries(
           {"key_indices", op.getKeyIndices(), {"batch", "queries", "n"}}),
       {"key_term", op.getKeyTerm(), {"batch", "heads", "keys"}},
       {"q_descale", op.getQDescale(), {"batch", "kv_heads"}},
       {"k_descale", op.getKDescale(), {"batch", "kv_heads"}},
       {"v_descale", op.getVDescale(), {"batch", "kv_heads"}},
       {"sinks", op.getSinks(), {"heads"}},
       {"scale", op.getRuntimeScale(), {}},
       {"softcap", op.getRuntimeSoftcap(), {}},
       {"seed", op.getSeed(), {}},
       {"window_left", op.getWindowLeft(), {}},
       {"window_right", op.getWindowRight(), {}}});
}

static LogicalResult verifyPageSize(Operation *op, StringRef name,
                                    RankedTensorType cache) {
  int64_t size = cache.getDimSize(AttentionOp::kTokenAxis);
  if (size >= 1)
    return success();
  return op->emitOpError("expected page_size of ")
         << name << " to be static and at least 1, but got "
         << (ShapedType::isDynamic(size) ? "?" : std::to_string(size));
}

static LogicalResult verifyPages(AttentionOp op) {
  if (!op.getPageTable())
    return success();
  for (auto [name, cache] :
       {std::pair("key", op.getKey()), std::pair("value", op.getValue())}) {
    if (failed(verifyPageSize(op, name, cache.getType())))
      return failure();
    auto dequantize = cache.getDefiningOp<DequantizeOp>();
    if (!dequantize)
      continue;
    // The producer may not have been verified yet.
    auto global =
        dyn_cast<RankedTensorType>(dequantize->getOperands().back().getType());
    if (global && global.getRank() > 1)
      return op.emitOpError("expected one global scale, or one for each head, "
                            "for a paged ")
             << name << ", but got " << global;
  }
  if (Value tail = op.getKeyTail();
      tail && failed(verifyPageSize(op, "key_tail",
                                    cast<RankedTensorType>(tail.getType()))))
    return failure();
  if (op.getQkFormat() && !op.getKey().getDefiningOp<DequantizeOp>())
    return op.emitOpError("expected no qk_format for a paged 16-bit key, as a "
                          "paged cache is never copied; store it quantized");
  return success();
}

static LogicalResult verifyHints(AttentionOp op) {
  for (auto [name, bound] : {std::pair("max_seqlen_q", op.getMaxSeqlenQAttr()),
                             std::pair("max_seqlen_k", op.getMaxSeqlenKAttr())})
    if (bound && bound.getInt() < 0)
      return op.emitOpError()
             << "expected " << name << " to be at least 0, but got "
             << bound.getInt();
  if (IntegerAttr splits = op.getNumSplitsAttr();
      splits && (splits.getInt() < 1 || splits.getInt() > kMaxSplits))
    return op.emitOpError("expected num_splits from 1 to ")
           << kMaxSplits << ", but got " << splits.getInt();
  if (op.getBatchInvariant() && (op.getQkFormat() || op.getPvFormat()))
    return op.emitOpError("expected no ")
           << (op.getQkFormat() ? "qk" : "pv")
           << "_format with batch_invariant, since its scales depend on other "
              "tokens";
  return success();
}

static LogicalResult verifyMask(Operation *op, Value mask) {
  Type element = mask ? getElementTypeOrSelf(mask) : nullptr;
  if (!mask || element.isSignlessInteger(1) || element.isSignlessInteger(8))
    return success();
  return op->emitOpError("expected mask to hold 'i1' or 'i8', but got ")
         << element << "; what is added to the scores is a bias";
}

static LogicalResult verifyTileMap(Operation *op, Value map) {
  Builder b(op->getContext());
  Type expected = RankedTensorType::get(
      SmallVector<int64_t>(4, ShapedType::kDynamic), b.getI8Type());
  if (!map || map.getType() == expected)
    return success();
  return op->emitOpError("expected a tile map of type ")
         << expected << ", but got " << map.getType();
}

template <typename Op>
static LogicalResult verifyDropout(Op op) {
  FloatAttr given = op.getDropoutPAttr();
  if (!given)
    return op.getSeed() ? op.emitOpError("expected dropout_p with a seed")
                        : success();
  if (double p = given.getValueAsDouble(); std::isnan(p) || p < 0 || p >= 1)
    return op.emitOpError("expected dropout_p to be in [0, 1), but got ") << p;
  if (!op.getSeed())
    return op.emitOpError("expected a seed with dropout_p");
  if (op.getQkFormat() || op.getPvFormat())
    return op.emitOpError("expected no ")
           << (op.getQkFormat() ? "qk" : "pv") << "_format with dropout_p";
  return success();
}

template <typename Op>
static LogicalResult verifyVariants(Op op) {
  bool hasTwoScales = op.getRuntimeScale() && op.getScale();
  if (hasTwoScales || (op.getRuntimeSoftcap() && op.getSoftcap()))
    return op.emitOpError("expected ")
           << (hasTwoScales ? "scale" : "softcap")
           << " as an operand or as an attribute, but got both";
  if (std::optional<APFloat> cap = op.getSoftcap();
      cap && (!cap->isNormal() || cap->isNegative()))
    return op.emitOpError("expected a positive and finite softcap, but got ")
           << cap->convertToFloat();
  if (std::optional<ArrayRef<int64_t>> window = op.getWindow();
      window && (window->size() != 2 || *llvm::min_element(*window) < -1))
    return op.emitOpError("expected window to be two sizes, or -1 for no "
                          "bound, but got ")
           << op.getWindowAttr();
  if (Value bias = op.getBias();
      bias &&
      !isa<Float32Type, BFloat16Type, Float16Type>(getElementTypeOrSelf(bias)))
    return op.emitOpError("expected bias to hold 'f32', 'bf16' or 'f16', but "
                          "got ")
           << getElementTypeOrSelf(bias);
  return success(succeeded(verifyMask(op, op.getMask())) &&
                 succeeded(verifyDropout(op)));
}

template <typename Op>
static LogicalResult verifyOperands(Op op) {
  RankedTensorType query = op.getQuery().getType();
  int64_t heads = query.getShape().end()[-2];
  int64_t kvHeads = op.getKey().getType().getShape().end()[-2];
  if (heads % kvHeads != 0)
    return op.emitOpError()
           << "expected heads of query to be a multiple of kv_heads ("
           << kvHeads << "), but got " << heads;

  for (auto [name, operand] :
       {std::pair("key", op.getKey()), std::pair("value", op.getValue())}) {
    Type type = operand.getType().getElementType();
    if (type != query.getElementType())
      return op.emitOpError()
             << "expected " << name << " to hold " << query.getElementType()
             << " as query does, but got " << type;
  }

  if (std::optional<APFloat> scale = op.getScale(); scale && !scale->isFinite())
    return op.emitOpError()
           << "expected a finite scale, but got " << scale->convertToFloat();
  return success();
}

LogicalResult AttentionOp::verify() {
  if (failed(verifySequences(*this)) || failed(verifyKeyTerm(*this)) ||
      failed(verifyAxes(*this, getKeyTail())) || failed(verifyPages(*this)) ||
      failed(verifyKeyIndices(*this)) || failed(verifyKeyTail(*this)) ||
      failed(verifyHints(*this)) || failed(verifyQuantization(*this)) ||
      failed(verifyPvFormat(*this)) || failed(verifyFastSoftmax(*this)) ||
      failed(verifyVariants(*this)))
    return failure();

  auto isMask = [](Region &region) {
    return !ScalarFunction(&region.front()).isScore();
  };
  if (getTileMap() && !getMask() && !getFiniteMask() &&
      llvm::none_of(getFunctions(), isMask))
    return emitOpError("expected the mask or mask_mod that tile_map was made "
                       "from, but got neither");
  return success(succeeded(verifyTileMap(*this, getTileMap())) &&
                 succeeded(verifyOperands(*this)));
}

LogicalResult fa4::verifyAsForward(AttentionBackwardOp op) {
  return success(
      succeeded(verifyKeyTerm(op)) && succeeded(verifyAxes(op)) &&
      succeeded(verifyKeyIndices(op)) && succeeded(verifyQuantization(op)) &&
      succeeded(verifyPvFormat(op)) && succeeded(verifyVariants(op)) &&
      succeeded(verifyOperands(op)));
}

LogicalResult AttentionOp::verifyRegions() {
  return verifyScalarFunctions(*this);
}

bool AttentionOp::hasValueInKey() {
  auto slice = getValue().getDefiningOp<tensor::ExtractSliceOp>();
  if (!slice || getValue() == getKey())
    return getValue() == getKey();
  // The other sizes are those of the key, or else the call is refused.
  return slice.getSource() == getKey() && slice.hasZeroOffset() &&
         slice.hasUnitStride();
}

float AttentionOp::getSoftmaxScale() {
  if (std::optional<APFloat> scale = getScale())
    return scale->convertToFloat();
  return static_cast<float>(1 / std::sqrt(static_cast<double>(getDim())));
}

LogicalResult ClassifyOp::verify() {
  Axes<ClassifyOp> axes{*this};
  return success(
      succeeded(verifySequences(*this)) &&
      succeeded(axes.verify(
          {axes.ofQueries(
               {"query", getQuery(), {"batch", "queries", "heads", "width"}}),
           axes.ofKeys("key", getKey(), "groups", "key_width")})) &&
      (!getPageTable() ||
       succeeded(verifyPageSize(*this, "key", getKey().getType()))) &&
      succeeded(verifyMask(*this, getMask())) &&
      succeeded(verifyTileMap(*this, getResult())));
}

LogicalResult ClassifyOp::verifyRegions() {
  if (!getMask() && getFunctions().empty())
    return emitOpError("expected a mask, a mask_mod or a score_mod");
  return verifyScalarFunctions(*this);
}

LogicalResult MergeOp::verify() {
  if (getNumOperands() % 2 != 0 || getOuts().empty() ||
      getOuts().size() > kMaxSeparateParts)
    return emitOpError("expected 1 to ")
           << kMaxSeparateParts << " outputs and as many LSEs, but got "
           << getNumOperands() << " operands";
  NamedTensor output{
      "output", getOutput(), {"batch", "queries", "heads", "dim"}};
  NamedTensor lse{"lse", getLse(), {"batch", "heads", "queries"}};
  SmallVector<NamedTensor> tensors;
  for (auto [out, log] : llvm::zip(getOuts(), getLses()))
    tensors.append({{"outs", out, output.axes}, {"lses", log, lse.axes}});
  if (isStacked())
    for (NamedTensor &tensor : tensors)
      tensor.axes.insert(tensor.axes.begin(), "parts");
  tensors.append({output, lse});
  for (NamedTensor &tensor : tensors)
    tensor = tensor.packedIf(isPacked());
  return verifyShapes(*this, tensors);
}
