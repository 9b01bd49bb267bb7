#include "Forward/Scores.h"

#include "Masks/TileMap.h"
#include "Plan/Chunks.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// The scale that multiplies scores last. Only a positive one keeps their
/// order, and so can wait for the softmax.
static double getLateScale(const AttentionInputs &inputs) {
  double scale = inputs.scale;
  if (inputs.modifiesScores())
    return scale;
  return scale == 0 ? 1 : std::abs(scale);
}

Scores::Scores(ScalarBuilder &b, const AttentionInputs &inputs,
               const Tiling &tiling, const WorkItem &item, QueryRows &queryRows,
               OperandLoader &loader)
    : b(b), inputs(inputs), tiling(tiling), item(item), queryRows(queryRows),
      loader(loader), rows(findRows()),
      mask(b, *inputs.mask, inputs.captures, rows),
      dotScale(loader.getDotScale(inputs.keyTerm ? 1 : getLateScale(inputs))),
      rowScales(loader.loadRowScales()) {
  if (rowScales && inputs.keyTerm)
    dotScale = timesRows(dotScale, std::exchange(rowScales, nullptr));
  findTiles();
  query = loader.loadQuery();
  // Only a quantized Q has stored row scales, and that is never narrowed.
  if (query.rowScales)
    rowScales = query.rowScales;
}

Rows Scores::findRows() {
  int64_t heads = tiling.rowsPerQuery;
  Value first = b.div(item.firstOfAll, heads);
  Value last =
      b.div(b.add(item.firstOfAll, tiling.getUsedRows() * tiling.together - 1),
            heads);
  last = b.min(last, b.sub(item.queries.count, 1));
  // Items with adjacent heads must plainly agree on their tiles.
  Value head = inputs.mask->usesHead ? item.head : b.i32(0);
  return {item.batch,         head,           heads, first, last,
          item.queries.count, item.keys.count};
}

Interval Scores::findChunk() {
  if (!item.splits)
    return {b.i32(0), rows.keys};
  int64_t length = countChunkKeys(tiling.keys);
  Value first = b.mul(item.split, length);
  Value isLast = b.equal(b.add(item.split, 1), item.splits);
  return {first, b.select(isLast, rows.keys, b.add(first, length))};
}

/// The tiles are those of the list, and any of them may hold hidden keys.
void Scores::findChosenTiles() {
  Value entries = loader.chosen->count(), all = b.ceilDiv(entries, tiling.keys);
  tiles = {all, all, [](ScalarBuilder &, Value position) { return position; }};
  if (item.splits)
    tiles = addSpareTile(b, takeShare(b, tiles, item.split, item.splits),
                         entries, tiling.keys);
}

void Scores::findTiles() {
  if (loader.chosen)
    return findChosenTiles();
  if (inputs.isInvariant) {
    tiles = orderKeyTiles(b, inputs.mask->isSolved() ? &mask : nullptr,
                          tiling.keys, findChunk());
  } else if (inputs.tileLists) {
    tiles = readKeyTiles(b, inputs.tileLists, rows, item.queries,
                         tiling.getListTiling());
  } else if (inputs.mask->isSolved()) {
    tiles = solveKeyTiles(b, mask, tiling.keys);
  } else {
    Value all = b.ceilDiv(rows.keys, tiling.keys);
    tiles = {all, all,
             [](ScalarBuilder &, Value position) { return position; }};
  }
  if (item.splits && !inputs.isInvariant)
    tiles = takeShare(b, tiles, item.split, item.splits);
  tiles = addSpareTile(b, tiles, rows.keys, tiling.keys);
  // Saying that only the last keys can be ragged spares a copy of the loop.
  if (!*inputs.mask)
    tiles.masked = b.min(tiles.masked, 1);
}

Value Scores::getFactor() {
  if (inputs.modifiesScores())
    return b.f32(1);
  if (inputs.keyTerm)
    return b.f32(getLateScale(inputs));
  return rowScales ? timesRows(dotScale, rowScales) : dotScale;
}

