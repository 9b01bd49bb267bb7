// Verifies `fa4.attention_backward`, and relates it to its forward op.

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::fa4;

SmallVector<Value> AttentionBackwardOp::getPrimals() {
  SmallVector<Value> primals = {getQuery(), getKey(), getValue()};
  for (StringRef keyword : {"bias", "sinks"})
    if (Value operand = getKeyword(keyword))
      primals.push_back(operand);
  return primals;
}

Value AttentionBackwardOp::getGradientOf(StringRef keyword) {
  if (!getKeyword(keyword))
    return nullptr;
  return keyword == "bias" ? getGradients()[3] : getGradients().back();
}

AttentionOp AttentionBackwardOp::buildBareForward(OpBuilder &b) {
  auto forward = AttentionOp::create(b, getLoc(), getOutput().getType(),
                                     getLse().getType(), getQuery(), getKey(),
                                     getValue(), getCausal(), getScaleAttr());
  forward.setSoftcapAttr(getSoftcapAttr());
  forward.setWindowAttr(getWindowAttr());
  forward.setAlignAttr(getAlignAttr());
  forward.setKeywordsAttr(getKeywordsAttr());
  forward.getExtrasMutable().assign(getExtras());
  forward.takeKeyword("dlse");
  return forward;
}

static LogicalResult verifyDifferentiable(AttentionBackwardOp op) {
  for (StringRef keyword : {"page_table", "kv_lengths"})
    if (op.getKeyword(keyword))
      return op.emitOpError("has no gradient through ")
             << keyword << "; pack the keys and give cu_seqlens_k";
  if (op.getKeyword("query_term") && op.getKeyword("cu_seqlens_q"))
    return op.emitOpError("expected no query_term with cu_seqlens_q");
  for (auto [name, operand] : {std::pair("query", op.getQuery()),
                               {"key", op.getKey()},
                               {"value", op.getValue()}}) {
    ArrayRef<int64_t> shape = operand.getType().getShape();
    if (!shape.empty() && shape.back() > AttentionBackwardOp::kMaxDim)
      return op.emitOpError("expected the dim of ")
             << name << " to be at most " << AttentionBackwardOp::kMaxDim
             << ", but got " << shape.back();
  }
  return success();
}

static LogicalResult verifyType(Operation *op, const Twine &name, Value value,
                                Type expected) {
  if (!value || value.getType() == expected)
    return success();
  return op->emitOpError("expected ")
         << name << " to be " << expected << ", but got " << value.getType();
}

LogicalResult AttentionBackwardOp::verify() {
  if (failed(verifyDifferentiable(*this)) ||
      failed(verifyKeywords(*this, getKeywordsAttr(), getExtras(),
                            {{"query_term"},
                             {"key_term"},
                             {"cu_seqlens_q", Keyword::I32},
                             {"cu_seqlens_k", Keyword::I32},
                             {"scale"},
                             {"bias", Keyword::Any},
                             {"mask", Keyword::Any},
                             {"sinks"},
                             {"dlse"}})) ||
      failed(verifyAsForward(*this)))
    return failure();

  SmallVector<Value> primals = getPrimals();
  if (getNumResults() != primals.size())
    return emitOpError("expected ")
           << primals.size() << " results, for query, key, value and any bias "
           << "and sinks, but got " << getNumResults();
  for (auto [index, primal] : llvm::enumerate(primals))
    if (failed(verifyType(*this, "result " + Twine(index), getResult(index),
                          primal.getType())))
      return failure();
  Type element = getQuery().getType().getElementType();
  return success(
      succeeded(verifyType(*this, "dout", getDout(),
                           getOutput().getType().clone(element))) &&
      succeeded(verifyType(*this, "dlse", getDlse(), getLse().getType())));
}

LogicalResult AttentionBackwardOp::verifyRegions() {
  return verifyScalarFunctions(*this);
}
