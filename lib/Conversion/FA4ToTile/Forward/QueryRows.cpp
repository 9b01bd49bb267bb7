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
  Type type = getRowsType(b.getI32Type());
  Value rows = IotaOp::create(b, type, b.add(start, item.firstRow));
  if (tiling.parts == 1 || tiling.spareRows == 0)
    return rows;
  Value part =
      arith::DivUIOp::create(b, IotaOp::create(b, type, b.i32(0)),
                             inEachRow(b.i32(tiling.rows / tiling.parts)));
  return arith::SubIOp::create(
      b, rows,
      arith::MulIOp::create(b, part, inEachRow(b.i32(tiling.spareRows))));
}

Value QueryRows::countQueries(Value start) {
  if (tiling.rowsPerQuery == 1)
    return countRows(start);
  Value rows = countRows(b.i32(0));
  Value own =
      arith::DivUIOp::create(b, rows, inEachRow(b.i32(tiling.rowsPerQuery)));
  return arith::AddIOp::create(b, inEachRow(start), own);
}

Value QueryRows::getHeads() {
  return tiling.rowsPerQuery == 1 ? item.head : getEachHead();
}

Value QueryRows::getEachHead() {
  if (tiling.rowsPerQuery == 1)
    return inEachRow(item.head);
  Value own = arith::RemUIOp::create(b, countRows(b.i32(0)),
                                     inEachRow(b.i32(tiling.rowsPerQuery)));
  return arith::AddIOp::create(b, inEachRow(item.head), own);
}

Value QueryRows::getFirstQuery() {
  return b.div(item.firstRow, tiling.rowsPerQuery);
}

Value QueryRows::countValid(const Span &where) {
  if (!where.start && where.count == item.queries.count)
    return nullptr;
  return b.sub(where.count, getFirstQuery());
}

Value QueryRows::locateRows(const Span &where) {
  Value tokens = countQueries(where.start ? where.start : b.i32(0));
  auto keepBelow = [&](Value x, ScalarBuilder::Int limit) {
    tokens = b.select(b.less(x, inEachRow(b.i32(limit))), tokens,
                      inEachRow(b.i32(-1)));
  };
  if (countValid(where))
    keepBelow(countQueries(b.i32(0)), where.count);
  if (tiling.spareRows > 0) {
    int64_t rows = tiling.rows / tiling.parts;
    Value own = IotaOp::create(b, getRowsType(b.getI32Type()), b.i32(0));
    keepBelow(
        arith::RemUIOp::create(b, own, inEachRow(b.i32(rows))).getResult(),
        rows - tiling.spareRows);
  }
  return tokens;
}

SmallVector<Value> QueryRows::locateEachPerQuery(const Span &where) {
  SmallVector<Value> indices = {getEachHead(), locateRows(where)};
  if (!where.start)
    indices.insert(indices.begin(), inEachRow(item.batch));
  return indices;
}

Value QueryRows::loadPerQuery(StringRef anchor, Value view) {
  RankedTensorType type = getRowsType(b.getF32Type());
  if (tiling.isPacked())
    return GatherOp::create(b, type, anchor, view,
                            locateEachPerQuery(item.queries));
  return LoadOp::create(b, type, anchor, view,
                        locatePerQuery(b, item, item.head, item.firstRow),
                        getViewType(view).getRank() - 1);
}

void QueryRows::storePerQuery(StringRef anchor, Value values, Value view,
                              const Span &where) {
  if (tiling.isPacked()) {
    ScatterOp::create(b, anchor, values, view, locateEachPerQuery(where));
    return;
  }
  WorkItem moved = item;
  moved.queries = where;
  SmallVector<Value> indices =
      locatePerQuery(b, moved, item.head, item.firstRow);
  StoreOp::create(b, anchor, values, view, indices,
                  getViewType(view).getRank() - 1, countValid(where));
}

SmallVector<Value> fa4::locatePerQuery(ScalarBuilder &b, const WorkItem &item,
                                       Value head, Value query) {
  if (item.queries.start)
    return {head, b.add(item.queries.start, query)};
  return {item.batch, head, query};
}

namespace {
class InWindows : public QueryRows {
public:
  InWindows(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item)
      : QueryRows(b, tiling, item) {}

  Value loadQuery(StringRef anchor, RankedTensorType type, Value view,
                  const OperandViews &query) override {
    TokenRows rows = locate(item.queries);
    bool isScales = view == query.scales;
    return LoadOp::create(b, type, anchor, view, rows.indices, rows.pieces,
                          /*valid=*/nullptr, rows.axis, /*evict=*/nullptr,
                          /*table=*/nullptr, /*aligned=*/!isScales,
                          isScales && query.isInterleaved, getPacking());
  }

  void storeOutput(StringRef anchor, Value output, Value view,
                   const Span &where, bool isAligned) override {
    TokenRows rows = locate(where);
    StoreOp::create(b, anchor, output, view, rows.indices, /*pieces=*/{},
                    countValid(where), rows.axis, /*evict=*/nullptr, isAligned,
                    /*accumulates=*/false, getPacking(), /*counters=*/nullptr,
                    /*own=*/nullptr, /*previous=*/nullptr);
  }

  bool suitsTma() const override { return true; }

private:
  TokenRows locate(const Span &where) {
    return locateTokens(b, where, item.batch, getFirstQuery(), item.head);
  }

  DenseI64ArrayAttr getPacking() {
    if (!tiling.isPacked())
      return nullptr;
    return b.getDenseI64ArrayAttr(
        {tiling.getUsedRows() / tiling.rowsPerQuery, tiling.rowsPerQuery});
  }
};

class Gathered : public QueryRows {
public:
  Gathered(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item)
      : QueryRows(b, tiling, item) {}

  Value loadQuery(StringRef anchor, RankedTensorType type, Value view,
                  const OperandViews &query) override {
    bool isScales = view == query.scales;
    return GatherOp::create(b, type, anchor, view, locate(item.queries),
                            /*aligned=*/!isScales,
                            isScales && query.isInterleaved);
  }

  void storeOutput(StringRef anchor, Value output, Value view,
                   const Span &where, bool isAligned) override {
    ScatterOp::create(b, anchor, output, view, locate(where), isAligned);
  }

  bool suitsTma() const override { return false; }

private:
  SmallVector<Value> locate(const Span &where) {
    SmallVector<Value> indices = {locateRows(where), getEachHead(),
                                  inEachRow(b.i32(0))};
    if (!where.start)
      indices.insert(indices.begin(), inEachRow(item.batch));
    return indices;
  }
};
} // namespace

std::unique_ptr<QueryRows> QueryRows::inWindows(ScalarBuilder &b,
                                                const Tiling &tiling,
                                                const WorkItem &item) {
  return std::make_unique<InWindows>(b, tiling, item);
}

std::unique_ptr<QueryRows> QueryRows::gathered(ScalarBuilder &b,
                                               const Tiling &tiling,
                                               const WorkItem &item) {
  return std::make_unique<Gathered>(b, tiling, item);
}
