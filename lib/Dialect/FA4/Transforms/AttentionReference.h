// The steps of attention's reference, which its gradient's shares.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_ATTENTIONREFERENCE_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_ATTENTIONREFERENCE_H

#include "Sequences.h"
#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// The axis of queries in the scores and in the LSE.
constexpr unsigned kRowAxis = 2;

/// Scores are laid out as [batch, heads, queries, keys], and what is known of
/// each of their rows as [batch, heads, queries].
class AttentionReference {
public:
  AttentionReference(AttentionOp op, Value storedQuery, Value storedKey);

  /// Scaled, but not yet modified or masked.
  Value getPlainScores();
  Value getScores();
  Value getShifts(Value scores);
  Value getWeights(Value scores, Value shifts);
  Value getTotals(Value weights, Value shifts);
  /// For a tensor like the scores: what dropout, if any, makes of it.
  Value drop(Value weights);
  Value getOutput(Value weights, Value totals, Value value);
  Value getLse(Value shifts, Value totals);

protected:
  Value multiplyAdd(ValueRange x);
  Value addWeighted(ValueRange x);
  Value countListings();
  /// `descale` may be null.
  Value applyDescale(const Indexed &products, Value descale);
  /// In a generic over the scores, builds `wanted`, a value of `function`.
  Value call(ScalarFunction function, Value wanted, Value score);
  Value modify(Value score);

  AttentionOp op;
  ReferenceBuilder b;
  Sequences queries, keys;
  /// As padded batches.
  Value query, key;
  SmallVector<OpFoldResult> rowShape, scoreShape, outputShape;
  /// Loop counters: batch entry, head, query, and two whose use varies.
  AffineExpr n, h, i, j, k;
  /// The head of the keys and values that head `h` reads.
  AffineExpr kvHead;
};

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_ATTENTIONREFERENCE_H
