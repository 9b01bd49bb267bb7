#include "Forward/QueryRows.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

RankedTensorType QueryRows::getRowsType(Type element) const {
  return RankedTensorType::get({tiling.rows}, element);
}

Value QueryRows::inEachRow(Value scalar) {
  return BroadcastOp::create(b, getRowsType(scalar.getType()), scalar);
}

Value QueryRows::countRows(Value start) {
  return IotaOp::create(b, getRowsType(b.getI32Type()),
                        b.add(start, item.firstRow));
}

Value QueryRows::countQueries(Value start) {
  if (tiling.rowsPerQuery == 1)
    return countRows(start);
  Value rows = countRows(b.i32(0));
  Value own =
      arith::DivUIOp::create(b, rows, inEachRow(b.i32(tiling.rowsPerQuery)));
  return arith::AddIOp::create(b, inEachRow(start), own);
}

Value QueryRows::countValid() {
  if (!item.queries.start)
    return nullptr;
  return b.sub(b.mul(item.queries.count, tiling.rowsPerQuery), item.firstRow);
}

SmallVector<Value> fa4::locatePerQuery(ScalarBuilder &b, const WorkItem &item,
                                       Value head, Value query) {
  if (item.queries.start)
    return {head, b.add(item.queries.start, query)};
  return {item.batch, head, query};
}

namespace {
class OneHead : public QueryRows {
public:
  OneHead(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item)
      : QueryRows(b, tiling, item) {}

  Value getHeads() override { return item.head; }

  Value loadQuery(StringRef anchor, RankedTensorType type, Value view,
                  const OperandViews &query) override {
    TokenRows where = locate();
    bool isScales = view == query.scales;
    return LoadOp::create(b, type, anchor, view, where.indices, where.pieces,
                          /*valid=*/nullptr, where.axis, /*evict=*/nullptr,
                          /*aligned=*/!isScales,
                          isScales && query.isInterleaved);
  }

  void storeOutput(Value output, Value view) override {
    TokenRows where = locate();
    // Shared memory has no room to stage f32, so its store has another role.
    bool isF32 = getTileType(output).getElementType().isF32();
    StoreOp::create(b, isF32 ? "store_direct" : "store", output, view,
                    where.indices,
                    /*pieces=*/{}, countValid(), where.axis, /*evict=*/nullptr);
  }

  Value loadPerQuery(StringRef anchor, Value view) override {
    return LoadOp::create(b, getRowsType(b.getF32Type()), anchor, view,
                          locatePerQuery(b, item, item.head, item.firstRow),
                          getViewType(view).getRank() - 1);
  }

  void storePerQuery(StringRef anchor, Value values, Value view) override {
    SmallVector<Value> indices =
        locatePerQuery(b, item, item.head, item.firstRow);
    StoreOp::create(b, anchor, values, view, indices, /*pieces=*/{},
                    countValid(), getViewType(view).getRank() - 1,
                    /*evict=*/nullptr);
  }

private:
  TokenRows locate() {
    return locateTokens(b, item.queries, item.batch, item.firstRow, item.head);
  }
};

/// Varlen rows are only loaded. A merge stores them, since it also fills the
/// rows that are in no sequence.
class PackedHeads : public QueryRows {
public:
  PackedHeads(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item)
      : QueryRows(b, tiling, item) {}

  Value getHeads() override {
    Value rows = countRows(b.i32(0));
    Value own =
        arith::RemUIOp::create(b, rows, inEachRow(b.i32(tiling.rowsPerQuery)));
    return arith::AddIOp::create(b, inEachRow(item.head), own);
  }

  Value loadQuery(StringRef anchor, RankedTensorType type, Value view,
                  const OperandViews &query) override {
    bool isScales = view == query.scales;
    return GatherOp::create(b, type, anchor, view, locate(),
                            /*aligned=*/!isScales,
                            isScales && query.isInterleaved);
  }

  void storeOutput(Value output, Value view) override {
    // An f32 output may have any alignment.
    bool isAligned = !getTileType(output).getElementType().isF32();
    ScatterOp::create(b, "store_direct", output, view, locate(), isAligned);
  }

  Value loadPerQuery(StringRef anchor, Value view) override {
    return GatherOp::create(b, getRowsType(b.getF32Type()), anchor, view,
                            locateLse());
  }

  void storePerQuery(StringRef anchor, Value values, Value view) override {
    ScatterOp::create(b, anchor, values, view, locateLse());
  }

private:
  SmallVector<Value> locate() {
    Value start = item.queries.start;
    SmallVector<Value> indices = {countQueries(start ? start : b.i32(0)),
                                  getHeads(), inEachRow(b.i32(0))};
    if (!start)
      indices.insert(indices.begin(), inEachRow(item.batch));
    return indices;
  }

  SmallVector<Value> locateLse() {
    return {inEachRow(item.batch), getHeads(), countQueries(b.i32(0))};
  }
};
} // namespace

std::unique_ptr<QueryRows> QueryRows::ofOneHead(ScalarBuilder &b,
                                                const Tiling &tiling,
                                                const WorkItem &item) {
  return std::make_unique<OneHead>(b, tiling, item);
}

std::unique_ptr<QueryRows> QueryRows::ofPackedHeads(ScalarBuilder &b,
                                                    const Tiling &tiling,
                                                    const WorkItem &item) {
  return std::make_unique<PackedHeads>(b, tiling, item);
}
