// Verifies `fa4.attention` and `fa4.merge`.

#include "Verifiers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;

static constexpr int64_t kMinPageSize = 16;
static constexpr int64_t kMaxSplits = 1024;

static LogicalResult verifyQuantization(AttentionOp op) {
  std::optional<StringRef> name = op.getQkFormat();
  const FormatInfo *format = name ? lookupFormat(*name) : nullptr;
  if (name && !format)
    return op.emitOpError() << "expected qk_format to be " << kFormatNames
                            << ", but got " << op.getQkFormatAttr();
  if (format && op.getQuery().getDefiningOp<DequantizeOp>())
    return op.emitOpError("expected no qk_format for a quantized query");
  auto key = op.getKey().getDefiningOp<DequantizeOp>();
  // The producer may not have been verified yet.
  const FormatInfo *stored = key ? lookupFormatOf(key) : nullptr;
  if (format && stored && stored != format)
    return op.emitOpError() << "expected qk_format to be the key's format, "
                            << stored->name << ", but got " << format->name;
  if (format && !key && (op.getQueryTerm() || op.getKeyTerm()))
    return op.emitOpError("expected no query_term or key_term where qk_format "
                          "calibrates the key");

  for (auto [index, operand] :
       llvm::enumerate(op->getOperands().take_front(3))) {
    bool isValue = index == 2;
    int64_t dim = isValue ? op.getDimV() : op.getDim();
    if ((operand.getDefiningOp<DequantizeOp>() || (format && !isValue)) &&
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

static LogicalResult verifyCombination(AttentionOp op) {
  if (op.getPageTable() && op.getCuSeqlensK())
    return op.emitOpError("expected page_table or cu_seqlens_k, but got both");
  if (op.getPageTable() && !op.getKvLengths())
    return op.emitOpError("expected kv_lengths with page_table");
  if (op.getKeyTerm() && (op.getPageTable() || op.getCuSeqlensK()))
    return op.emitOpError("expected no key_term with ")
           << (op.getPageTable() ? "page_table" : "cu_seqlens_k");
  return success();
}

static LogicalResult verifyAxes(AttentionOp op) {
  auto ofQueries = [&](NamedTensor tensor) {
    if (op.getCuSeqlensQ())
      *llvm::find(tensor.axes, "queries") = "query_tokens";
    return tensor.packedIf(static_cast<bool>(op.getCuSeqlensQ()));
  };
  auto ofKeys = [&](StringRef name, Value value, StringRef dim) -> NamedTensor {
    if (op.getPageTable())
      return {name, value, {"pages", "page_size", "kv_heads", dim}};
    if (op.getCuSeqlensK())
      return {name, value, {"key_tokens", "kv_heads", dim}};
    return {name, value, {"batch", "keys", "kv_heads", dim}};
  };
  return verifyShapes(
      op,
      {ofQueries(
           {"query", op.getQuery(), {"batch", "queries", "heads", "dim"}}),
       ofKeys("key", op.getKey(), "dim"),
       ofKeys("value", op.getValue(), "dim_v"),
       ofQueries(
           {"output", op.getOutput(), {"batch", "queries", "heads", "dim_v"}}),
       ofQueries({"lse", op.getLse(), {"batch", "heads", "queries"}}),
       ofQueries(
           {"query_term", op.getQueryTerm(), {"batch", "heads", "queries"}}),
       {"key_term", op.getKeyTerm(), {"batch", "heads", "keys"}},
       {"kv_lengths", op.getKvLengths(), {"batch"}},
       {"page_table", op.getPageTable(), {"batch", "max_pages"}},
       {"cu_seqlens_q", op.getCuSeqlensQ(), {"batch + 1"}},
       {"cu_seqlens_k", op.getCuSeqlensK(), {"batch + 1"}}});
}

static LogicalResult verifyPages(AttentionOp op) {
  if (!op.getPageTable())
    return success();
  for (auto [name, cache] :
       {std::pair("key", op.getKey()), std::pair("value", op.getValue())}) {
    int64_t size = cache.getType().getDimSize(AttentionOp::kTokenAxis);
    if (size < kMinPageSize || !llvm::isPowerOf2_64(size))
      return op.emitOpError("expected page_size of ")
             << name << " to be a static power of two from " << kMinPageSize
             << ", but got "
             << (ShapedType::isDynamic(size) ? "?" : std::to_string(size));
    auto dequantize = cache.getDefiningOp<DequantizeOp>();
    if (!dequantize)
      continue;
    // The producer may not have been verified yet.
    auto global =
        dyn_cast<RankedTensorType>(dequantize->getOperands().back().getType());
    if (global && global.getRank() != 0)
      return op.emitOpError("expected a global scale of rank 0 for a paged ")
             << name << ", but got " << global;
  }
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
  return success();
}

LogicalResult AttentionOp::verify() {
  if (failed(verifyKeywords(*this, getKeywordsAttr(), getExtras(),
                            {{"query_term"},
                             {"key_term"},
                             {"kv_lengths", Keyword::I32},
                             {"page_table", Keyword::I32},
                             {"cu_seqlens_q", Keyword::I32},
                             {"cu_seqlens_k", Keyword::I32}})) ||
      failed(verifyCombination(*this)) || failed(verifyAxes(*this)) ||
      failed(verifyPages(*this)) || failed(verifyHints(*this)) ||
      failed(verifyQuantization(*this)))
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

LogicalResult MergeOp::verify() {
  NamedTensor tensors[] = {
      {"outs", getOuts(), {"parts", "batch", "queries", "heads", "dim"}},
      {"lses", getLses(), {"parts", "batch", "heads", "queries"}},
      {"output", getOutput(), {"batch", "queries", "heads", "dim"}},
      {"lse", getLse(), {"batch", "heads", "queries"}}};
  for (NamedTensor &tensor : tensors)
    tensor = tensor.packedIf(isPacked());
  return verifyShapes(*this, tensors);
}
