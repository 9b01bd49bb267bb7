#include "Forward/WorkOrder.h"

#include "fa4/Dialect/Work/IR/Work.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// The axes of a partial result.
enum : uint8_t { kSplitAxis, kSequenceAxis, kRowAxis = 3 };

static Value extent(ScalarBuilder &b, Value view, int64_t axis) {
  return ExtentOp::create(b, view, axis);
}

namespace {
/// The digits of an item's number.
struct Digits {
  Digits(ScalarBuilder &b, const Tiling &tiling)
      : b(b), rest(tiling.itemsPerCta > 1 ? Value(WarpItemOp::create(b))
                                          : Value(WorkItemOp::create(b))) {}

  /// Takes the fastest digit that is left.
  Value peel(ScalarBuilder::Int count) {
    Value digit = b.rem(rest, count);
    rest = b.div(rest, count);
    return digit;
  }

  ScalarBuilder &b;
  Value rest;
};

class OrderBase : public WorkOrder, protected WorkSpace {
protected:
  explicit OrderBase(const WorkSpace &space)
      : WorkSpace(space), heads(inputs.heads / tiling.rowsPerQuery),
        group(heads / inputs.kvHeads) {}

  void setHead(ScalarBuilder &b, WorkItem &item, Value packedHead) const {
    item.place[2] = packedHead;
    item.head = b.mul(packedHead, tiling.rowsPerQuery);
    item.kvHead = b.div(packedHead, group);
  }

  void peelSplit(ScalarBuilder &b, WorkItem &item, Digits &digits) const {
    if (!parts.view)
      return;
    item.splits = extent(b, parts.view, kSplitAxis);
    item.split = item.place[0] = digits.peel(item.splits);
  }

  Value timesSplits(HostBuilder &host, Value items) const {
    return parts.view ? host.mul(items, parts.sizes[kSplitAxis].value) : items;
  }

  void findOwnKeys(ScalarBuilder &b, WorkItem &item, Value hasWork) const {
    item.keys = findKeys(b, inputs.index, inputs.key.data, item.batch);
    item.keys.count = b.select(hasWork, item.keys.count, 0);
  }

  /// Packed heads count as one, in all and in the group of a KV head.
  int64_t heads, group;
};

class DenseOrder : public OrderBase {
public:
  DenseOrder(const WorkSpace &space, std::optional<int64_t> l2KeyBytes)
      : OrderBase(space), l2KeyBytes(l2KeyBytes) {}

  /// Items that go together are all there, even if some have no rows.
  Value countItems(HostBuilder &host) const override {
    Value rows = host.mul(sequences.queries.value, tiling.rowsPerQuery);
    Value tiles = host.mul(host.ceilDiv(rows, tiling.rows * tiling.together),
                           tiling.together);
    return timesSplits(host,
                       host.mul(host.mul(sequences.batch.value, tiles), heads));
  }

  WorkItem findItem(ScalarBuilder &b) const override {
    Digits digits(b, tiling);
    WorkItem item;
    item.queries.count = extent(b, inputs.query.data, 1);
    Value rank = digits.peel(tiling.together);
    peelSplit(b, item, digits);
    int64_t rows = tiling.rows * tiling.together;
    Value tiles =
        b.ceilDiv(b.mul(item.queries.count, tiling.rowsPerQuery), rows);
    Value tile = inputs.mask->function ? peelLongestFirst(b, digits, tiles)
                                       : digits.peel(tiles);
    Value head = digits.peel(heads);
    item.batch = item.place[1] = digits.rest;
    setHead(b, item, head);
    item.firstOfAll = b.mul(tile, rows);
    item.firstRow = b.add(item.firstOfAll, b.mul(rank, tiling.rows));
    findOwnKeys(b, item, b.i1(true));
    return item;
  }

private:
  Value peelLongestFirst(ScalarBuilder &b, Digits &digits, Value tiles) const {
    Value kvHeads = b.mul(extent(b, inputs.query.data, 0), inputs.kvHeads);
    Value last = l2KeyBytes ? b.min(countHeadsInL2(b), kvHeads) : kvHeads;
    Value tile;
    std::tie(digits.rest, tile) = orderByHeadThenLength(
        b, digits.rest, tiles, b.mul(kvHeads, group), b.mul(last, group));
    return b.sub(b.sub(tiles, 1), tile);
  }

  /// How many KV heads' keys and values fit in two thirds of L2.
  Value countHeadsInL2(ScalarBuilder &b) const {
    Value keys = b.div(Value(L2BytesOp::create(b)), *l2KeyBytes * 3 / 2);
    Value capacity = getCapacity(b, inputs.index, inputs.key.data);
    return b.max(b.div(keys, b.max(capacity, 1)), 1);
  }

  std::optional<int64_t> l2KeyBytes;
};

class VarlenOrder : public OrderBase {
public:
  VarlenOrder(const WorkSpace &space, int64_t minQueries, int64_t adjacentHeads)
      : OrderBase(space), minQueries(minQueries), adjacentHeads(adjacentHeads) {
  }

  Value countItems(HostBuilder &host) const override {
    Value items = host.mul(sequences.countRowTiles(host, tiling.rows), heads);
    // Without tokens, even the spare tiles need not run.
    return host.mul(items, host.min(sequences.queries.value, 1));
  }

