// Verifies `fa4.attention`.

#include "Verifiers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;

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

LogicalResult AttentionOp::verify() {
  if (failed(verifyKeywords(*this, getKeywordsAttr(), getExtras().size(),
                            {"query_term", "key_term"})) ||
      failed(verifyShapes(
          *this,
          {{"query", getQuery(), {"batch", "queries", "heads", "dim"}},
           {"key", getKey(), {"batch", "keys", "kv_heads", "dim"}},
           {"value", getValue(), {"batch", "keys", "kv_heads", "dim_v"}},
           {"output", getOutput(), {"batch", "queries", "heads", "dim_v"}},
           {"lse", getLse(), {"batch", "heads", "queries"}},
           {"query_term", getQueryTerm(), {"batch", "heads", "queries"}},
           {"key_term", getKeyTerm(), {"batch", "heads", "keys"}}})) ||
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
