// What a mask leaves to some adjacent queries of one sequence.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_MASKS_ROWSMASK_H
#define FA4_LIB_CONVERSION_FA4TOTILE_MASKS_ROWSMASK_H

#include "Kernel/Functions.h"
#include "fa4/Dialect/FA4/Analysis/Mask.h"

namespace mlir::fa4 {

/// Scalars that say which queries, of which heads, are meant.
struct Rows {
  Value batch, firstHead;
  int64_t heads;
  Value firstQuery, lastQuery;
  /// Of the whole sequence.
  Value queries, keys;
};

/// `[first, end)`, of keys or of tiles. It is empty unless `first < end`.
struct Interval {
  Value first, end;
};

class RowsMask {
public:
  /// Builds the least and the greatest value of each bound.
  RowsMask(ScalarBuilder &b, const Mask &mask, const Captures &captures,
           const Rows &rows);

  enum Who : bool { SomeRow, EveryRow };

  /// For a solved mask: ranges whose union holds all that some row sees, or
  /// only what every row does.
  SmallVector<Interval> findRanges(Who who);

  /// Whether some row may see any of `keys`, or every row sees all of them.
  /// What is not solved counts as `unsolved`.
  Value test(Who who, Interval keys, bool unsolved);

  /// Whether one query sees one key, where both exist.
  Value keeps(Value head, Value query, Value key);

  /// The tile of i1 that says which of `count` keys from `first` on each row
  /// sees. `query` is a row vector, and `head` may be one. A causal bound is
  /// added if `isCausal`, which may be null, holds.
  Value buildTile(Value head, Value query, Value first, int64_t count,
                  TiledRead loaded = {}, Value isCausal = nullptr);

private:
  void findExtremes(const Condition &condition);
  Value getExtreme(const Condition &bound, Who who);
  SmallVector<Interval> findRanges(const Condition &condition, Who who);
  Value test(const Condition &condition, Who who, Interval keys, bool unsolved);
  Value evaluate(Value value, Value head, Value query, Value key,
                 TiledRead loaded = {});

  struct Tile {
    Value head, query, first;
    RankedTensorType type;
    TiledRead loaded;
  };
  Value buildTile(const Condition &condition, const Tile &tile);
  Value buildPrefix(ArrayRef<Value> bounds, bool inverted, const Tile &tile,
                    Value isCausal = nullptr);

  ScalarBuilder &b;
  const Mask &mask;
  const Captures &captures;
  Rows rows;
  Value queryOffset;
  /// Of each bound, within the keys that there are.
  DenseMap<Value, Value> least, greatest;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_MASKS_ROWSMASK_H
