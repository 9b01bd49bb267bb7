#include "Forward/Operands.h"

#include "fa4/Target/Chip.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

Value fa4::takeColumns(ScalarBuilder &b, Value tile, int64_t first,
                       int64_t count) {
  RankedTensorType type = withExtent(getTileType(tile), 1, count);
  return type == tile.getType() ? tile : SliceOp::create(b, type, tile, first);
}

static std::optional<ChosenKeys> findChosen(ScalarBuilder &b,
                                            const AttentionInputs &inputs,
                                            const Tiling &tiling,
                                            const WorkItem &item) {
  if (!inputs.keyIndices)
    return std::nullopt;
  Value query = b.div(item.firstRow, tiling.rowsPerQuery);
  return ChosenKeys(b, inputs.keyIndices, inputs.index.pageTable,
                    inputs.key.data,
                    {item.batch, item.queries, item.keys, query});
}

OperandLoader::OperandLoader(ScalarBuilder &b, const AttentionInputs &inputs,
                             const Tiling &tiling, const WorkItem &item,
                             QueryRows &rows)
    : chosen(findChosen(b, inputs, tiling, item)), b(b), inputs(inputs),
      tiling(tiling), item(item), rows(rows),
      queryScale(hasRowScales() ? factorize(inputs.query, b.f32(1))
                                : loadGlobalScale(inputs.query, item.head)),
      keyScale(loadGlobalScale(inputs.key, item.kvHead)),
      valueScale(loadGlobalScale(inputs.value, item.kvHead)) {}

// Global scales

OperandLoader::GlobalScale
OperandLoader::loadGlobalScale(const OperandViews &operand, Value ownHead) {
  if (!operand.globalScale || operand.hasScalePerToken)
    return factorize(operand, b.f32(1));
  int64_t rank = getViewType(operand.globalScale).getRank();
  Value group[] = {item.batch, ownHead};
  Value scale = LoadScalarOp::create(b, operand.globalScale,
                                     ArrayRef(group).take_back(rank),
                                     rank == 0 ? Value() : b.f32(1));
  return factorize(operand, scale);
}

OperandLoader::GlobalScale OperandLoader::factorize(const OperandViews &operand,
                                                    Value scale) {
  Value early, beforeTail;
  if (operand.widensWithGlobalScale)
    early = std::exchange(scale, b.f32(1));
  else if (&operand == &inputs.key && inputs.keyTail.data &&
           operand.globalScale)
    beforeTail = std::exchange(scale, b.f32(1));
  if (operand.descale)
    scale = b.createOrFold<arith::MulFOp>(
        LoadScalarOp::create(b, operand.descale,
                             ValueRange{item.batch, item.kvHead}, b.f32(1)),
        scale);
  // Smaller scales let the widening fold its own power of two into them. It has
  // one for bf16, and for f16 too where one warp widens as it multiplies.
  if (operand.wideType && operand.scales &&
      isa<Float8E4M3FNType>(getViewType(operand.scales).getElementType()) &&
      (operand.wideType.isBF16() || tiling.itemsPerCta > 1)) {
    early = b.f32(0x1p-9);
    Value &rest = beforeTail ? beforeTail : scale;
    rest = arith::MulFOp::create(b, rest, b.f32(0x1p9));
  }
  return {early, scale, beforeTail};
}

bool OperandLoader::hasRowScales() const {
  return inputs.query.hasScalePerToken ||
         (tiling.rowsPerQuery > 1 && inputs.query.globalScale &&
          getViewType(inputs.query.globalScale).getRank() != 0);
}

Value OperandLoader::getDotScale(double scale) {
  // An extreme scale usually offsets the operands, whose product is more so.
  Value scaled = b.createOrFold<arith::MulFOp>(queryScale.late, b.f32(scale));
  return b.createOrFold<arith::MulFOp>(scaled, keyScale.late);
}

Value OperandLoader::loadRowScales() {
  if (!hasRowScales())
    return nullptr;
  Value view = inputs.query.globalScale;
  auto load = [&](ArrayRef<Value> x, Value) -> Value {
    SmallVector<Value> at = {item.batch, x[0]};
    if (inputs.query.hasScalePerToken)
      at = locatePerQuery(b, item, x[0], x[1]);
    return LoadScalarOp::create(
        b, view, ArrayRef(at).take_back(getViewType(view).getRank()), b.f32(1));
  };
  return buildMap(b, tiling.rows,
                  {rows.getHeads(), rows.countQueries(b.i32(0))}, load);
}

