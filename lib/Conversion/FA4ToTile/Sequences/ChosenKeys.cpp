#include "Sequences/ChosenKeys.h"

#include "Kernel/Functions.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

Value fa4::findSequence(ScalarBuilder &b, Value offsets, Value token) {
  Value started = CountBelowOp::create(b, offsets, b.add(token, 1), /*step=*/0,
                                       /*column=*/nullptr);
  return b.sub(started, 1);
}

OneQuery OneQuery::find(ScalarBuilder &b, const IndexOperands &index,
                        Value queries, Value keys, Value number) {
  Value offsets = index.queryOffsets;
  if (!offsets) {
    Value count = ExtentOp::create(b, queries, 1), batch = b.div(number, count);
    return {batch,
            {nullptr, count},
            findKeys(b, index, keys, batch),
            b.rem(number, count)};
  }
  Value batch = findSequence(b, offsets, number),
        isInSequence = isSequence(b, offsets, batch);
  Span span = findPacked(b, offsets, ExtentOp::create(b, queries, 0), batch);
  batch = b.select(isInSequence, batch, -1);
  Span own = findKeys(b, index, keys, batch);
  own.count = b.select(isInSequence, own.count, 0);
  return {batch, span, own, b.sub(number, span.start)};
}

SmallVector<Value> OneQuery::locate(ScalarBuilder &b) const {
  if (queries.start)
    return {b.add(queries.start, query)};
  return {batch, query};
}

Value ChosenKeys::count() const {
  return ExtentOp::create(b, indices, getViewType(indices).getRank() - 1);
}

Value ChosenKeys::findKey(Value entry) const {
  SmallVector<Value> at = own.locate(b);
  at.push_back(entry);
  Value key = LoadScalarOp::create(b, indices, at, b.i32(-1));
  return b.select(b.below(key, own.keys.count), key, -1);
}

Value ChosenKeys::findPage(Value key) const {
  Value entry = b.select(b.less(key, 0), -1,
                         b.div(key, getViewType(cache).getShape()[1]));
  return LoadScalarOp::create(b, table, ValueRange{own.batch, entry},
                              b.i32(-1));
}

TokenRows ChosenKeys::locate(Value firstEntry, int64_t count,
                             Value head) const {
  auto type = RankedTensorType::get(count, b.getI32Type());
  auto map = [&](Value rows, function_ref<Value(Value)> body,
                 StringRef anchor = "") {
    return buildMap(
        b, count, rows, [&](ArrayRef<Value> x, Value) { return body(x[0]); },
        anchor);
  };
  auto splat = [&](Value scalar) -> Value {
    return BroadcastOp::create(b, type, scalar);
  };
  Value keys = map(
      IotaOp::create(b, type, firstEntry),
      [&](Value entry) { return findKey(entry); }, "list");
  TokenRows rows{{}, {}, /*axis=*/0, {}};
  rows.gathered = keys;
  if (table) {
    int64_t pageSize = getViewType(cache).getShape()[1];
    rows.indices = {map(keys, [&](Value key) { return findPage(key); }),
                    map(keys, [&](Value key) { return b.rem(key, pageSize); })};
    rows.gathered = buildMap(b, count, {keys, rows.indices[0]},
                             [&](ArrayRef<Value> x, Value) {
                               Value pages = ExtentOp::create(b, cache, 0);
                               return b.select(b.below(x[1], pages), x[0], -1);
                             });
  } else if (own.keys.start) {
    rows.indices = {map(keys, [&](Value key) {
      return b.select(b.less(key, 0), -1, b.add(own.keys.start, key));
    })};
  } else {
    rows.indices = {splat(own.batch), keys};
  }
  rows.indices.append({splat(head), splat(b.i32(0))});
  return rows;
}
