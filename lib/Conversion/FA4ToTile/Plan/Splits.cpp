#include "Plan/Splits.h"

#include "fa4/Dialect/Work/IR/Work.h"
#include "fa4/Target/Chip.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// What an item costs beyond its keys, in tiles of keys. One that leaves a
/// partial result pays for writing and merging that too.
constexpr double kItemCost = 2, kSplitItemCost = 4.5;

Splitting::Splitting(ScalarBuilder &b, Value pieces, Value longest)
    : pieces(pieces) {
  Estimates f{b};
  rate = f.div(f.of(pieces), f.of(b.max(longest, 1)));
}

Value Splitting::countSplits(ScalarBuilder &b, Value tiles) const {
  Estimates f{b};
  Value splits = f.roundUp(f.min(f.mul(f.of(tiles), rate), f.of(pieces)));
  return b.max(b.min(splits, pieces), 1);
}

/// Warp 0 splits nothing. The next three aim at one wave, with some room for
/// shorter sequences, and the rest at two to five waves.
static Value proposePieces(ScalarBuilder &b, Value warp, const Workload &load) {
  Estimates f{b};
  Value several = b.max(b.sub(warp, 2), 1);
  Value waves =
      f.min(f.add(f.mul(f.of(warp), b.f32(0.14)), b.f32(0.581)), b.f32(1.001));
  waves = f.mul(waves, f.of(several));
  Value perWave = f.div(f.mul(f.of(load.longest), f.of(load.workers)),
                        f.max(load.total, b.f32(1)));
  Value pieces =
      f.toCount(f.min(f.mul(waves, perWave), b.f32(work::kMaxSplits)));
  pieces = b.min(b.max(pieces, several), b.div(load.longest, load.leastTiles));
  return b.select(b.equal(warp, 0), 1, b.max(pieces, 1));
}

/// The time of the kernel, in tiles of keys. It is infinite past the limits.
static Value estimateTime(ScalarBuilder &b, Threads &threads,
                          const Workload &load, Value pieces, Value records,
                          function_ref<Demand(Value)> readDemand) {
  Estimates f{b};
  Splitting splitting(b, pieces, load.longest);
  Value longest = f.div(f.of(load.longest), f.of(pieces)), zero = b.f32(0);
  auto addOverhead = [&](Value tiles, Value splits) {
    return f.add(tiles, b.select(b.less(1, splits), b.f32(kSplitItemCost),
                                 b.f32(kItemCost)));
  };
  enum : uint8_t { kItems, kParts, kWork, kLongItems, kLongWork, kSums };
  auto add = [&](Value record, ValueRange old) {
    Demand demand = readDemand(record);
    Value splits = splitting.countSplits(b, demand.longest);
    Value tiles = f.div(f.of(demand.mean), f.of(splits));
    Value items = f.mul(f.of(demand.items), f.of(splits));
    Value work = f.mul(items, addOverhead(tiles, splits));
    Value isSplit = b.bitAnd(b.less(1, splits), b.less(0, demand.items));
    Value parts = f.mul(f.of(demand.queries), f.of(splits));
    Value isLong = f.less(longest, f.add(tiles, tiles));
    Threads::Values sums = {items, b.select(isSplit, parts, zero), work,
                            b.select(isLong, items, zero),
                            b.select(isLong, work, zero)};
    for (auto [sum, earlier] : llvm::zip(sums, old))
      sum = f.add(sum, earlier);
    return sums;
  };
  Threads::Values sums =
      threads.loop(b.rem(threads.id, kWarpThreads), records, kWarpThreads,
                   Threads::Values(kSums, zero), add);
  for (Value &sum : sums)
    sum = threads.sum(sum, /*inWarp=*/true).getTotal();

  // Short items fill the gaps, but long ones run in whole waves.
  Value workers = f.of(load.workers);
  Value waves = f.of(f.roundUp(f.div(sums[kLongItems], workers)));
  Value inWaves =
      f.mul(waves, f.div(sums[kLongWork], f.max(sums[kLongItems], b.f32(1))));
  Value time = f.max(f.max(f.div(sums[kWork], workers), inWaves),
                     addOverhead(longest, pieces));
  Value isTooMuch = b.bitOr(f.less(f.of(load.mostItems), sums[kItems]),
                            f.less(f.of(load.mostParts), sums[kParts]));
  return b.select(b.bitAnd(isTooMuch, b.less(1, pieces)), b.f32(INFINITY),
                  time);
}

Splitting fa4::chooseSplitting(ScalarBuilder &b, Threads &threads,
                               const Workload &load, Value records,
                               function_ref<Demand(Value)> readDemand) {
  Value pieces = proposePieces(b, b.div(threads.id, kWarpThreads), load);
  Value time = estimateTime(b, threads, load, pieces, records, readDemand);
  // Positive floats compare as their bits do, and the lowest name the
  // candidate.
  constexpr int64_t kLowBits = work::kMaxSplits - 1;
  Value bits = arith::BitcastOp::create(b, b.getI32Type(), time);
  Value rank = b.bitOr(b.bitAnd(bits, ~kLowBits), b.sub(pieces, 1));
  Value best = b.sub(INT32_MAX, threads.max(b.sub(INT32_MAX, rank)).getTotal());
  return {b, b.add(b.bitAnd(best, kLowBits), 1), load.longest};
}
