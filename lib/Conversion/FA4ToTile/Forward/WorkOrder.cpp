#include "Forward/WorkOrder.h"

#include "Sequences/ChosenKeys.h"
using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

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
      : WorkSpace(space),
        heads(inputs.heads / tiling.rowsPerQuery / tiling.headsTogether),
        group(heads / inputs.kvHeads),
        ctas(tiling.together * tiling.headsTogether) {}

  /// `rank` is the item's among those that go together.
  void setHead(ScalarBuilder &b, WorkItem &item, Value packedHead,
               ScalarBuilder::Int rank = 0) const {
    Value own = tiling.headsTogether > 1 ? b.add(b.mul(packedHead, ctas), rank)
                                         : packedHead;
    item.head = b.mul(own, tiling.rowsPerQuery);
    item.kvHead = b.div(packedHead, group);
  }

  void setRows(ScalarBuilder &b, WorkItem &item, Value tile, Value rank) const {
    item.firstRow = item.firstOfAll =
        b.mul(tile, tiling.getUsedRows() * tiling.together);
    if (tiling.together > 1)
      item.firstRow = b.add(item.firstOfAll, b.mul(rank, tiling.getUsedRows()));
  }

  void peelSplit(WorkItem &item, Digits &digits) const {
    item.splits = splits;
    if (splits)
      item.split = digits.peel(splits);
  }

  Value timesSplits(HostBuilder &host, Value items) const {
    return splits ? host.mul(items, hostSplits) : items;
  }

  void setBatch(ScalarBuilder &b, WorkItem &item, Value batch) const {
    item.batch = batch;
    item.keys = findKeys(b, inputs.index, inputs.key.data, batch);
    if (splits)
      item.firstPart =
          b.mul(b.add(b.mul(batch, splits), item.split), item.queries.count);
  }

  /// Heads that are packed or go together count as one, in all and in the group
  /// of a KV head.
  int64_t heads, group;
  /// So many items go together.
  int64_t ctas;
};

class DenseOrder : public OrderBase {
public:
  DenseOrder(const WorkSpace &space, std::optional<int64_t> l2KeyBytes)
      : OrderBase(space), l2KeyBytes(l2KeyBytes) {}

  /// Items that go together are all there, even if some have no rows.
  Value countItems(HostBuilder &host) const override {
    Value rows = host.mul(sequences.queries.value, tiling.rowsPerQuery);
    Value tiles = host.mul(
        host.ceilDiv(rows, tiling.getUsedRows() * tiling.together), ctas);
    return timesSplits(host,
                       host.mul(host.mul(sequences.batch.value, tiles), heads));
  }

