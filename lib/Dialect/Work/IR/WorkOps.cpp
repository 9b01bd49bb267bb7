#include "fa4/Dialect/Work/IR/Work.h"

#include "fa4/Dialect/FA4/Analysis/FiniteMask.h"
#include "fa4/Dialect/FA4/Analysis/Views.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::work;

#include "fa4/Dialect/Work/IR/WorkDialect.cpp.inc"
#include "fa4/Dialect/Work/IR/WorkEnums.cpp.inc"

#define GET_OP_CLASSES
#include "fa4/Dialect/Work/IR/WorkOps.cpp.inc"

void WorkDialect::initialize() {
  addOperations<PartialAttentionOp, WidenOp, FinishOp>();
}

static SmallVector<Type> inferResultTypes(int64_t heads, const Stored &value) {
  constexpr int64_t kAny = ShapedType::kDynamic;
  auto output = RankedTensorType::get(
      {kAny, heads, value.getDim()}, Float32Type::get(value.data.getContext()));
  Type perRow = output.clone({heads, kAny});
  return {output, perRow, perRow};
}

void PartialAttentionOp::build(OpBuilder &b, OperationState &state, Value query,
                               Value key, Value value, float scale,
                               unsigned functions) {
  Properties &properties = state.getOrAddProperties<Properties>();
  properties.operandSegmentSizes = {1, 1, 1};
  properties.element = TypeAttr::get(getElementTypeOrSelf(query));
  properties.scale = b.getF32FloatAttr(scale);
  state.addOperands({query, key, value});
  state.addTypes(inferResultTypes(Stored::behind(query).getHeads(),
                                  Stored::behind(value)));
  while (state.regions.size() < functions)
    state.addRegion();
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
  Stored value = getStored(*this, getValue(), 2);
  value.channels = getValueInKey();
  return value;
}

bool PartialAttentionOp::needsWideKernel() {
  Stored operands[] = {getStoredQuery(), getStoredKey(), getStoredValue()};
  return getKeyIndices() || getKeyTail() ||
         llvm::any_of(operands, [](const Stored &operand) {
           return operand.getDim() > kMaxNarrowDim || operand.hasF32Scales();
         });
}

FakeQuantizeOp PartialAttentionOp::findValueRounding() {
  auto rounding = getStoredValue().data.getDefiningOp<FakeQuantizeOp>();
  bool agrees = rounding && rounding.getFormat() == getPvFormat() &&
                !getPageTable() && rounding.getLengths() == getKvLengths() &&
                rounding.getCuSeqlens() == getCuSeqlensK();
  return agrees ? rounding : nullptr;
}

StringRef PartialAttentionOp::findObstacleToPacking() {
  if (getKeyTerm())
    return "each has its own key_term";
  if (getSeed())
    return "dropout draws for several queries of one head at once";
  // Such a scale could take Q out of the range of f16.
  if (getStoredQuery().hasScalePerHead() && !getStoredKey().globalScale)
    return "each has its own global scale, beside a 16-bit key";
  return {};
}

FinishOp PartialAttentionOp::getFinish() {
  return cast<FinishOp>(*getOutput().user_begin());
}

PartialAttentionOp PartialAttentionOp::addSibling() {
  FinishOp finish = getFinish();
  auto sibling = cast<PartialAttentionOp>(OpBuilder(finish).clone(**this));
  finish.getPartsMutable().append(sibling.getResults());
  return sibling;
}

std::optional<int64_t> PartialAttentionOp::findQueryBound() {
  int64_t queries = getStoredQuery().getType().getShape().end()[-3];
  if (!getCuSeqlensQ() && ShapedType::isStatic(queries))
    return queries;
  return getMaxSeqlenQ();
}

int64_t PartialAttentionOp::countTileQueries(int64_t heads) {
  tile::Schedule schedule(getScheduleAttr());
  int64_t rows = schedule.rows.value_or(0) / schedule.parts.value_or(1);
  // Each query has keys of its own.
  if (getKeyIndices())
    return heads <= rows ? 1 : 0;
  if (rows % heads == 0)
    return rows / heads;
  // A second TMA box fills the spare rows, so they must start at 128 bytes.
  Stored query = getStoredQuery();
  int64_t bytes = query.getDim() * query.getType().getElementTypeBitWidth() / 8;
  int64_t alignment = 128 / std::gcd<int64_t>(bytes, 128);
  int64_t step = alignment / std::gcd(alignment, heads);
  return rows / heads / step * step;
}

constexpr size_t kMaxTiledOps = 128;

/// Whether `read` takes the query and the key for its last two indices, and for
/// any others the batch entry, the head or a constant.
static bool readsTile(tensor::ExtractOp read, ScalarFunction function) {
  auto indices = llvm::map_to_vector(read.getIndices(), [](Value index) {
    auto cast = index.getDefiningOp<arith::IndexCastOp>();
    return cast ? cast.getIn() : index;
  });
  auto isShared = [&](Value index) {
    return index == function.getBatch() || index == function.getHead() ||
           matchPattern(index, m_Constant());
  };
  return indices.size() >= 2 && indices.size() <= ScalarFunction::kIndices &&
         indices.back() == function.getKey() &&
         indices.end()[-2] == function.getQuery() &&
         llvm::all_of(ArrayRef(indices).drop_back(2), isShared);
}

bool PartialAttentionOp::masksByScore() {
  std::optional<FiniteMask> mask = FiniteMask::find(getScoreMod());
  float scale = getScale().convertToFloat();
  // The lowest scores are compressed to be divided by the scale, and an LSE
  // would show that.
  return getFiniteMask() && mask && mask->isAll && scale >= 0x1p-7 &&
         scale <= 0x1p7 && !getFinish().getLse() && !getQueryTerm() &&
         !getKeyTerm() && !getQDescale() && !getKDescale() &&
         !getStoredQuery().globalScale && !getStoredKey().globalScale;
}

