// The scores of a work item, one tile of keys at a time.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_SCORES_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_SCORES_H

#include "Forward/Operands.h"
#include "Masks/KeyTiles.h"

namespace mlir::fa4 {

class Scores {
public:
  /// Builds all that the tiles share, and loads the queries.
  Scores(ScalarBuilder &b, const AttentionInputs &inputs, const Tiling &tiling,
         const WorkItem &item, QueryRows &queryRows, OperandLoader &loader);

  /// It may be zero, and then iteration 0 gives a tile that is all hidden.
  Value countTiles() const { return tiles.count; }
  Value findFirstKey(Value iteration);

  /// Hidden scores are minus infinity.
  Value compute(Value iteration, Value firstKey);

  /// What takes these scores to logits. It is positive, and may differ by row.
  Value getFactor();

private:
  Rows findRows();
  Interval findChunk();
  void findChosenTiles();
  void findTiles();
  Value findKey(Value firstKey, Value column);
  Value multiply(const TokenRows &where, Value firstKey);
  Value hideUnlisted(Value scores, const TokenRows &where, Value firstEntry);
  Value timesRows(Value scalar, Value vector);
  Value modify(Value dots, Value firstKey);
  Value modifyIfListed(Value dots, Value iteration, Value firstKey);
  Value hideMissingPages(Value scores, const TokenRows &where, Value firstKey);

  ScalarBuilder &b;
  const AttentionInputs &inputs;
  const Tiling &tiling;
  const WorkItem &item;
  QueryRows &queryRows;
  OperandLoader &loader;
  Rows rows;
  RowsMask mask;
  KeyTiles tiles;
  /// Whether a finite mask is causal in the current tile, or null.
  Value isCausalTile;
  Factor query;
  /// From a dot of stored values to a score, with a further factor for each row
  /// or null. If keys have terms, the first includes the second, and stops
  /// short of the op's scale.
  Value dotScale, rowScales;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_SCORES_H