Value Scores::timesRows(Value scalar, Value vector) {
  return arith::MulFOp::create(
      b, vector, BroadcastOp::create(b, vector.getType(), scalar));
}

Value Scores::findFirstKey(Value iteration) {
  Value tile = tiles.at(b, iteration);
  if (inputs.mask->finite) {
    isCausalTile = b.less(kCausalTile - 1, tile);
    tile = b.bitAnd(tile, kCausalTile - 1);
  }
  return b.mul(tile, tiling.keys);
}

/// Takes a score back to the units of a dot, where the lowest would overflow.
/// Of those only the order counts, and that is kept.
static Value unscale(ScalarBuilder &b, Value score, double scale) {
  Value compressed =
      math::FmaOp::create(b, score, b.f32(0x1p-8), b.f32(-0x1p90));
  return arith::MulFOp::create(
      b, arith::MaximumFOp::create(b, score, compressed), b.f32(1 / scale));
}

/// Regions count on a key that is not negative, even where it is hidden.
Value Scores::findKey(Value firstKey, Value column) {
  Value own = b.add(firstKey, column);
  return loader.chosen ? b.max(loader.chosen->findKey(own), 0) : own;
}

Value Scores::modify(Value dots, Value firstKey) {
  auto times = [&](Value x, Value y) {
    return b.createOrFold<arith::MulFOp>(x, y);
  };
  Value scale = b.f32(inputs.scale);
  Value factor = inputs.keyTerm ? scale : dotScale;
  Value offset = b.sub(rows.keys, rows.queries);
  TiledRead bias = loadTile(b, "bias", inputs.biasRead, getTileType(dots),
                            {item.batch, item.head, item.firstRow, firstKey},
                            inputs.captures);
  auto body = [&](ArrayRef<Value> x, Value column) {
    Point point{item.batch, x[1],    x[2],           findKey(firstKey, column),
                offset,     nullptr, {bias.op, x[4]}};
    point.score = times(x[0], x[3] ? times(x[3], factor) : factor);
    if (inputs.queryTerm) {
      Value term = LoadScalarOp::create(
          b, inputs.queryTerm, locatePerQuery(b, item, point.head, point.query),
          b.f32(0));
      point.score = arith::AddFOp::create(b, point.score, times(term, scale));
    }
    ScalarFunction function = inputs.scoreMod;
    if (!function)
      return point.score;
    Value score =
        evaluate(b, function, function.getResult(), point, inputs.captures);
    return inputs.masksByScore ? unscale(b, score, inputs.scale) : score;
  };
  return buildMap(b, getTileType(dots).getShape(),
                  {dots, queryRows.getHeads(), queryRows.countQueries(b.i32(0)),
                   rowScales, bias.value},
                  body);
}

Value Scores::modifyIfListed(Value dots, Value iteration, Value firstKey) {
  Value pending = b.sub(tiles.masked, iteration);
  Value needed = b.select(isCausalTile, b.i1(false), b.less(0, pending));
  return ShortcutOp::create(b, modify(dots, firstKey), dots, needed, pending);
}

Value Scores::hideMissingPages(Value scores, const TokenRows &where,
                               Value firstKey) {
  // A warp that loads its own keys has looked those pages up already.
  if (tiling.itemsPerCta > 1 && !where.missing.empty())
    return HidePiecesOp::create(b, scores, where.missing);
  Value cache = inputs.key.data;
  return HideMissingOp::create(b, scores, inputs.index.pageTable, item.batch,
                               firstKey, ExtentOp::create(b, cache, 0),
                               getViewType(cache).getShape()[1]);
}

