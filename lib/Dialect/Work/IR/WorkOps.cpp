#include "fa4/Dialect/Work/IR/Work.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::work;

#include "fa4/Dialect/Work/IR/WorkDialect.cpp.inc"

#define GET_OP_CLASSES
#include "fa4/Dialect/Work/IR/WorkOps.cpp.inc"

void WorkDialect::initialize() {
  addOperations<PartialAttentionOp, FinishOp>();
}

static SmallVector<Type> inferResultTypes(int64_t parts, int64_t heads,
                                          const Stored &value) {
  constexpr int64_t kAny = ShapedType::kDynamic;
  auto output =
      RankedTensorType::get({parts, kAny, heads, kAny, value.getDim()},
                            Float32Type::get(value.data.getContext()));
  Type perRow = output.clone(output.getShape().drop_back());
  return {output, perRow, perRow};
}

static SmallVector<Type> inferResultTypes(PartialAttentionOp op) {
  return inferResultTypes(op.getSplits() ? ShapedType::kDynamic : 1,
                          op.getHeads() / op.getRowsPerQuery(),
                          op.getStoredValue());
}

void PartialAttentionOp::build(OpBuilder &b, OperationState &state, Value query,
                               Value key, Value value, float scale,
                               unsigned functions) {
  Properties &properties = state.getOrAddProperties<Properties>();
  properties.operandSegmentSizes = {1, 1, 1};
  properties.element = TypeAttr::get(getElementTypeOrSelf(query));
  properties.scale = b.getF32FloatAttr(scale);
  state.addOperands({query, key, value});
  state.addTypes(inferResultTypes(1, Stored::behind(query).getHeads(),
                                  Stored::behind(value)));
  while (state.regions.size() < functions)
    state.addRegion();
}

void PartialAttentionOp::updateResultTypes() {
  for (auto [result, type] : llvm::zip(getResults(), inferResultTypes(*this)))
    result.setType(type);
}

static Stored getStored(PartialAttentionOp op, ValueRange parts, size_t index) {
  return {parts, op.getInterleaved() && (*op.getInterleaved())[index]};
}

Stored PartialAttentionOp::getStoredQuery() {
  return getStored(*this, getQuery(), 0);
}
Stored PartialAttentionOp::getStoredKey() {
  return getStored(*this, getKey(), 1);
}
Stored PartialAttentionOp::getStoredValue() {
  return getStored(*this, getValue(), 2);
}

StringRef PartialAttentionOp::findObstacleToPacking() {
  if (getKeyTerm())
    return "each has its own key_term";
  // Such a scale could take Q out of the range of f16.
  if (getStoredQuery().hasScalePerHead() && !getStoredKey().format)
    return "each has its own global scale, beside a 16-bit key";
  return {};
}

FinishOp PartialAttentionOp::getFinish() {
  return cast<FinishOp>(*getOutput().user_begin());
}

static LogicalResult verifyStored(PartialAttentionOp op, StringRef name,
                                  ValueRange parts, bool isVarlen) {
  if (parts.empty() || parts.size() > 3)
    return op.emitOpError("expected one to three tensors for ") << name;
  Stored stored(parts, /*isInterleaved=*/false);
  RankedTensorType type = stored.getType();
  if (parts.size() == 1 ? type.getElementType() != op.getElement()
                        : !stored.format)
    return op.emitOpError("expected ") << name << " to hold " << op.getElement()
                                       << ", or to be codes with their scales";
  int64_t rank = isVarlen ? 3 : 4;
  if (type.getRank() != rank || stored.getHeads() < 1 ||
      type.getShape().back() < 1)
    return op.emitOpError("expected ")
           << name << " to have rank " << rank
           << " with static heads and dim, got " << type;
  return success();
}

LogicalResult PartialAttentionOp::verify() {
  if (failed(verifyStored(*this, "query", getQuery(), bool(getCuSeqlensQ()))) ||
      failed(verifyStored(*this, "key", getKey(), bool(getCuSeqlensK()))) ||
      failed(verifyStored(*this, "value", getValue(), bool(getCuSeqlensK()))))
    return failure();
  if (getHeads() % getStoredKey().getHeads() != 0 ||
      getGroup() % getRowsPerQuery() != 0)
    return emitOpError(
        "expected the KV heads, and packed_heads, to divide the heads");
  if (StringRef obstacle = findObstacleToPacking();
      getPackedHeads() && !obstacle.empty())
    return emitOpError("cannot have packed heads, since ") << obstacle;
  if ((getMinQueries() || getMaxQueries()) && !getCuSeqlensQ())
    return emitOpError("expected cu_seqlens_q with min_queries or max_queries");
  if (hasUnboundedRows() && (getPackedHeads() || getSplits()))
    return emitOpError(
        "expected max_queries to pack or to split varlen queries");
  if (getBalanced() && !(getSplits() && getKvLengths()))
    return emitOpError("expected splits and kv_lengths to be balanced");
  if (SmallVector<Type> types = inferResultTypes(*this);
      getResultTypes() != TypeRange(types))
    return emitOpError("expected the result types ") << types;
  if (!getOutput().hasOneUse() || !isa<FinishOp>(*getOutput().user_begin()) ||
      !getMax().hasOneUse() || !getSum().hasOneUse())
    return emitOpError("expected one 'fa4_work.finish' to take its results");
  return success();
}

LogicalResult PartialAttentionOp::verifyRegions() {
  return verifyScalarFunctions(*this);
}

PartialAttentionOp FinishOp::getPartial() {
  return getParts().getDefiningOp<PartialAttentionOp>();
}

LogicalResult FinishOp::verify() {
  PartialAttentionOp partial = getPartial();
  if (!partial ||
      !llvm::equal(partial.getResults(), getOperands().take_front(3)))
    return emitOpError(
        "expected the results of a 'fa4_work.partial_attention'");
  ArrayRef<int64_t> shape = getOutput().getType().getShape();
  size_t tokenAxes = partial.getCuSeqlensQ() ? 1 : 2;
  int64_t perToken[] = {partial.getHeads(), partial.getStoredValue().getDim()};
  if (getSizes().size() != tokenAxes || shape.size() != tokenAxes + 2 ||
      shape.take_back(2) != ArrayRef(perToken) ||
      (getLse() && getLse().getType().getShape().size() != tokenAxes + 1))
    return emitOpError("expected ") << tokenAxes
                                    << " sizes, and results with the heads "
                                       "and the dim_v of the partial attention";
  if (!getInto().empty() &&
      (!partial.getMaxQueries() || getInto().getTypes() != getResultTypes()))
    return emitOpError("expected 'into' to have the results' types, and the "
                       "partial attention to have max_queries");
  return success();
}