// Loads

/// TMA is slow for boxes of 32 bytes a row. So a slot that would have several
/// of those gets whole panels of 128 bytes, of which the dot takes a part.
int64_t OperandLoader::widenToPanels(int64_t columns,
                                     const OperandViews &operand) const {
  bool is16Bit =
      getViewType(operand.data).getElementType().getIntOrFloatBitWidth() == 16;
  if (!is16Bit || tiling.itemsPerCta > 1 || columns < kPanelColumns / 2 ||
      columns % (kPanelColumns / 2) == 0)
    return columns;
  return llvm::alignToPowerOf2(columns, kPanelColumns);
}

Factor OperandLoader::load(StringRef name, const OperandViews &operand,
                           const GlobalScale &scale, int64_t tokens,
                           int64_t padded, Reader read) {
  auto loadPart = [&](StringRef suffix, Value view, int64_t columns) {
    auto type = RankedTensorType::get({tokens, columns},
                                      getViewType(view).getElementType());
    return read((name + suffix).str(), type, view);
  };
  int64_t stored = getViewType(operand.data).getShape().back();
  int64_t blocks =
      operand.scales ? getViewType(operand.scales).getShape().back() : 0;
  if (padded && !operand.wideType)
    return {loadPart("", operand.data, padded), nullptr};
  if (!operand.wideType) {
    int64_t columns =
        padColumns(stored, getViewType(operand.data).getElementType());
    if (int64_t wider = widenToPanels(columns, operand); wider > columns) {
      Value whole = loadPart("", operand.data, wider);
      return {SliceOp::create(b, withExtent(getTileType(whole), 1, columns),
                              whole, 0),
              nullptr};
    }
    return {loadPart("", operand.data, columns),
            blocks ? loadPart("_mma_scales", operand.scales,
                              blocks * columns / stored)
                   : Value()};
  }
  if (padded) {
    int64_t values = countValues(RankedTensorType::get(
        {tokens, stored}, getViewType(operand.data).getElementType()));
    stored = stored * padded / values;
    blocks = blocks * padded / values;
  }
  Value codes = loadPart("_codes", operand.data, stored);
  Value scales = blocks ? loadPart("_scales", operand.scales, blocks) : Value();
  auto type = RankedTensorType::get({tokens, countValues(getTileType(codes))},
                                    operand.wideType);
  return {tile::DequantizeOp::create(b, type, b.getStringAttr(name + "_wide"),
                                     codes, scales, scale.early),
          nullptr};
}

Factor OperandLoader::loadKeyTile(StringRef name, const OperandViews &operand,
                                  const GlobalScale &scale,
                                  const TokenRows &where, int64_t padded,
                                  Value valid) {
  auto read = [&](StringRef anchor, RankedTensorType type,
                  Value view) -> Value {
    bool isScales = view == operand.scales;
    if (where.gathered)
      return GatherOp::create(b, type, anchor, view, where.indices,
                              /*aligned=*/!isScales,
                              isScales && operand.isInterleaved);
    return LoadOp::create(b, type, anchor, view, where.indices, where.pieces,
                          valid, where.axis, /*evict=*/nullptr, where.table,
                          /*aligned=*/!isScales,
                          isScales && operand.isInterleaved,
                          /*packed=*/nullptr);
  };
  return load(name, operand, scale, tiling.keys, padded, read);
}

TokenRows OperandLoader::locateKeys(Value first) {
  if (chosen)
    return chosen->locate(first, tiling.keys, item.kvHead);
  if (!inputs.index.pageTable)
    return locateTokens(b, item.keys, item.batch, first, item.kvHead);
  return locatePages(b, inputs.index.pageTable, inputs.key.data, item.batch,
                     first, tiling.keys, item.kvHead);
}