  /// A sequence's last tiles, which a causal mask makes longest, go first.
  WorkItem findItem(ScalarBuilder &b) const override {
    Digits digits(b, tiling);
    Value offsets = inputs.index.queryOffsets;
    Value total = extent(b, inputs.query.data, 0);
    Value tiles = b.add(b.add(b.div(total, tiling.rows), extent(b, offsets, 0)),
                        kSpareTiles - 1);
    Value inGroup = digits.peel(adjacentHeads);
    Value last = b.sub(tiles, 1), tile = b.sub(last, digits.peel(tiles));
    WorkItem item;
    setHead(b, item, b.add(b.mul(digits.rest, adjacentHeads), inGroup));

    PackedTile found = findPackedTile(b, offsets, total, tile, tiling.rows);
    Value isReal = isSequence(b, offsets, found.batch);
    item.batch = b.select(isReal, found.batch, -1);
    item.firstOfAll = item.firstRow = b.mul(found.index, tiling.rows);
    item.queries = found.span;
    Value &count = item.queries.count;
    count = b.select(b.bitAnd(isReal, b.less(count, minQueries)), 0, count);
    Value hasRows = b.less(item.firstRow, count);
    SkipUnlessOp::create(b, hasRows);
    findOwnKeys(b, item, b.bitAnd(isReal, hasRows));
    return item;
  }

private:
  int64_t minQueries, adjacentHeads;
};

class DecodeOrder : public OrderBase {
public:
  DecodeOrder(const WorkSpace &space, int64_t maxQueries, Value balancedBy)
      : OrderBase(space), maxQueries(maxQueries), balancedBy(balancedBy) {}

  /// The last CTA may have a few items too many.
  Value countItems(HostBuilder &host) const override {
    Value rows = parts.view
                     ? parts.sizes[kRowAxis].value
                     : host.mul(sequences.queries.value, tiling.rowsPerQuery);
    Value batch =
        parts.view ? parts.sizes[kSequenceAxis].value : sequences.batch.value;
    Value items =
        timesSplits(host, host.mul(host.ceilDiv(rows, tiling.rows), heads));
    return host.ceilDiv(host.mul(items, batch), tiling.itemsPerCta);
  }

  WorkItem findItem(ScalarBuilder &b) const override {
    Digits digits(b, tiling);
    Value offsets = inputs.index.queryOffsets;
    WorkItem item;
    item.queries.count = extent(b, inputs.query.data, offsets ? 0 : 1);
    Value rowTile;
    if (!offsets)
      rowTile = digits.peel(b.ceilDiv(
          b.mul(item.queries.count, tiling.rowsPerQuery), tiling.rows));
    setHead(b, item, digits.peel(heads));
    peelSplit(b, item, digits);
    // Later tiles of varlen queries are often empty, and so fill whole CTAs.
    Value batch = parts.view ? extent(b, parts.view, kSequenceAxis)
                             : extent(b, inputs.query.data, 0);
    item.batch = item.place[1] = offsets ? digits.peel(batch) : digits.rest;
    item.firstOfAll = item.firstRow =
        b.mul(offsets ? digits.rest : rowTile, tiling.rows);
    Value hasWork = b.less(item.batch, batch);
    if (balancedBy)
      hasWork = b.bitAnd(hasWork, findOwner(b, item));
    if (offsets)
      hasWork = b.bitAnd(hasWork, findVarlenRows(b, item));
    SkipUnlessOp::create(b, hasWork);
    findOwnKeys(b, item, hasWork);
    return item;
  }

private:
  /// Finds the sequence that has the item's split, and gives whether one does.
  Value findOwner(ScalarBuilder &b, WorkItem &item) const {
    auto share = BalanceOp::create(b, balancedBy, item.splits,
                                   work::kMinSplitKeys, item.split);
    item.batch = share.getOwner();
    item.split = b.sub(item.split, share.getFirst());
    item.splits = share.getCount();
    return b.less(item.batch, extent(b, balancedBy, 0));
  }

  /// Finds the sequence's queries, and gives whether the item has any of them.
  Value findVarlenRows(ScalarBuilder &b, WorkItem &item) const {
    item.queries = findPacked(b, inputs.index.queryOffsets, item.queries.count,
                              item.batch);
    Value &count = item.queries.count;
    count = b.select(b.less(maxQueries, count), 0, count);
    return b.less(item.firstRow, b.mul(count, tiling.rowsPerQuery));
  }

  int64_t maxQueries;
  Value balancedBy;
};
} // namespace

std::unique_ptr<WorkOrder> fa4::orderDense(const WorkSpace &space,
                                           std::optional<int64_t> l2KeyBytes) {
  return std::make_unique<DenseOrder>(space, l2KeyBytes);
}

std::unique_ptr<WorkOrder> fa4::orderVarlen(const WorkSpace &space,
                                            int64_t minQueries,
                                            int64_t adjacentHeads) {
  return std::make_unique<VarlenOrder>(space, minQueries, adjacentHeads);
}

std::unique_ptr<WorkOrder>
fa4::orderDecode(const WorkSpace &space, int64_t maxQueries, Value balancedBy) {
  return std::make_unique<DecodeOrder>(space, maxQueries, balancedBy);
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
