// What the two kernels of the gradients share. A work item keeps a tile of one
// side, queries or keys, as its rows. It visits tiles of the other as columns.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_GRADIENTKERNEL_H
#define FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_GRADIENTKERNEL_H

#include "Backward/Backward.h"
#include "Backward/OwnTile.h"
#include "Masks/KeyTiles.h"

namespace mlir::fa4 {

class GradientKernel {
public:
  virtual ~GradientKernel() = default;

protected:
  static constexpr int64_t kRows = kPaddedRows;

  /// `sequences` and the mask of `masked` have the rows as their queries. A
  /// tile of rows meets the columns of `group` query heads.
  GradientKernel(const Backward &backward, StringRef job, AttentionOp masked,
                 const SequenceOperands &sequences, int64_t group,
                 int64_t columns);

  /// Q with dO, or K with V.
  struct Side {
    StringRef names[2];
    Value views[2], offsets;
    Span span;
  };

  /// What `Backward` has for each query.
  enum Statistic : uint8_t { kLse, kDelta, kCenter };
  static constexpr StringLiteral kStatisticNames[] = {"lse", "delta", "center"};

  /// `values * factor`, plus each query's statistic.
  virtual Value addStatistic(Statistic which, Value values, double factor) = 0;
  /// The query and the key that meet at a row and a column.
  virtual std::pair<Value, Value> orient(Value row, Value column) = 0;

  Value addGradient(Value primal);

  /// Finds the item's rows of `own`, and the tokens of `other` that they meet.
  /// Under a causal mask, `longest` are the tiles with the most work.
  Rows findRows(Side &own, Side &other, Longest longest);
  KeyTiles findTiles(RowsMask &rowsMask, const Rows &rows);

  /// Builds the loop over `tiles`, in which `visit` adds one to the sums. It is
  /// given what `fa4_tile.mask` has `pending`.
  ValueRange buildLoop(
      const Rows &rows, KeyTiles tiles, ValueRange sums,
      function_ref<SmallVector<Value>(ValueRange sums, Value pending)> visit);
  host::LaunchOp finish(const tile::Schedule &schedule);

  /// Loads one of the side's two tiles.
  Value load(const Side &side, int64_t which, Value first, Value ownHead,
             int64_t tokens);
  void loadStatistics(Value queryHead, Value first, int64_t count);
  /// Rounds a sum, and stores it as the gradient of the side's tile.
  void store(const Side &side, int64_t which, Value sum, Value view);

  /// The tiles of one iteration, in f32.
  struct ScoreTiles {
    /// Q times K, the weights P, and the gradient of each final score.
    Value dots, weights, gradients;
  };
  ScoreTiles differentiate(ArrayRef<Value> held, ArrayRef<Value> visited,
                           Value keep, Value pending);
  /// The gradients times `slope`, a value of the `score_mod` or null.
  Value applySlope(const ScoreTiles &scores, Value slope);

  Value zeros(int64_t width);
  Value narrow(const Twine &anchor, Value value);
  Value accumulate(StringRef anchor, Value lhs, Value rhs, Value sum);
  Value applyScale(const Twine &anchor, Value sum, Value factor);
  Value countRows();
  /// A weight of zero would not hide a NaN past a varlen sequence's end.
  Value countValid(const Side &side, Value first);
  SmallVector<Value> locatePadded(Value queryHead, Value query);

  const Backward &backward;
  AttentionBackwardOp op;
  AttentionOp forward;
  SequenceOperands sequences;
  int64_t group, columns;
  Mask mask;
  Value lists;
  Launch launch;
  ScalarBuilder &b;
  Type element;
  /// The columns of a side's two tiles.
  int64_t widths[2];

  Side queries, keys;
  Captures captures;
  OwnTile tile;
  Value statistics[3];
  /// Of the iteration being built. `head` is a query head.
  Value head, firstColumn;

private:
  Value listTiles();
  void addInputs();
  Value mapScores(SmallVector<Value> inputs, Value wanted,
                  function_ref<Value(ArrayRef<Value>, Value)> body);
  Value center(Value scores);
  Value weigh(Value dots, Value keep, Value pending);

  Value statisticViews[3], coarse, scale, hasCenters;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_GRADIENTKERNEL_H