/// Each row is first scaled to the top of the range of f16, which then holds
/// its bf16 values exactly, down to 2^-31 of the largest.
Factor OperandLoader::loadNarrowedQuery() {
  constexpr int64_t kBias = 127, kMantissaBits = 23, kTopExponent = 14;
  ViewType view = getViewType(inputs.query.data);
  auto type = RankedTensorType::get({tiling.rows, view.getShape().back()},
                                    b.getF32Type());
  Value stored = rows.loadQuery("q_codes", type.clone(view.getElementType()),
                                inputs.query.data, inputs.query);
  Value values = ConvertOp::create(b, type, nullptr, stored);
  Value largest =
      ReduceOp::create(b, type.clone(tiling.rows), nullptr, ReduceKind::Max,
                       math::AbsFOp::create(b, values));
  auto findPower = [&](int64_t sign) {
    return buildMap(b, tiling.rows, largest, [&](ArrayRef<Value> x, Value) {
      Value own =
          b.shr(Value(arith::BitcastOp::create(b, b.getI32Type(), x[0])),
                kMantissaBits);
      Value rise =
          b.min(b.sub(kBias + kTopExponent, b.bitAnd(own, 0xFF)), kBias - 1);
      return arith::BitcastOp::create(
          b, b.getF32Type(),
          b.shl(b.add(b.mul(rise, sign), kBias), kMantissaBits));
    });
  };
  values = ScaleRowsOp::create(b, nullptr, values, findPower(1));
  return {ConvertOp::create(b, type.clone(inputs.query.wideType),
                            b.getStringAttr("q_wide"), values),
          nullptr, findPower(-1)};
}

Factor OperandLoader::loadQuery() {
  if (inputs.query.wideType &&
      getViewType(inputs.query.data).getElementType().isBF16())
    return loadNarrowedQuery();
  auto read = [&](StringRef anchor, RankedTensorType type, Value view) {
    return rows.loadQuery(anchor, type, view, inputs.query);
  };
  int64_t padded = tiling.keyColumns;
  if (inputs.keyTail.data)
    padded = llvm::alignToPowerOf2(
        getViewType(inputs.query.data).getShape().back(), kPanelColumns);
  return load("q", inputs.query, queryScale, tiling.rows, padded, read);
}

/// A weight of zero would not hide a NaN past the sequence's end.
Value OperandLoader::countValid(Value firstKey) {
  return inputs.index.kvLengths || inputs.index.keyOffsets
             ? b.sub(item.keys.count, firstKey)
             : nullptr;
}

Factor OperandLoader::loadKey(const TokenRows &where, Value firstKey) {
  Factor key =
      loadKeyTile("k", inputs.key, keyScale, where, tiling.keyColumns,
                  inputs.isValueInKey ? countValid(firstKey) : nullptr);
  keyTile = key.tile;
  keyRows = where;
  return key;
}

Value OperandLoader::loadKeyTail(const TokenRows &where) {
  ViewType type = getViewType(inputs.keyTail.data);
  return loadKeyTile("k_tail", inputs.keyTail, {}, where,
                     padColumns(type.getShape().back(), type.getElementType()),
                     /*valid=*/nullptr)
      .tile;
}

Factor OperandLoader::loadValue(Value firstKey) {
  if (inputs.isValueInKey)
    return {takeColumns(b, keyTile, 0, tiling.valueColumns), nullptr};
  Value valid = countValid(firstKey);
  return loadKeyTile("v", inputs.value, valueScale,
                     chosen ? keyRows : locateKeys(firstKey),
                     tiling.valueColumns, valid);
}

Value OperandLoader::loadPerKey(StringRef anchor, Value view, Value head,
                                Value firstKey) {
  // Padded, so that a warp can load them.
  int64_t count = llvm::alignToPowerOf2(tiling.keys, kWarpThreads);
  SmallVector<Value> at = {item.batch, head, firstKey};
  if (item.keys.start)
    at = {head, b.add(item.keys.start, firstKey)};
  return LoadOp::create(b, RankedTensorType::get({count}, b.getF32Type()),
                        anchor, view, at, getViewType(view).getRank() - 1);
}

Value OperandLoader::loadKeyTerms(Value firstKey) {
  if (!inputs.keyTerm)
    return nullptr;
  return loadPerKey("key_term", inputs.keyTerm, item.head, firstKey);
}

Value OperandLoader::loadKeyScales(Value firstKey) {
  if (!inputs.key.hasScalePerToken)
    return nullptr;
  return loadPerKey("k_global", inputs.key.globalScale, item.kvHead, firstKey);
}
