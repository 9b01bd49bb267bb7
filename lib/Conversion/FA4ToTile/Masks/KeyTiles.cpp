#include "Masks/KeyTiles.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::fa4;

static Interval choose(ScalarBuilder &b, Value condition, Interval x,
                       Interval y) {
  return {b.select(condition, x.first, y.first),
          b.select(condition, x.end, y.end)};
}

namespace {
/// Ranks the tiles of some ranges, which may overlap, from 0 to `count`.
struct Union {
  Union(ScalarBuilder &b, SmallVector<Interval> ranges) : count(b.i32(0)) {
    for (size_t i = 0; i < ranges.size(); ++i) {
      for (Interval &later : llvm::drop_begin(ranges, i + 1)) {
        Value swaps = b.less(later.first, ranges[i].first);
        Interval earlier = choose(b, swaps, later, ranges[i]);
        later = choose(b, swaps, ranges[i], later);
        ranges[i] = earlier;
      }
    }
    Value reached;
    for (Interval range : ranges) {
      Value first = reached ? b.max(range.first, reached) : range.first;
      runs.push_back({first, count, reached ? b.sub(first, reached) : first});
      reached = isZeroInteger(first) ? range.end : b.max(range.end, first);
      count = b.add(b.sub(reached, first), count);
    }
  }

  Value getTile(ScalarBuilder &b, Value rank) const {
    return b.add(rank, sumGaps(b, &Run::firstRank, rank));
  }
  Value getRank(ScalarBuilder &b, Value tile) const {
    return b.sub(tile, sumGaps(b, &Run::firstTile, tile));
  }

  Value count;

private:
  struct Run {
    /// `gap` tiles are left out before it.
    Value firstTile, firstRank, gap;
  };

  Value sumGaps(ScalarBuilder &b, Value Run::*start, Value limit) const {
    Value sum = runs.front().gap;
    for (const Run &run : llvm::drop_begin(runs))
      sum = b.add(b.select(b.less(limit, run.*start), 0, run.gap), sum);
    return sum;
  }

  SmallVector<Run> runs;
};
} // namespace

static Union findTouchedTiles(ScalarBuilder &b, SmallVector<Interval> ranges,
                              int64_t size) {
  for (Interval &range : ranges) {
    Value end = b.ceilDiv(range.end, size);
    if (!isZeroInteger(range.first))
      end = b.select(b.less(range.first, range.end), end, 0);
    range = {b.div(range.first, size), end};
  }
  return {b, ranges};
}

/// The longest run of tiles of which every row sees every key.
static Interval findFullTiles(ScalarBuilder &b, ArrayRef<Interval> ranges,
                              int64_t size) {
  std::optional<Interval> longest;
  for (Interval keys : ranges) {
    Interval own{b.ceilDiv(keys.first, size), b.div(keys.end, size)};
    if (!isZeroInteger(own.first))
      own.end = b.max(own.end, own.first);
    if (longest) {
      Value length = b.sub(longest->end, longest->first);
      own = choose(b, b.less(length, b.sub(own.end, own.first)), own, *longest);
    }
    longest = own;
  }
  return *longest;
}

KeyTiles fa4::solveKeyTiles(ScalarBuilder &b, RowsMask &mask, int64_t size) {
  Union touched = findTouchedTiles(b, mask.findRanges(RowsMask::SomeRow), size);
  Interval range = findFullTiles(b, mask.findRanges(RowsMask::EveryRow), size);
  // By rank there are `below` tiles with a mask, `full` without, and `above`.
  Value full = b.sub(range.end, range.first);
  Value below = b.select(b.equal(full, 0), 0, touched.getRank(b, range.first));
  Value masked = b.sub(touched.count, full);
  Value above = b.sub(masked, below), last = b.sub(touched.count, 1);

  auto at = [=](ScalarBuilder &b, Value position) {
    Value rank = b.sub(last, position);
    if (!isZeroInteger(below)) {
      Value jump = b.select(b.less(position, masked), b.sub(0, full), below);
      rank = b.add(rank, b.select(b.less(position, above), 0, jump));
    }
    return touched.getTile(b, rank);
  };
  return {touched.count, masked, at};
}

KeyTiles fa4::orderKeyTiles(ScalarBuilder &b, RowsMask *mask, int64_t size,
                            Interval keys) {
  auto findRanges = [&](RowsMask::Who who) {
    SmallVector<Interval> ranges = mask->findRanges(who);
    for (Interval &range : ranges)
      range = {b.max(range.first, keys.first), b.min(range.end, keys.end)};
    return ranges;
  };
  Union touched = findTouchedTiles(
      b, mask ? findRanges(RowsMask::SomeRow) : SmallVector<Interval>{keys},
      size);
  Value masked = touched.count, last = b.sub(touched.count, 1);
  if (mask) {
    // Only tiles that come last of all can do without the mask.
    Interval full = findFullTiles(b, findRanges(RowsMask::EveryRow), size);
    Value comeLast = b.equal(touched.getTile(b, b.i32(0)), full.first);
    masked = b.sub(
        masked, b.select(comeLast, b.max(b.sub(full.end, full.first), 0), 0));
  }
  auto at = [=](ScalarBuilder &b, Value position) {
    return touched.getTile(b, b.sub(last, position));
  };
  return {touched.count, masked, at};
}

KeyTiles fa4::descendKeyTiles(ScalarBuilder &b, RowsMask &mask, int64_t size) {
  Interval some = mask.findRanges(RowsMask::SomeRow).front();
  Value end = b.ceilDiv(some.end, size);
  Value first =
      b.select(b.less(some.first, some.end), b.div(some.first, size), end);
  Value full =
      b.ceilDiv(mask.findRanges(RowsMask::EveryRow).front().first, size);
  auto at = [last = b.sub(end, 1)](ScalarBuilder &b, Value position) {
    return b.sub(last, position);
  };
  return {b.sub(end, first), b.sub(full, first), at};
}

KeyTiles fa4::takeShare(ScalarBuilder &b, const KeyTiles &tiles, Value split,
                        Value splits) {
  Value share = b.div(tiles.count, splits), left = b.rem(tiles.count, splits);
  Value first = b.add(b.mul(split, share), b.min(split, left));
  Value longer = b.add(share, 1);
  Value count = b.select(b.less(split, left), longer, share);
  auto at = [first, whole = tiles.at](ScalarBuilder &b, Value position) {
    return whole(b, b.add(first, position));
  };
  return {count, b.sub(tiles.masked, first), at};
}

KeyTiles fa4::addSpareTile(ScalarBuilder &b, const KeyTiles &tiles, Value keys,
                           int64_t size) {
  Value isEmpty = b.equal(tiles.count, 0), spare = b.ceilDiv(keys, size);
  auto at = [=, real = tiles.at](ScalarBuilder &b, Value position) {
    return b.select(isEmpty, spare, real(b, position));
  };
  return {tiles.count, b.select(isEmpty, 1, tiles.masked), at};
}
