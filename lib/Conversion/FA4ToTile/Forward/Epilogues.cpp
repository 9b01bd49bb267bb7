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

Value fa4::loadSinks(ScalarBuilder &b, Value view, const WorkItem &item,
                     QueryRows &rows, int64_t count, Value isPart) {
  Value isInSequence = b.less(-1, isPart ? b.select(isPart, -1, item.batch) : item.batch);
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

static void storePart(Value output, const OnlineSoftmax::Result &result,
                      QueryRows &rows, const Destinations &views,
                      const Span &where) {
  rows.storeOutput("store_part", output, views.partOutput, where,
                   /*isAligned=*/true);
  rows.storePerQuery("store_max", result.max, views.partMax, where);
  rows.storePerQuery("store_total", result.total, views.partSum, where);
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
  if (!views.output)
    return storePart(normalize(b, sums, rows, /*divisors=*/nullptr),
                     sums.softmax, rows, views, part);

  Value isPart = views.partOutput ? b.less(1, item.splits) : nullptr;
  if (views.sinks)
    sums.softmax = softmax.addSinks(
        sums.softmax, loadSinks(b, views.sinks, item, rows,
                                getTileType(sums.output).getDimSize(0), isPart));
  Value divisors = sums.softmax.total;
  if (isPart) {
    Value areParts = b.differ(rows.inEachRow(item.splits), rows.inEachRow(b.i32(1)));
    divisors = b.select(areParts, rows.inEachRow(b.f32(1)), divisors);
    part.count = b.select(isPart, whole.count, 0);
    whole.count = b.select(isPart, 0, whole.count);
  }
  Value output = normalize(b, sums, rows, divisors);
  Value lse = views.lse ? softmax.getLse(sums.softmax) : nullptr;
  if (isPart)
    storePart(output, sums.softmax, rows, views, part);
  storeOutput(b, output, rows, views.output, whole);
  if (!lse)
    return;
  if (views.queryTerm) {
    Value terms = loadQueryTerms(b, views.queryTerm, item, rows);
    lse = math::FmaOp::create(b, terms, rows.inEachRow(b.f32(scale)), lse);
  }
  rows.storePerQuery("lse", lse, views.lse, whole);
}
