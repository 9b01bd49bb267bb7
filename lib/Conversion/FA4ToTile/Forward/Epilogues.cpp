#include "Forward/Epilogues.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// Scales the output to its true size, over `divisors` unless that is null. A
/// row that saw no key gets zeros.
static Value normalize(ScalarBuilder &b, const Accumulated &sums,
                       QueryRows &rows, Value divisors) {
  Value zeros = rows.inEachRow(b.f32(0));
  Value isEmpty = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ,
                                        sums.softmax.total, zeros);
  Value factors = arith::MulFOp::create(b, rows.inEachRow(sums.valueScale),
                                        sums.softmax.decay);
  if (divisors)
    factors = arith::DivFOp::create(b, factors, divisors);
  return ScaleRowsOp::create(b, b.getStringAttr("normalize"), sums.output,
                             b.select(isEmpty, zeros, factors));
}

void fa4::storePartial(ScalarBuilder &b, const Accumulated &sums,
                       const WorkItem &item, QueryRows &rows,
                       const PartialViews &views) {
  Value indices[] = {item.place[0], item.place[1], item.place[2], item.firstRow,
                     b.i32(0)};
  auto store = [&](StringRef anchor, Value tile, Value view) {
    int64_t rank = getViewType(view).getRank();
    StoreOp::create(b, anchor, tile, view, ArrayRef(indices).take_front(rank),
                    /*pieces=*/{}, rows.countValid(), /*axis=*/3,
                    /*evict=*/nullptr, /*aligned=*/view == views.output);
  };
  store("store_direct", normalize(b, sums, rows, /*divisors=*/nullptr),
        views.output);
  store("lse", sums.softmax.max, views.max);
  store("store_total", sums.softmax.total, views.sum);
}

Value fa4::loadSinks(ScalarBuilder &b, Value view, const WorkItem &item,
                     QueryRows &rows, int64_t count) {
  Value isInSequence = b.less(-1, item.batch);
  return buildMap(b, count, rows.getHeads(), [&](ArrayRef<Value> x, Value) {
    Value head = b.select(isInSequence, x[0], -1);
    return LoadScalarOp::create(b, view, head, b.f32(-INFINITY));
  });
}

static Value loadQueryTerms(ScalarBuilder &b, Value view, const WorkItem &item,
                            QueryRows &rows) {
  Value terms = rows.loadPerQuery("query_term", view);
  if (!item.queries.start)
    return terms;
  // Rows in no sequence may have any term.
  Value isOutside = arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                          rows.inEachRow(item.batch),
                                          rows.inEachRow(b.i32(0)));
  return arith::SelectOp::create(b, isOutside, rows.inEachRow(b.f32(0)), terms);
}

void fa4::storeFinished(ScalarBuilder &b, Accumulated sums,
                        OnlineSoftmax &softmax, const WorkItem &item,
                        QueryRows &rows, const FinishViews &views,
                        double scale) {
  RankedTensorType type = getTileType(sums.output);
  if (views.sinks)
    sums.softmax =
        softmax.addSinks(sums.softmax, loadSinks(b, views.sinks, item, rows,
                                                 type.getDimSize(0)));
  Value output = normalize(b, sums, rows, sums.softmax.total);
  Value lse = views.lse ? softmax.getLse(sums.softmax) : nullptr;
  if (Type element = getViewType(views.output).getElementType();
      !element.isF32())
    output =
        ConvertOp::create(b, type.clone(element), b.getStringAttr("o"), output);
  rows.storeOutput(output, views.output);
  if (!lse)
    return;
  if (views.queryTerm) {
    Value terms = loadQueryTerms(b, views.queryTerm, item, rows);
    lse = math::FmaOp::create(b, terms, rows.inEachRow(b.f32(scale)), lse);
  }
  rows.storePerQuery("lse", lse, views.lse);
}
