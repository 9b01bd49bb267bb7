// The online softmax, over one tile of scores at a time.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_SOFTMAX_SOFTMAX_H
#define FA4_LIB_CONVERSION_FA4TOTILE_SOFTMAX_SOFTMAX_H

#include "fa4/Dialect/Tile/IR/Tile.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4 {

/// `exp(x - max)` of row vectors. It is 1 where they are equal, even if they
/// are infinite.
Value weighAgainst(ScalarBuilder &b, Value x, Value max);

/// What the weights of a softmax are rounded to.
struct WeightFormat {
  /// The type of the weights, or of their block scales.
  Type type;
  /// What a block scale is multiplied by, at most.
  double largestCode = 1;
  /// Whether the exponential may be as coarse as the codes.
  bool isFast = false;
  /// Whether f16 stands in for bf16, whose range the caller expects.
  bool isNarrowed = false;
};

class OnlineSoftmax {
public:
  /// A logit is a score times `factor`, a positive scalar or row vector. The
  /// weights of `update` suit the range of their `format`.
  OnlineSoftmax(ScalarBuilder &b, int64_t rows, Value factor,
                const WeightFormat &format);

  /// What one tile hands to the next.
  struct State {
    /// The score that each row's weights are relative to.
    Value max;
    /// Partial row sums of the weights.
    Value sums;
    /// The highest `max` so far, if that may fall. Otherwise it is null.
    Value peak;

    static State of(ValueRange values) {
      return {values[0], values[1], values.size() > 2 ? values[2] : Value()};
    }
    SmallVector<Value> getValues() const {
      return peak ? SmallVector<Value>{max, sums, peak}
                  : SmallVector<Value>{max, sums};
    }
  };
  State begin();

  struct Step {
    State next;
    /// The tile's weights, and the factor by which each row's earlier ones
    /// have changed.
    Value weights, decay;
  };
  Step update(const State &old, Value scores);

  /// A row's LSE is `max + log(total)`. The two stay apart, since a logit may
  /// be so large that adding a logarithm changes nothing.
  struct Result {
    Value max, total;
    /// What takes the weights of `update` to the terms of `total`.
    Value decay;
  };
  Result finish(const State &state);

  Value getLse(const Result &result);

private:
  Value splat(double value);

  ScalarBuilder &b;
  RankedTensorType rowsType;
  /// The weights are this power of two too large.
  int boost = 0;
  /// Whether the reference follows each tile down.
  bool falls;
  /// How far the maximum may lag, in powers of two. Null if there is no limit.
  FloatAttr headroom;
  bool isFast;
  /// Row vectors that take scores to logits, and to powers of two.
  Value toLogit, toLog2;
};

/// `sinks` has one more logit for each row.
OnlineSoftmax::Result addSinks(ScalarBuilder &b,
                               const OnlineSoftmax::Result &own, Value sinks);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_SOFTMAX_SOFTMAX_H