/// Whoever loads the keys finds which of them count, so that the softmax need
/// not wait for the list. Only a mask that differs among the heads is left to
/// it.
Value Scores::hideUnlisted(Value scores, const TokenRows &where,
                           Value firstEntry) {
  RankedTensorType type = getTileType(scores);
  bool isShared = *inputs.mask && !inputs.mask->usesHead;
  auto flag = [&](ArrayRef<Value> x, Value) {
    Value key = x[0], counts = b.less(-1, key);
    if (isShared)
      counts = b.bitAnd(counts,
                        mask.keeps(item.head, rows.firstQuery, b.max(key, 0)));
    return b.select(counts, b.f32(1), b.f32(0));
  };
  Value flags = AddColumnsOp::create(
      b, "add_term", BroadcastOp::create(b, type, b.f32(1)),
      buildMap(b, tiling.keys, where.gathered, flag, "listed"),
      /*factor=*/nullptr, /*terms=*/nullptr);
  auto keeps = [&](ArrayRef<Value> x, Value column) {
    Value counts =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, x[0], b.f32(0));
    if (!*inputs.mask || isShared)
      return counts;
    return b.bitAnd(
        counts, mask.keeps(x[1], rows.firstQuery, findKey(firstEntry, column)));
  };
  return MaskOp::create(
      b, scores,
      buildMap(b, type.getShape(), {flags, queryRows.getHeads()}, keeps),
      /*pending=*/b.i32(1));
}

Value Scores::multiply(const TokenRows &where, Value firstKey) {
  auto type = RankedTensorType::get({tiling.rows, tiling.keys}, b.getF32Type());
  Factor key = loader.loadKey(where, firstKey);
  SmallVector<Value> scales;
  if (key.scales)
    scales = {query.scales, key.scales};
  Value lhs = query.tile, rhs = key.tile, ofTail;
  if (inputs.keyTail.data) {
    auto getDim = [](const OperandViews &operand) {
      return getViewType(operand.data).getShape().back();
    };
    int64_t first = getDim(inputs.query) - getDim(inputs.keyTail);
    Value tail = loader.loadKeyTail(where);
    ofTail = DotOp::create(
        b, type, "qk_tail",
        takeColumns(b, lhs, first, getTileType(tail).getDimSize(1)), tail,
        /*transposed=*/true, /*acc=*/Value(), ValueRange());
    lhs = takeColumns(b, lhs, 0, first);
    rhs = takeColumns(b, rhs, 0, first);
  }
  Value factor = loader.getScaleBeforeTail();
  Value dots = DotOp::create(b, type, "qk", lhs, rhs, /*transposed=*/true,
                             factor ? Value() : ofTail, scales);
  if (!factor)
    return dots;
  return math::FmaOp::create(b, dots, BroadcastOp::create(b, type, factor),
                             ofTail);
}

Value Scores::compute(Value iteration, Value firstKey) {
  TokenRows where = loader.locateKeys(firstKey);
  Value scores = multiply(where, firstKey);
  RankedTensorType type = getTileType(scores);
  Value keyScales = loader.loadKeyScales(firstKey);
  if (Value terms = loader.loadKeyTerms(firstKey); terms || keyScales)
    scores = AddColumnsOp::create(b, "add_term", scores, keyScales,
                                  terms ? dotScale : nullptr, terms);
  if (inputs.masksByScore)
    scores = modifyIfListed(scores, iteration, firstKey);
  else if (inputs.modifiesScores())
    scores = modify(scores, firstKey);
  else if (!(inputs.scale > 0))
    scores = arith::MulFOp::create(
        b, scores,
        BroadcastOp::create(b, type, b.f32(inputs.scale < 0 ? -1 : 0)));
  if (loader.chosen)
    return hideUnlisted(scores, where, firstKey);
  if (inputs.index.pageTable)
    scores = hideMissingPages(scores, where, firstKey);

  Value heads = queryRows.getHeads(),
        queries = queryRows.countQueries(b.i32(0));
  Value pending = b.sub(tiles.masked, iteration);
  // A tile that needs no mask gets zeros from past the end, which cost no
  // traffic.
  Value firstRow =
      b.select(b.less(0, pending), item.firstRow, item.queries.count);
  TiledRead flags =
      loadTile(b, "mask", inputs.maskRead, type,
               {item.batch, item.head, firstRow, firstKey}, inputs.captures);
  Value keep = mask.buildTile(heads, queries, firstKey, tiling.keys, flags,
                              isCausalTile);
  return MaskOp::create(b, scores, keep, pending);
}
