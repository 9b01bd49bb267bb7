#include "WorkItem.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// The axes of a partial result.
enum : uint8_t { kSplitAxis, kSequenceAxis, kRowAxis = 3 };

namespace {
class Finder {
public:
  Finder(ScalarBuilder &b, AttentionOp op, const AttentionViews &views,
         const Tiling &tiling)
      : b(b), op(op), views(views), tiling(tiling),
        offsets(views.index.queryOffsets),
        group(op.getHeads() / op.getKvHeads()) {}

  WorkItem find() {
    rest = tiling.packsHeads ? Value(WarpItemOp::create(b))
                             : Value(WorkItemOp::create(b));
    item.queries.count = extent(views.query.data, offsets ? 0 : 1);
    if (tiling.packsHeads)
      orderPackedHeads();
    else if (offsets)
      orderPackedQueries();
    else
      orderDense();
    if (!item.firstOfAll)
      item.firstOfAll = item.firstRow;
    item.keys = findKeys(b, views.index, views.key.data, item.batch);
    if (hasWork)
      item.keys.count = b.select(hasWork, item.keys.count, 0);
    return item;
  }

private:
  Value extent(Value view, int64_t axis) {
    return ExtentOp::create(b, view, axis);
  }

  /// Takes the next digit of the item's number, fastest first.
  Value peel(ScalarBuilder::Int count) {
    Value digit = b.rem(rest, count);
    rest = b.div(rest, count);
    return digit;
  }

  /// The warps of a CTA read the same keys or those of neighbouring heads,
  /// whose scales share sectors of L1.
  void orderPackedHeads() {
    Value rowTile;
    if (!offsets)
      rowTile = peel(b.ceilDiv(extent(views.lse, kRowAxis), tiling.rows));
    item.kvHead = peel(op.getKvHeads());
    item.head = b.mul(item.kvHead, group);
    item.splits = extent(views.lse, kSplitAxis);
    item.split = item.place[0] = peel(item.splits);
    // Later tiles of packed queries are often empty, and so fill whole CTAs.
    Value sequences = extent(views.lse, kSequenceAxis);
    item.batch = item.place[1] = offsets ? peel(sequences) : rest;
    item.firstRow = b.mul(offsets ? rest : rowTile, tiling.rows);
    hasWork = b.less(item.batch, sequences);
    if (tiling.dealsSplits) {
      auto dealt = DealOp::create(b, views.index.kvLengths, item.splits,
                                  kMinSplitKeys, item.split);
      item.batch = dealt.getOwner();
      item.split = b.sub(item.split, dealt.getFirst());
      item.splits = dealt.getCount();
      hasWork = arith::AndIOp::create(
          b, hasWork, b.less(item.batch, extent(views.index.kvLengths, 0)));
    }
    if (offsets)
      findPackedRows();
    SkipUnlessOp::create(b, hasWork);
  }

  void findPackedRows() {
    item.queries = findPacked(b, offsets, item.queries.count, item.batch);
    Value &count = item.queries.count;
    count = b.select(b.less(tiling.fewQueries, count), 0, count);
    hasWork = arith::AndIOp::create(b, hasWork,
                                    b.less(item.firstRow, b.mul(count, group)));
  }

  /// A sequence's longest tiles go first, and for L2 one KV head at a time.
  void orderPackedQueries() {
    Value total = item.queries.count;
    Value tiles = b.add(b.add(b.div(total, tiling.rows), extent(offsets, 0)),
                        kSpareTiles - 1);
    int64_t together = tiling.ordersForL2 ? group : op.getHeads();
    Value inGroup = peel(together);
    Value tile = b.sub(b.sub(tiles, 1), peel(tiles));
    item.head = b.add(b.mul(rest, together), inGroup);
    item.kvHead = b.div(item.head, group);

    PackedTile found = findPackedTile(b, offsets, total, tile, tiling.rows);
    Value isReal = isSequence(b, offsets, found.batch);
    item.batch = b.select(isReal, found.batch, -1);
    item.firstRow = b.mul(found.index, tiling.rows);
    item.queries = found.span;
    Value &count = item.queries.count;
    Value isElsewhere =
        arith::AndIOp::create(b, isReal, b.less(count, tiling.fewQueries + 1));
    count = b.select(isElsewhere, 0, count);
    Value hasRows = b.less(item.firstRow, count);
    SkipUnlessOp::create(b, hasRows);
    hasWork = arith::AndIOp::create(b, isReal, hasRows);
  }

  /// How many KV heads' keys and values fit in two thirds of L2.
  Value countHeadsInL2() {
    Value keys = b.div(Value(L2BytesOp::create(b)), tiling.keyBytes * 3 / 2);
    Value capacity = getCapacity(b, views.index, views.key.data);
    return b.max(b.div(keys, b.max(capacity, 1)), 1);
  }

  void orderDense() {
    Value rank = peel(tiling.together);
    int64_t rows = tiling.rows * tiling.together;
    if (tiling.splitsKeys) {
      item.splits = extent(views.lse, kSplitAxis);
      item.split = item.place[0] = peel(item.splits);
    }
    Value tiles = b.ceilDiv(item.queries.count, rows);
    Value tile;
    if (!op.getMaskMod()) {
      tile = peel(tiles);
    } else {
      Value kvHeads = b.mul(extent(views.query.data, 0), op.getKvHeads());
      Value last =
          tiling.ordersForL2 ? b.min(countHeadsInL2(), kvHeads) : kvHeads;
      std::tie(rest, tile) = orderByHeadThenLength(
          b, rest, tiles, b.mul(kvHeads, group), b.mul(last, group));
      tile = b.sub(b.sub(tiles, 1), tile);
    }
    item.head = peel(op.getHeads());
    item.batch = item.place[1] = rest;
    item.kvHead = b.div(item.head, group);
    item.firstOfAll = b.mul(tile, rows);
    item.firstRow = b.add(item.firstOfAll, b.mul(rank, tiling.rows));
  }

  ScalarBuilder &b;
  AttentionOp op;
  const AttentionViews &views;
  const Tiling &tiling;
  Value offsets;
  int64_t group;

  WorkItem item;
  Value rest;
  /// Null if every item has.
  Value hasWork;
};
} // namespace

WorkItem fa4::findWorkItem(ScalarBuilder &b, AttentionOp op,
                           const AttentionViews &views, const Tiling &tiling) {
  return Finder(b, op, views, tiling).find();
}

std::pair<Value, Value> fa4::orderByHeadThenLength(ScalarBuilder &b, Value item,
                                                   Value tiles, Value heads,
                                                   Value last) {
  Value own = b.div(item, tiles), first = b.min(own, b.sub(heads, last));
  Value together = b.select(b.less(own, b.sub(heads, last)), 1, last);
  Value index = b.sub(item, b.mul(first, tiles));
  Value head = b.add(first, b.rem(index, together));
  return {head, b.div(index, together)};
}
