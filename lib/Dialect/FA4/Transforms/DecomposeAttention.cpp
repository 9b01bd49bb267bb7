// The textbook form of attention: scores, softmax, weighted sum.

#include "Decompositions.h"

#include "Sequences.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <limits>

using namespace mlir;
using namespace mlir::fa4;

static constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

/// The axis of queries in the scores and in the LSE.
static constexpr unsigned kRowAxis = 2;

namespace {

/// Scores are laid out as [batch, heads, queries, keys], and what is known of
/// each of their rows as [batch, heads, queries].
class AttentionReference {
public:
  AttentionReference(AttentionOp op, Value storedQuery, Value storedKey);

  Value getScores();
  Value getShifts(Value scores);
  Value getWeights(Value scores, Value shifts);
  Value getTotals(Value weights);
  Value getOutput(Value weights, Value totals, Value value);
  Value getLse(Value shifts, Value totals);

private:
  Value multiplyAdd(ValueRange x);
  Value mask(Value score);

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

} // namespace

AttentionReference::AttentionReference(AttentionOp op, Value storedQuery,
                                       Value storedKey)
    : op(op), b(op),
      queries(b, storedQuery, {nullptr, op.getCuSeqlensQ(), nullptr}),
      keys(b, storedKey,
           {op.getKvLengths(), op.getCuSeqlensK(), op.getPageTable()}),
      query(queries.pad(storedQuery, AttentionOp::kTokenAxis)),
      key(keys.pad(storedKey, AttentionOp::kTokenAxis)) {
  auto size = [&](Value tensor, AttentionOp::Axis axis) {
    return tensor::getMixedSize(b, b.getLoc(), tensor, axis);
  };
  OpFoldResult batch = size(query, AttentionOp::kBatchAxis);
  OpFoldResult rows = size(query, AttentionOp::kTokenAxis);
  OpFoldResult heads = b.getIndexAttr(op.getHeads());
  rowShape = {batch, heads, rows};
  scoreShape = {batch, heads, rows, size(key, AttentionOp::kTokenAxis)};
  outputShape = {batch, rows, heads, b.getIndexAttr(op.getDimV())};
  bindDims(b.getContext(), n, h, i, j, k);
  kvHead = h.floorDiv(op.getHeads() / op.getKvHeads());
}

Value AttentionReference::multiplyAdd(ValueRange x) {
  Value lhs = b.convert(x[0], b.getF32Type());
  Value rhs = b.convert(x[1], b.getF32Type());
  return arith::AddFOp::create(b, x[2], arith::MulFOp::create(b, lhs, rhs));
}

Value AttentionReference::mask(Value score) {
  if (keys.isPlain() && !op.getCausal())
    return score;
  Value sequence = linalg::IndexOp::create(b, 0);
  Value column = linalg::IndexOp::create(b, kRowAxis + 1);
  auto keepIf = [&](Value visible) {
    score = arith::SelectOp::create(b, visible, score, b.f32(kMinusInfinity));
  };
  if (!keys.isPlain())
    keepIf(keys.isPresent(sequence, column));
  if (op.getCausal()) {
    // The last query sees the last key: i sees j if j + queries <= i + keys.
    Value row = linalg::IndexOp::create(b, kRowAxis);
    Value keySide =
        arith::AddIOp::create(b, column, queries.getCount(sequence));
    Value querySide = arith::AddIOp::create(b, row, keys.getCount(sequence));
    keepIf(arith::CmpIOp::create(b, arith::CmpIPredicate::sle, keySide,
                                 querySide));
  }
  return score;
}

Value AttentionReference::getScores() {
  Value dots = b.generic({b.filled(scoreShape, 0), {n, h, i, j}},
                         {{query, {n, i, h, k}}, {key, {n, j, kvHead, k}}},
                         [&](ValueRange x) { return multiplyAdd(x); });
  Value queryTerm =
      op.getQueryTerm() ? queries.pad(op.getQueryTerm(), kRowAxis) : nullptr;
  for (auto [term, token] :
       {std::pair(queryTerm, i), std::pair(op.getKeyTerm(), j)})
    if (term)
      dots = b.generic(
          {dots, {n, h, i, j}}, {{term, {n, h, token}}},
          [&](ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
  return b.generic({dots, {n, h, i, j}}, {}, [&](ValueRange x) {
    Value score = arith::MulFOp::create(b, x[0], b.f32(op.getSoftmaxScale()));
    return mask(score);
  });
}

/// Each row's maximum. A row with no visible key gets 0, because subtracting
/// -inf from itself would give NaN.
Value AttentionReference::getShifts(Value scores) {
  Value maxima = b.generic(
      {b.filled(rowShape, kMinusInfinity), {n, h, i}}, {{scores, {n, h, i, j}}},
      [&](ValueRange x) { return arith::MaximumFOp::create(b, x[0], x[1]); });
  return b.generic({maxima, {n, h, i}}, {}, [&](ValueRange x) {
    Value isEmpty = b.equals(x[0], kMinusInfinity);
    return arith::SelectOp::create(b, isEmpty, b.f32(0), x[0]);
  });
}

Value AttentionReference::getWeights(Value scores, Value shifts) {
  return b.generic(
      {scores, {n, h, i, j}}, {{shifts, {n, h, i}}}, [&](ValueRange x) {
        return math::ExpOp::create(b, arith::SubFOp::create(b, x[1], x[0]));
      });
}

Value AttentionReference::getTotals(Value weights) {
  return b.generic(
      {b.filled(rowShape, 0), {n, h, i}}, {{weights, {n, h, i, j}}},
      [&](ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
}

Value AttentionReference::getOutput(Value weights, Value totals, Value value) {
  value = keys.pad(value, AttentionOp::kTokenAxis);
  Value sums = b.generic({b.filled(outputShape, 0), {n, i, h, k}},
                         {{weights, {n, h, i, j}}, {value, {n, j, kvHead, k}}},
                         [&](ValueRange x) { return multiplyAdd(x); });
  RankedTensorType type = op.getOutput().getType();
  Value output = b.generic(
      {b.empty(outputShape, type.getElementType()), {n, i, h, j}},
      {{sums, {n, i, h, j}}, {totals, {n, h, i}}}, [&](ValueRange x) {
        Value mean = arith::DivFOp::create(b, x[0], x[1]);
        Value isEmpty = b.equals(x[1], 0);
        return b.convert(arith::SelectOp::create(b, isEmpty, b.f32(0), mean),
                         type.getElementType());
      });
  return b.castShape(queries.pack(output, AttentionOp::kTokenAxis, 0), type);
}

Value AttentionReference::getLse(Value shifts, Value totals) {
  Value lse =
      b.generic({totals, {n, h, i}}, {{shifts, {n, h, i}}}, [&](ValueRange x) {
        return arith::AddFOp::create(b, x[0], math::LogOp::create(b, x[1]));
      });
  return b.castShape(queries.pack(lse, kRowAxis, kMinusInfinity),
                     op.getLse().getType());
}

SmallVector<Value> fa4::decomposeAttention(AttentionOp op, Value query,
                                           Value key, Value value) {
  AttentionReference reference(op, query, key);
  Value scores = reference.getScores();
  Value shifts = reference.getShifts(scores);
  Value weights = reference.getWeights(scores, shifts);
  Value totals = reference.getTotals(weights);
  SmallVector<Value> results = {reference.getOutput(weights, totals, value)};
  if (op.getLse())
    results.push_back(reference.getLse(shifts, totals));
  return results;
}
