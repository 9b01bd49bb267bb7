#include "Masks/RowsMask.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

RowsMask::RowsMask(ScalarBuilder &b, const Mask &mask, const Captures &captures,
                   const Rows &rows)
    : b(b), mask(mask), captures(captures), rows(rows),
      queryOffset(b.sub(rows.keys, rows.queries)) {
  findExtremes(mask.condition);
}

Value RowsMask::evaluate(Value value, Value head, Value query, Value key,
                         TiledRead loaded) {
  return fa4::evaluate(
      b, mask.function, value,
      {rows.batch, head, query, key, queryOffset, nullptr, loaded}, captures);
}

/// A bound is monotonic in the query, so the first and the last row settle it.
void RowsMask::findExtremes(const Condition &condition) {
  for (const Condition &part : condition.parts)
    findExtremes(part);
  Value bound = condition.value;
  if (!bound || condition.kind == Condition::Unsolved)
    return;
  Value low, high;
  for (int64_t head : llvm::seq(mask.usesHead ? rows.heads : 1)) {
    for (Value query : {rows.firstQuery, rows.lastQuery}) {
      Value own = buildMap(b, {}, {}, [&](ArrayRef<Value>, Value) {
        return evaluate(bound, b.add(rows.firstHead, head), query, nullptr);
      });
      low = low ? b.min(low, own) : own;
      high = high ? b.max(high, own) : own;
    }
  }
  least[bound] = b.min(b.max(low, 0), rows.keys);
  greatest[bound] = b.min(b.max(high, 0), rows.keys);
}

Value RowsMask::getExtreme(const Condition &bound, Who who) {
  bool isLeast = (bound.kind == Condition::Below) == (who == EveryRow);
  return (isLeast ? least : greatest).at(bound.value);
}

// Ranges

SmallVector<Interval> RowsMask::findRanges(Who who) {
  return findRanges(mask.condition, who);
}

SmallVector<Interval> RowsMask::findRanges(const Condition &condition,
                                           Who who) {
  if (condition.kind == Condition::Below)
    return {{b.i32(0), getExtreme(condition, who)}};
  if (condition.kind == Condition::From)
    return {{getExtreme(condition, who), rows.keys}};
  SmallVector<Interval> ranges;
  for (const Condition &part : condition.parts) {
    SmallVector<Interval> own = findRanges(part, who);
    if (condition.kind == Condition::Any || ranges.empty()) {
      ranges.append(own);
      continue;
    }
    for (Interval x : std::exchange(ranges, {}))
      for (Interval y : own)
        ranges.push_back({b.max(x.first, y.first), b.min(x.end, y.end)});
  }
  if (ranges.empty())
    return {{b.i32(0), rows.keys}};
  return ranges;
}

Value RowsMask::test(Who who, Interval keys, bool unsolved) {
  Value exist = who == EveryRow ? b.atMost(keys.end, rows.keys)
                                : b.less(keys.first, rows.keys);
  return b.bitAnd(exist, test(mask.condition, who, keys, unsolved));
}

Value RowsMask::test(const Condition &condition, Who who, Interval keys,
                     bool unsolved) {
  if (condition.kind == Condition::Unsolved)
    return b.i1(unsolved);
  if (condition.value) {
    Value bound = getExtreme(condition, who);
    if (condition.kind == Condition::Below)
      return who == EveryRow ? b.atMost(keys.end, bound)
                             : b.less(keys.first, bound);
    return who == EveryRow ? b.atMost(bound, keys.first)
                           : b.less(bound, keys.end);
  }
  bool needsAll = condition.kind == Condition::All;
  Value holds = b.i1(needsAll);
  for (const Condition &part : condition.parts) {
    Value own = test(part, who, keys, unsolved);
    holds = needsAll ? b.bitAnd(own, holds) : b.bitOr(own, holds);
  }
  return holds;
}

// Elements

Value RowsMask::keeps(Value head, Value query, Value key) {
  return evaluate(mask.function.getResult(), head, query, key);
}

Value RowsMask::buildTile(Value head, Value query, Value first, int64_t count,
                          TiledRead loaded, Value isCausal) {
  Tile tile{head, query, first,
            RankedTensorType::get({getTileType(query).getDimSize(0), count},
                                  b.getI1Type()),
            loaded};
  Condition all = mask.condition;
  if (all.kind != Condition::All)
    all = {Condition::All, nullptr, {mask.condition}};

  // The end of the keys and all upper bounds make one prefix.
  SmallVector<Value> ends;
  for (const Condition &part : all.parts)
    if (part.kind == Condition::Below)
      ends.push_back(part.value);
  Value keep = buildPrefix(ends, /*inverted=*/false, tile, isCausal);
  for (const Condition &part : all.parts)
    if (part.kind != Condition::Below)
      keep = arith::AndIOp::create(b, keep, buildTile(part, tile));
  return keep;
}

/// A bound takes a few instructions for each row, and none for each key.
Value RowsMask::buildPrefix(ArrayRef<Value> bounds, bool inverted,
                            const Tile &tile, Value isCausal) {
  auto getLength = [&](ArrayRef<Value> x, Value) {
    Value end = rows.keys;
    if (isCausal)
      end = b.select(isCausal, b.min(b.add(b.add(x[1], queryOffset), 1), end),
                     end);
    for (Value bound : bounds)
      end = b.min(evaluate(bound, x[0], x[1], nullptr), end);
    return b.sub(end, tile.first);
  };
  Value lengths =
      buildMap(b, tile.type.getDimSize(0), {tile.head, tile.query}, getLength);
  return PrefixMaskOp::create(b, tile.type, lengths, inverted);
}

Value RowsMask::buildTile(const Condition &condition, const Tile &tile) {
  if (condition.kind == Condition::Unsolved)
    return buildMap(
        b, tile.type.getShape(), {tile.head, tile.query, tile.loaded.value},
        [&](ArrayRef<Value> x, Value column) {
          return evaluate(condition.value, x[0], x[1],
                          b.add(tile.first, column), {tile.loaded.op, x[2]});
        });
  if (condition.value)
    return buildPrefix(condition.value, condition.kind == Condition::From,
                       tile);
  Value keep = buildTile(condition.parts.front(), tile);
  for (const Condition &part : llvm::drop_begin(condition.parts)) {
    Value own = buildTile(part, tile);
    keep = condition.kind == Condition::All ? b.bitAnd(keep, own)
                                            : b.bitOr(keep, own);
  }
  return keep;
}
