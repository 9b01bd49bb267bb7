#include "Backward/KeyOrder.h"

using namespace mlir;
using namespace mlir::fa4;

/// About as many items as a chip runs at once.
constexpr int64_t kWave = 132;
constexpr int64_t kPasses = 4;

/// Items that are claimed one after another start the further apart, the longer
/// they are. Past so many steps, L2 has lost what one read by the time the next
/// does.
constexpr int64_t kCachedSteps = 384;

OrderedItem fa4::foldStreams(ScalarBuilder &b, Value item, Value tiles,
                             Value streams, int64_t ctasPerItem) {
  int64_t atOnce = kWave / ctasPerItem;
  Value usual = b.min(b.max(b.div(2 * atOnce, tiles), 1), streams);
  // The streams that are left over go first, so that the end is level.
  Value spare = b.rem(streams, usual),
        isSpare = b.less(item, b.mul(spare, tiles));
  Value together = b.select(isSpare, spare, usual);
  Value skipped = b.select(isSpare, 0, spare), size = b.mul(together, tiles);
  Value number = b.sub(item, b.mul(skipped, tiles)),
        index = b.rem(number, size);
  Value first = b.add(skipped, b.mul(b.div(number, size), together));
  Value waves = b.mul(b.max(b.div(b.add(size, atOnce), 2 * atOnce), 1), 2);
  Value wave = b.div(index, b.div(b.add(size, b.sub(waves, 1)), waves));
  return {b.add(first, b.rem(index, together)), b.div(index, together),
          b.equal(b.rem(wave, 2), 1)};
}

OrderedItem fa4::interleaveStreams(ScalarBuilder &b, Value item, Value tiles,
                                   Value streams, int64_t window) {
  Value groups =
      b.max(b.div(b.add(b.mul(streams, tiles), window / 2), window), 1);
  Value usual = b.div(b.add(streams, b.sub(groups, 1)), groups);
  Value first = b.mul(b.div(item, b.mul(usual, tiles)), usual);
  Value together = b.min(b.sub(streams, first), usual);
  Value index = b.sub(item, b.mul(first, tiles));
  return {b.add(first, b.rem(index, together)), b.div(index, together),
          nullptr};
}

/// One stream goes after another, within each of so many `bands` of tiles.
static OrderedItem orderInBands(ScalarBuilder &b, Value item, Value tiles,
                                Value streams, Value bands) {
  Value height = b.div(b.add(tiles, b.sub(bands, 1)), bands);
  Value first = b.mul(b.div(item, b.mul(height, streams)), height);
  Value index = b.sub(item, b.mul(first, streams));
  height = b.max(b.min(height, b.sub(tiles, first)), 1);
  return {b.div(index, height), b.add(first, b.rem(index, height)),
          b.i1(false)};
}

/// How many of the `count` numbers from `first` on leave a remainder below
/// `pass`.
static Value countBefore(ScalarBuilder &b, Value first, Value count,
                         Value pass) {
  auto countUpTo = [&](Value end) {
    return b.add(b.mul(b.div(end, kPasses), pass),
                 b.min(b.rem(end, kPasses), pass));
  };
  Value earlier = countUpTo(first);
  return b.sub(countUpTo(b.add(first, count)), earlier);
}

/// Pass `p` takes the items that leave the remainder `p`, counted from `start`.
LastPasses::LastPasses(ScalarBuilder &b, Value item, Value items)
    : b(b), start(b.max(b.sub(items, 3 * kWave), 0)) {
  Value number = b.sub(item, start), count = b.sub(items, start),
        zero = b.i32(0);
  Value own = b.mul(number, kPasses);
  for (int64_t pass : llvm::seq<int64_t>(1, kPasses)) {
    Value rank = b.sub(number, countBefore(b, zero, count, b.i32(pass)));
    own = b.select(b.less(rank, 0), own, b.add(b.mul(rank, kPasses), pass));
  }
  planned = b.select(b.below(number, count), b.add(start, own), item);
}

Value LastPasses::findRank(Value index, Value count) const {
  Value number = b.sub(planned, start), first = b.sub(number, index);
  // The sequence's items before `start` keep their places.
  Value kept = b.max(b.sub(0, first), 0);
  Value earlier = countBefore(b, b.add(first, kept), b.sub(count, kept),
                              b.rem(number, kPasses));
  Value moved = b.add(b.add(kept, earlier), b.div(b.sub(index, kept), kPasses));
  return b.select(b.less(number, 0), index, moved);
}

OrderedItem LastPasses::find(Value index, const Streams &streams) const {
  Value count = b.mul(streams.tiles, streams.count);
  Value isMoved = b.less(start, b.add(b.sub(planned, index), count));
  OrderedItem banded =
      orderInBands(b, findRank(index, count), streams.tiles, streams.count,
                   b.select(isMoved, kPasses, 1));
  // Sequences start at odd times, so only very long ones gain by folding.
  Value isLong = b.less(kCachedSteps, streams.steps);
  OrderedItem folded = foldStreams(b, index, streams.tiles, streams.count);
  return {b.select(isLong, folded.stream, banded.stream),
          b.select(isLong, folded.tile, banded.tile),
          b.bitAnd(isLong, folded.ascends)};
}
