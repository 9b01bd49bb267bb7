#include "Sequences/Sequences.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

static Value getExtent(ScalarBuilder &b, Value view, int64_t axis) {
  return ExtentOp::create(b, view, axis);
}

static Value loadIndex(ScalarBuilder &b, Value view, ValueRange indices,
                       ScalarBuilder::Int otherwise) {
  return LoadScalarOp::create(b, view, indices, b.i32(otherwise));
}

static int64_t getPageSize(Value cache) {
  return getViewType(cache).getShape()[1];
}

IndexOperands fa4::addIndexInputs(Launch &launch,
                                  const IndexOperands &tensors) {
  return {launch.addInput(tensors.kvLengths),
          launch.addInput(tensors.pageTable),
          launch.addInput(tensors.queryOffsets),
          launch.addInput(tensors.keyOffsets),
          launch.addInput(tensors.queryLengths)};
}

Span fa4::findPacked(ScalarBuilder &b, Value offsets, Value total,
                     Value batch) {
  Value start = b.min(b.max(loadIndex(b, offsets, batch, 0), 0), total);
  Value end = loadIndex(b, offsets, b.add(batch, 1), total);
  return {start, b.sub(b.min(b.max(end, start), total), start)};
}

Value fa4::isSequence(ScalarBuilder &b, Value offsets, Value batch) {
  return b.below(batch, b.sub(getExtent(b, offsets, 0), 1));
}

PackedTile fa4::findPackedTile(ScalarBuilder &b, Value offsets, Value total,
                               Value tile, int64_t rows) {
  Value started = CountBelowOp::create(b, offsets, b.mul(tile, rows), rows,
                                       /*column=*/nullptr);
  Value batch = b.sub(started, 1);
  Span span = findPacked(b, offsets, total, batch);
  Value first = b.add(b.div(span.start, rows), started);
  // Only offsets past the last token make it negative.
  return {batch, span, b.max(b.sub(tile, first), 0)};
}

Value fa4::numberRowTile(ScalarBuilder &b, const Span &span, Value batch,
                         Value query, int64_t rows) {
  Value index = b.div(query, rows);
  if (!span.start)
    return index;
  Value first = b.div(span.start, rows);
  return b.add(b.add(first, b.add(batch, 1)), index);
}

Value fa4::getCapacity(ScalarBuilder &b, const IndexOperands &views,
                       Value keys) {
  if (!views.pageTable)
    return getExtent(b, keys, views.keyOffsets ? 0 : 1);
  // No length is greater, and rounding up to whole tiles does not overflow.
  int64_t mostPages = (INT32_MAX - kMaxTileExtent) / getPageSize(keys);
  return b.mul(b.min(getExtent(b, views.pageTable, 1), mostPages),
               getPageSize(keys));
}

Span fa4::findKeys(ScalarBuilder &b, const IndexOperands &views, Value keys,
                   Value batch) {
  Span span{nullptr, getCapacity(b, views, keys)};
  if (views.keyOffsets)
    span = findPacked(b, views.keyOffsets, span.count, batch);
  return cutShort(b, span, views.kvLengths, batch);
}

Span fa4::cutShort(ScalarBuilder &b, Span span, Value lengths, Value batch) {
  if (lengths)
    span.count = b.min(b.max(loadIndex(b, lengths, batch, 0), 0), span.count);
  return span;
}

TokenRows fa4::locateTokens(ScalarBuilder &b, const Span &span, Value batch,
                            Value first, Value head) {
  if (span.start)
    return {{b.add(span.start, first), head, b.i32(0)}, {}, /*axis=*/0, {}};
  return {{batch, first, head, b.i32(0)}, {}, /*axis=*/1, {}};
}

TokenRows fa4::locatePages(ScalarBuilder &b, Value table, Value cache,
                           Value batch, Value first, int64_t count,
                           Value head) {
  int64_t pageSize = getPageSize(cache), step = std::gcd(pageSize, count);
  if (step % kPieceRows != 0)
    return {{batch, first, head, b.i32(0)}, {}, /*axis=*/1, {}, table};
  TokenRows rows{{}, {}, /*axis=*/1, {}};
  for (int64_t skipped = 0; skipped < count; skipped += step) {
    Value token = b.add(first, skipped);
    Value page = loadIndex(b, table, {batch, b.div(token, pageSize)}, -1);
    Value isMissing = arith::CmpIOp::create(b, arith::CmpIPredicate::uge, page,
                                            getExtent(b, cache, 0));
    rows.missing.push_back(isMissing);
    // TMA would find page 0 even in a cache of none.
    page = b.select(isMissing, -1, page);
    Value row = step == pageSize ? b.i32(0) : b.rem(token, pageSize);
    if (skipped == 0)
      rows.indices = {page, row, head, b.i32(0)};
    else
      rows.pieces.append({page, row});
  }
  return rows;
}
