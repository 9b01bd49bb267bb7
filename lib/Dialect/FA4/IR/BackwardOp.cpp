// Verifies `fa4.attention_backward`, and relates it to its forward op.

#include "Verifiers.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fa4;

SmallVector<Value> AttentionBackwardOp::getPrimals() {
  SmallVector<Value> primals = {getQuery(), getKey(), getValue()};
  for (Value operand : {getBias(), getSinks()})
    if (operand)
      primals.push_back(operand);
  llvm::append_range(primals, getLearned());
  return primals;
}

AttentionOp AttentionBackwardOp::buildForward() {
  OpBuilder b(*this);
  auto forward = AttentionOp::create(
      b, getLoc(), getOutput().getType(), getLse().getType(), getQuery(),
      getKey(), getValue(), getQueryTerm(), getKeyTerm(), getKvLengths(),
      getPageTable(), getCuSeqlensQ(), getCuSeqlensK(), getRuntimeScale(),
      getBias(), getMask(), getSinks(), getRuntimeSoftcap(), getWindowLeft(),
      getWindowRight(), getQDescale(), getKDescale(), getVDescale(), getSeed(),
      /*tile_map=*/nullptr, getKeyIndices(), /*key_tail=*/nullptr,
      getCausalAttr(), getScaleAttr(), getSoftcapAttr(), getWindowAttr(),
      getAlignAttr(),
      /*qk_format=*/{}, /*pv_format=*/{}, getDropoutPAttr(),
      /*wide_p=*/UnitAttr(),
      /*fast_softmax=*/UnitAttr(), /*max_seqlen_q=*/{},
      /*max_seqlen_k=*/{}, /*num_splits=*/{}, /*l2_order=*/{},
      /*l2_hints=*/{}, /*batch_invariant=*/UnitAttr(),
      /*finite_mask=*/UnitAttr(), /*keywords=*/{}, getFunctions().size());
  IRMapping copies;
  for (auto [from, to] : llvm::zip(getFunctions(), forward.getFunctions()))
    from.cloneInto(&to, copies);
  return forward;
}

static LogicalResult verifyDifferentiable(AttentionBackwardOp op) {
  if (op.getPageTable())
    return op.emitOpError("has no gradient through page_table; pack the keys "
                          "and give cu_seqlens_k");
  if (op.getQDescale() || op.getKDescale() || op.getVDescale())
    return op.emitOpError("has no gradient through ")
           << (op.getQDescale()   ? "q"
               : op.getKDescale() ? "k"
                                  : "v")
           << "_descale";
  if (op.getPvFormat() && op.getPvFormat() != QuantFormat::FP8)
    return op.emitOpError(
               "expected pv_format to be fp8 for gradients, but got ")
           << getInfo(*op.getPvFormat()).name;
  if (op.getQueryTerm() && op.getCuSeqlensQ())
    return op.emitOpError("expected no query_term with cu_seqlens_q");
  if (op.getKeyIndices() && op.getDeterministic())
    return op.emitOpError(
        "expected no key_indices with deterministic, since their "
        "gradients are summed atomically");
  for (Value learned : op.getLearned())
    if (int64_t rank = cast<ShapedType>(learned.getType()).getRank();
        rank > ScalarFunction::kIndices)
      return op.emitOpError("expected a learned tensor of rank at most ")
             << ScalarFunction::kIndices << ", but got " << rank;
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
  if (failed(verifyDifferentiable(*this)) || failed(verifyAsForward(*this)))
    return failure();

  SmallVector<Value> primals = getPrimals();
  if (getNumResults() != primals.size())
    return emitOpError("expected ")
           << primals.size() << " results, for query, key, value and any bias, "
           << "sinks and learned operands, but got " << getNumResults();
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
