#include "Forward/Epilogues.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// What takes the accumulator to its true size.
static Value getScales(ScalarBuilder &b, const Accumulated &sums,
                       QueryRows &rows) {
  return arith::MulFOp::create(b, rows.inEachRow(sums.valueScale),
                               sums.softmax.decay);
}

/// A row that saw no key gets zeros.
static Value normalize(ScalarBuilder &b, const Accumulated &sums,
                       QueryRows &rows) {
  Value zeros = rows.inEachRow(b.f32(0)), total = sums.softmax.total;
  Value isEmpty =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, total, zeros);
  Value factors = arith::DivFOp::create(b, getScales(b, sums, rows), total);
  return ScaleRowsOp::create(b, b.getStringAttr("normalize"), sums.output,
                             b.select(isEmpty, zeros, factors));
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

/// Gives the part as it is stored. To finish that rounds as the merge does, so
/// a row has the same bits with or without further, empty parts.
static Accumulated storePart(ScalarBuilder &b, const Accumulated &sums,
                             QueryRows &rows, const Destinations &views,
                             const Span &where) {
  Value output = ScaleRowsOp::create(b, b.getStringAttr("scale_part"),
                                     sums.output, getScales(b, sums, rows));
  rows.storeOutput("store_part", output, views.partOutput, where,
                   /*isAligned=*/true);
  rows.storePerQuery("store_max", sums.softmax.max, views.partMax, where);
  rows.storePerQuery("store_total", sums.softmax.total, views.partSum, where);
  return {{sums.softmax.max, sums.softmax.total, rows.inEachRow(b.f32(1))},
          output,
          b.f32(1)};
}

static void storeOutput(ScalarBuilder &b, Value output, QueryRows &rows,
                        Value view, const Span &where) {
  // Shared memory has no room to stage f32, which may also have any alignment.
  Type element = getViewType(view).getElementType();
  if (element.isF32())
    return rows.storeOutput("store_direct", output, view, where,
                            /*isAligned=*/false);
  output = ConvertOp::create(b, getTileType(output).clone(element),
                             b.getStringAttr("o"), output);
  rows.storeOutput(rows.suitsTma() ? "store" : "store_direct", output, view,
                   where, /*isAligned=*/true);
}

void fa4::storeResults(ScalarBuilder &b, Accumulated sums,
                       OnlineSoftmax &softmax, const WorkItem &item,
                       QueryRows &rows, const Destinations &views,
                       double scale) {
  Span whole = item.queries, part{item.firstPart, whole.count};
  if (views.output && views.partOutput) {
    Value isPart = b.less(1, item.splits);
    part.count = b.select(isPart, whole.count, 0);
    whole.count = b.select(isPart, 0, whole.count);
  }
  if (views.partOutput)
    sums = storePart(b, sums, rows, views, part);
  if (!views.output)
    return;

  if (views.sinks)
    sums.softmax = addSinks(b, sums.softmax,
                            loadSinks(b, views.sinks, item, rows,
                                      getTileType(sums.output).getDimSize(0)));
  Value output = normalize(b, sums, rows);
  Value lse = views.lse ? softmax.getLse(sums.softmax) : nullptr;
  storeOutput(b, output, rows, views.output, whole);
  if (!lse)
    return;
  if (views.queryTerm) {
    Value terms = loadQueryTerms(b, views.queryTerm, item, rows);
    lse = math::FmaOp::create(b, terms, rows.inEachRow(b.f32(scale)), lse);
  }
  rows.storePerQuery("lse", lse, views.lse, whole);
}