SmallVector<Operation *> PartialAttentionOp::findTiledReads() {
  SmallVector<Operation *> found;
  for (ScalarFunction function : {getScoreMod(), getMaskMod()}) {
    // A large function is a loop over the columns, which cannot index
    // registers.
    if (!function || (function.isScore() && masksByScore()) ||
        (!function.isScore() &&
         !llvm::hasNItemsOrLess(function.getBody(), kMaxTiledOps)))
      continue;
    auto reads = function.getBody().getOps<tensor::ExtractOp>();
    auto first = llvm::find_if(reads, [&](tensor::ExtractOp read) {
      return read.getType().getIntOrFloatBitWidth() <= 32 &&
             isa<BlockArgument>(stripViews(read.getTensor())) &&
             readsTile(read, function);
    });
    if (first != reads.end())
      found.push_back(*first);
  }
  return found;
}

static LogicalResult verifyStored(PartialAttentionOp op, StringRef name,
                                  ValueRange parts, bool isVarlen) {
  if (parts.empty() || parts.size() > 3)
    return op.emitOpError("expected one to three tensors for ") << name;
  Stored stored(parts, /*isInterleaved=*/false);
  RankedTensorType type = stored.getType();
  if (!stored.format &&
      (type.getElementType() != op.getElement() || stored.scales ||
       (stored.globalScale &&
        !getElementTypeOrSelf(stored.globalScale).isF32())))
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
  if (getValueInKey() && !llvm::equal(getValue(), getKey()))
    return emitOpError("expected value to repeat key with value_in_key");
  if (getKeyIndices() &&
      (getBalanced() || getTileMap() || getSeed() || adjustsColumns()))
    return emitOpError(
        "expected no balanced, tile_map, seed or key_term with key_indices");
  if (!getSeed() != !getDropoutP())
    return emitOpError("expected seed and dropout_p together");
  if (getBalanced() && getSplits())
    return emitOpError("expected splits or balanced, but got both");
  if (getBatchInvariant() && (getSplits() || getTileMap()))
    return emitOpError("expected no splits or tile_map with batch_invariant");
  if (SmallVector<Type> types = inferResultTypes(getHeads(), getStoredValue());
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

LogicalResult WidenOp::verify() {
  RankedTensorType type = getResult().getType();
  if (!lookupFormat(getElementTypeOrSelf(getCodes()),
                    getScales() ? getElementTypeOrSelf(getScales()) : Type()))
    return emitOpError("expected the codes and scales of a format");
  if (type.getRank() != getCodes().getType().getRank() || type.getRank() < 3 ||
      !type.isDynamicDim(0) ||
      type.getShape().back() % kQuantizedDimMultiple != 0)
    return emitOpError(
        "expected a result like the codes, with a dynamic first axis");
  if (!getPageTable() != !getNewTable() ||
      (getKvLengths() && type.getRank() != 4) ||
      (!getKvLengths() && (getPageTable() || getCuSeqlensQ())) ||
      !getCuSeqlensQ() != !getMinQueries())
    return emitOpError(
        "expected a new table exactly with a page_table, min_queries "
        "exactly with cu_seqlens_q, and kv_lengths with any other index "
        "operand");
  return success();
}

/// How many results a partial attention has.
constexpr size_t kResults = 3;

SmallVector<PartialAttentionOp, 2> FinishOp::getPartials() {
  SmallVector<PartialAttentionOp, 2> partials;
  for (size_t first = 0; first < getParts().size(); first += kResults)
    partials.push_back(getParts()[first].getDefiningOp<PartialAttentionOp>());
  return partials;
}

/// Whether the two differ only in how they divide the work. Alternatives may
/// also read other copies of their operands.
static bool areSiblings(PartialAttentionOp x, PartialAttentionOp y) {
  auto getTensors = [](PartialAttentionOp op) {
    return llvm::filter_to_vector(op->getOperands(), tile::isTile);
  };
  return x.getScale() == y.getScale() &&
         x.getResultTypes() == y.getResultTypes() &&
         (getTensors(x) == getTensors(y) || (x.getWhen() && y.getWhen()));
}

LogicalResult FinishOp::verify() {
  SmallVector<PartialAttentionOp> partials = getPartials();
  SmallVector<Value> results;
  for (PartialAttentionOp partial : partials)
    if (partial &&
        areSiblings(partial, partials.front() ? partials.front() : partial))
      llvm::append_range(results, partial.getResults());
  if (results.empty() || !llvm::equal(results, getParts()))
    return emitOpError("expected the results of 'fa4_work.partial_attention' "
                       "ops with the same tensors");
  DenseMap<Value, int64_t> planned;
  if (llvm::any_of(partials, [&](PartialAttentionOp op) {
        return op.isPlanned() && ++planned[op.getWhen()] > kMaxPlanned;
      }))
    return emitOpError("expected at most ")
           << kMaxPlanned << " partial attentions to share a work plan";
  PartialAttentionOp partial = partials.front();
  ArrayRef<int64_t> shape = getOutput().getType().getShape();
  size_t tokenAxes = partial.getCuSeqlensQ() ? 1 : 2;
  int64_t perToken[] = {partial.getHeads(), partial.getStoredValue().getDim()};
  if (getSizes().size() != tokenAxes || shape.size() != tokenAxes + 2 ||
      shape.take_back(2) != ArrayRef(perToken) ||
      (getLse() && getLse().getType().getShape().size() != tokenAxes + 1))
    return emitOpError("expected ") << tokenAxes
                                    << " sizes, and results with the heads "
                                       "and the dim_v of the partial attention";
  return success();
}