  WorkItem findItem(ScalarBuilder &b) const override {
    Digits digits(b, tiling);
    WorkItem item;
    item.queries.count = extent(b, inputs.query.data, 1);
    Value rank = digits.peel(ctas);
    peelSplit(item, digits);
    int64_t rows = tiling.getUsedRows() * tiling.together;
    Value tiles =
        b.ceilDiv(b.mul(item.queries.count, tiling.rowsPerQuery), rows);
    Value tile =
        *inputs.mask ? peelLongestFirst(b, digits, tiles) : digits.peel(tiles);
    setHead(b, item, digits.peel(heads), rank);
    setBatch(b, item, digits.rest);
    setRows(b, item, tile, rank);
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

class DecodeOrder : public OrderBase {
public:
  explicit DecodeOrder(const WorkSpace &space) : OrderBase(space) {}

  /// The last CTA may have a few items too many.
  Value countItems(HostBuilder &host) const override {
    Value rows = host.mul(sequences.queries.value, tiling.rowsPerQuery);
    Value items =
        timesSplits(host, host.mul(host.ceilDiv(rows, tiling.rows), heads));
    return host.ceilDiv(host.mul(items, sequences.batch.value),
                        tiling.itemsPerCta);
  }

  WorkItem findItem(ScalarBuilder &b) const override {
    Digits digits(b, tiling);
    WorkItem item;
    item.queries.count = extent(b, inputs.query.data, 1);
    Value tile = digits.peel(
        b.ceilDiv(b.mul(item.queries.count, tiling.rowsPerQuery), tiling.rows));
    item.firstOfAll = item.firstRow = b.mul(tile, tiling.rows);
    setHead(b, item, digits.peel(heads));
    peelSplit(item, digits);
    SkipUnlessOp::create(b,
                         b.less(digits.rest, extent(b, inputs.query.data, 0)));
    setBatch(b, item, digits.rest);
    return item;
  }
};

class ChosenOrder : public OrderBase {
public:
  explicit ChosenOrder(const WorkSpace &space) : OrderBase(space) {}

  Value countItems(HostBuilder &host) const override {
    Value queries = sequences.queries.value;
    if (!sequences.index.queryOffsets)
      queries = host.mul(queries, sequences.batch.value);
    return timesSplits(host, host.mul(queries, heads));
  }

  WorkItem findItem(ScalarBuilder &b) const override {
    Digits digits(b, tiling);
    WorkItem item;
    setHead(b, item, digits.peel(heads));
    peelSplit(item, digits);
    OneQuery own = OneQuery::find(b, inputs.index, inputs.query.data,
                                  inputs.key.data, digits.rest);
    item.batch = own.batch;
    item.queries = own.queries;
    item.keys = own.keys;
    item.firstOfAll = item.firstRow = b.mul(own.query, tiling.rowsPerQuery);
    if (splits && own.queries.start)
      item.firstPart = b.add(b.mul(item.split, extent(b, inputs.query.data, 0)),
                             own.queries.start);
    else if (splits)
      setBatch(b, item, own.batch);
    return item;
  }
};

class PlannedOrder : public OrderBase {
public:
  PlannedOrder(const WorkSpace &space, const PlanShare &share,
               std::optional<int64_t> l2KeyBytes)
      : OrderBase(space), share(share), l2KeyBytes(l2KeyBytes) {}

  Value countItems(HostBuilder &host) const override {
    return host.ceilDiv(host.mul(share.mostItems, ctas), tiling.itemsPerCta);
  }

  /// A sequence's last tiles, which a causal mask makes longest, go first.
  WorkItem findItem(ScalarBuilder &b) const override {
    Digits digits(b, tiling);
    Value rank = digits.peel(ctas);
    PlannedItem planned(b, share.plan, share.kernel, digits.rest,
                        static_cast<bool>(inputs.index.queryOffsets),
                        static_cast<bool>(inputs.index.keyOffsets));
    WorkItem item;
    item.batch = planned.batch;
    item.queries = planned.queries;
    item.keys = planned.keys;
    Value tiles = b.ceilDiv(b.mul(item.queries.count, tiling.rowsPerQuery),
                            tiling.getUsedRows() * tiling.together);
    // Each head of each split has keys of its own.
    Value streams = b.mul(share.isSplit ? planned.splits : b.i32(1), heads);
    auto [stream, tile] = orderByHeadThenLength(
        b, planned.index, tiles, streams, countSideBySide(b, item, streams));
    setHead(b, item, b.rem(stream, heads), rank);
    setRows(b, item, b.sub(b.sub(tiles, 1), tile), rank);
    if (share.isSplit) {
      item.splits = planned.splits;
      item.split = b.div(stream, heads);
      item.firstPart =
          b.add(planned.firstPart, b.mul(item.split, item.queries.count));
    }
    return item;
  }

private:
  Value countSideBySide(ScalarBuilder &b, const WorkItem &item,
                        Value streams) const {
    // The warps of a CTA then share their keys in L1.
    if (tiling.itemsPerCta > 1)
      return b.i32(1);
    if (!l2KeyBytes)
      return streams;
    Value fitting = b.div(Value(L2BytesOp::create(b)),
                          *l2KeyBytes * inputs.kvHeads * 3 / 2);
    return b.select(b.less(item.keys.count, fitting), streams, group);
  }

  PlanShare share;
  std::optional<int64_t> l2KeyBytes;
};
} // namespace

std::unique_ptr<WorkOrder> fa4::orderDense(const WorkSpace &space,
                                           std::optional<int64_t> l2KeyBytes) {
  return std::make_unique<DenseOrder>(space, l2KeyBytes);
}

std::unique_ptr<WorkOrder> fa4::orderDecode(const WorkSpace &space) {
  return std::make_unique<DecodeOrder>(space);
}

std::unique_ptr<WorkOrder> fa4::orderByQuery(const WorkSpace &space) {
  return std::make_unique<ChosenOrder>(space);
}

std::unique_ptr<WorkOrder> fa4::orderByPlan(const WorkSpace &space,
                                            const PlanShare &share,
                                            std::optional<int64_t> l2KeyBytes) {
  return std::make_unique<PlannedOrder>(space, share, l2KeyBytes);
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
