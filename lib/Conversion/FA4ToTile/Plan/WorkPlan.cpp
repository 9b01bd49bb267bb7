#include "Plan/WorkPlan.h"

#include "fa4/Target/Chip.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

PlannedItem::PlannedItem(ScalarBuilder &b, const WorkPlan &plan, int64_t field,
                         Value number, bool hasQueryOffsets,
                         bool hasKeyOffsets) {
  auto readTotal = [&](int64_t which) -> Value {
    return LoadScalarOp::create(b, plan.totals, b.i32(which));
  };
  Value items = readTotal(field);
  LimitItemsOp::create(b, items,
                       field == kFirstMergeItem
                           ? b.i32(INT32_MAX)
                           : readTotal(kFirstCtas + field));
  SkipUnlessOp::create(b, b.less(number, items));

  // The first record starts at item 0, so there is always one to find.
  Value started =
      CountBelowOp::create(b, plan.records, b.add(number, 1), /*step=*/0,
                           b.getI32IntegerAttr(static_cast<int32_t>(field)));
  Value record = b.sub(started, 1);
  auto read = [&](int64_t which) -> Value {
    return LoadScalarOp::create(b, plan.records,
                                ValueRange{record, b.i32(which)});
  };
  index = b.sub(number, read(field));
  batch = read(kBatch);
  queries = {hasQueryOffsets ? read(kFirstQuery) : nullptr, read(kQueryCount)};
  keys = {hasKeyOffsets ? read(kFirstKey) : nullptr, read(kKeyCount)};
  splits = read(kSplits);
  firstPart = read(kFirstPart);
}

template <typename Builder, typename Constant>
static Value countSharing(Builder &b, Value parts, Constant constant) {
  Value rows = constant(1);
  for (int64_t fewer = 1; fewer < kWarpThreads; fewer *= 2) {
    Value needsMore = b.less(constant(fewer * kPartsPerStep), parts);
    rows = b.select(needsMore, constant(2 * fewer), rows);
  }
  return rows;
}

Value fa4::countSharingRows(ScalarBuilder &b, Value parts) {
  return countSharing(b, parts, [&](int64_t n) { return b.i32(n); });
}

Value fa4::countSharingRows(HostBuilder &host, Value parts) {
  return countSharing(host, parts, [&](int64_t n) { return host.index(n); });
}
