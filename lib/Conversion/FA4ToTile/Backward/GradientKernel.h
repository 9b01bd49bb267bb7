// What the kernels of the gradients share. A work item keeps a tile of one
// side, queries or keys, as its rows. It visits tiles of the other as columns.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_GRADIENTKERNEL_H
#define FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_GRADIENTKERNEL_H

#include "Backward/Backward.h"
#include "Backward/OwnTile.h"
#include "Masks/KeyTiles.h"
#include "Softmax/Dropout.h"

namespace mlir::fa4 {

class GradientKernel {
protected:
  enum class RowsAre : uint8_t { Queries, Keys };

  GradientKernel(const Backward &backward, StringRef job, RowsAre rowsAre,
                 const tile::Schedule &schedule);
  virtual ~GradientKernel() = default;

  /// Q with dO, or K with V.
  struct Side {
    StringRef names[2];
    Value views[2], offsets, lengths;
    /// The tokens that take part.
    Span span;
  };
  Side &getOwnSide() { return rowsAreKeys ? keys : queries; }

  /// Which tiles have the most work, if the mask is like a causal one.
  Longest findLongest() const;
  /// `result` is its number among the op's.
  Value addGradient(Value primal, int64_t result);

  /// Starts the work item: finds what its rows meet, and loads them.
  void begin(const OwnTile &own);

  /// The tiles of one iteration, in f32.
  struct ScoreTiles {
    /// Q times K, and the weights P. The sign of a weight says that it is
    /// dropped, so that no register has to.
    Value dots, weights;
    /// dO times V, and that with the deltas.
    Value products, byWeight;
  };
  using Visit =
      function_ref<SmallVector<Value>(ValueRange, const ScoreTiles &)>;
  /// Builds the loop, in which `visit` adds one tile of scores to the sums.
  ValueRange buildLoop(ValueRange sums, Visit visit);
  host::LaunchOp finish(Value items);

  /// The gradient of each score, times `slope`: a value of the `score_mod`, or
  /// null.
  Value differentiate(const ScoreTiles &scores, Value slope);
  /// P, with zeros for the dropped weights.
  Value getKeptWeights(const ScoreTiles &scores);
  /// Maps `inputs`, of which the first holds the dots. `body` gets their
  /// elements, and the arguments of the `score_mod`.
  Value mapScores(SmallVector<Value> inputs,
                  function_ref<Value(ArrayRef<Value>, const Point &)> body);

  /// Gives the gradient of one of the two tiles of the rows, from its sum.
  Value scaleSum(int64_t which, Value sum);
  /// Rounds and stores that, unless `skips`, which may be null, holds.
  void store(int64_t which, Value gradient, Value view, Value skips = nullptr);

  /// The tokens of `span` from `first` on. An item in no sequence has none.
  Value countValid(const Span &span, Value first);
  Value zeros(int64_t width);
  Value narrow(const Twine &anchor, Value value);
  /// The visited tile, as the right factor of a sum.
  Value revisit(int64_t which);
  Value accumulate(StringRef anchor, Value lhs, Value rhs, Value sum);
  Value applyScale(StringRef anchor, Value sum, Value factor);

  const Backward &backward;
  AttentionBackwardOp op;
  AttentionOp forward;
  tile::Schedule schedule;
  bool rowsAreKeys;
  /// These and `mask` have the rows as their queries.
  SequenceOperands sequences;
  /// A tile of rows meets the columns of `group` query heads.
  int64_t rows, columns, group;
  /// So many CTAs have adjacent rows, and visit the same tiles.
  int64_t together;
  OwningOpRef<AttentionOp> masked;
  Mask mask;
  Value lists;
  Launch launch;
  ScalarBuilder &b;
  Type element;
  /// The columns of a side's two tiles.
  int64_t widths[2];
  /// Whether rows past the end of the sequence must have no weight.
  bool hidesRows = false;
  /// Whether the loop goes from the last tile to the first, whatever the mask.
  bool descends = false;

  Side queries, keys;
  Captures captures;
  OwnTile tile;
  /// The two tiles of the rows, and those of the iteration being built.
  Value held[2], visited[2];
  /// Of that iteration. `head` is a query head.
  Value head, firstColumn;

  // What follows serves a kernel whose rows and columns are not adjacent
  // tokens.

  /// What `Backward` has for each query.
  enum Statistic : uint8_t { kLse, kDelta, kCenter };
  static constexpr StringLiteral kStatisticNames[] = {"lse", "delta", "center"};

  /// Each row's number, as `locate` takes it.
  Value countRows();
  /// Inside a map: the indices that meet at a row and a column of this
  /// iteration.
  virtual Point locate(Value row, Value column);
  virtual Value buildMask();
  virtual Value loadVisited(int64_t which, StringRef suffix);

  /// The left factors of the scores: `held`, or copies in tensor memory.
  Value relayed[2];
  KeyTiles tiles;
  Value statistics[3], statisticViews[3], coarse, scale, hasCenters;

private:
  Value listTiles();
  void addInputs();
  void findTiles(const Rows &visible);
  bool masksLast() const { return descends && mask.function; }
  Value load(const Side &side, int64_t which, Value first, Value ownHead,
             int64_t tokens, StringRef suffix = "");
  void loadStatistics(Value queryHead, Value first, int64_t count);
  /// `values * factor`, plus each query's statistic.
  Value addStatistic(Statistic which, Value values, double factor);
  Value center(Value scores, Value pending);
  Value weigh(Value dots, Value pending);
  Value differentiateDropped(const ScoreTiles &scores, Value slope);
  Value applySlope(Value value, Value slope, const Point &point);
  ScoreTiles computeScores(Value pending);

  std::optional<RowsMask> rowsMask;
  Dropout dropout;
  Value seed;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_GRADIENTKERNEL_H
