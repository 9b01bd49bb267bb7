// The textbook form of attention: scores, softmax, weighted sum.

#include "Decompositions.h"

#include "AttentionReference.h"
#include "InlineFunction.h"
#include "fa4/Support/Dropout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <limits>

using namespace mlir;
using namespace mlir::fa4;

static constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

AttentionReference::AttentionReference(AttentionOp op, Value storedQuery,
                                       Value storedKey)
    : op(op), b(op),
      queries(b, storedQuery,
              {nullptr, op.getCuSeqlensQ(), nullptr, /*isOrdered=*/true}),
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

/// A key that is not listed is never read, so even a NaN there adds nothing.
Value AttentionReference::addWeighted(ValueRange x) {
  Value sum = multiplyAdd(x);
  if (!op.getKeyIndices())
    return sum;
  return arith::SelectOp::create(b, b.equals(x[0], 0), x[2], sum);
}

Value AttentionReference::call(ScalarFunction function, Value wanted,
                               Value score) {
  SmallVector<Value> arguments;
  if (function.isScore())
    arguments.push_back(score);
  auto narrow = [&](Value x) -> Value {
    return arith::IndexCastOp::create(b, b.getI32Type(), x);
  };
  for (unsigned axis : llvm::seq(ScalarFunction::kIndices))
    arguments.push_back(narrow(linalg::IndexOp::create(b, axis)));
  Value sequence = linalg::IndexOp::create(b, 0);
  Value keyCount = keys.getCount(sequence);
  Value offset = arith::SubIOp::create(b, keyCount, queries.getCount(sequence));
  return inlineFunction(b, function, wanted, arguments, narrow(offset));
}

Value AttentionReference::modify(Value score) {
  Value sequence = linalg::IndexOp::create(b, 0);
  auto keepIf = [&](Value visible) {
    score = arith::SelectOp::create(b, visible, score, b.f32(kMinusInfinity));
  };
  if (ScalarFunction function = op.getScoreMod())
    score = call(function, function.getResult(), score);
  if (ScalarFunction function = op.getMaskMod())
    keepIf(call(function, function.getResult(), score));
  if (!keys.isPlain())
    keepIf(keys.isPresent(sequence, linalg::IndexOp::create(b, kRowAxis + 1)));
  return score;
}

Value AttentionReference::applyDescale(const Indexed &products, Value descale) {
  if (!descale)
    return products.tensor;
  return b.generic(products, {{descale, {n, kvHead}}}, [&](ValueRange x) {
    return arith::MulFOp::create(b, x[0], x[1]);
  });
}

Value AttentionReference::getPlainScores() {
  Value dots = b.generic({b.filled(scoreShape, 0), {n, h, i, j}},
                         {{query, {n, i, h, k}}, {key, {n, j, kvHead, k}}},
                         [&](ValueRange x) { return multiplyAdd(x); });
  for (Value descale : {op.getQDescale(), op.getKDescale()})
    dots = applyDescale({dots, {n, h, i, j}}, descale);
  Value queryTerm =
      op.getQueryTerm() ? queries.pad(op.getQueryTerm(), kRowAxis) : nullptr;
  for (auto [term, token] : {std::pair(queryTerm, i), {op.getKeyTerm(), j}})
    if (term)
      dots = b.generic(
          {dots, {n, h, i, j}}, {{term, {n, h, token}}},
          [&](ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
  return b.generic({dots, {n, h, i, j}}, {}, [&](ValueRange x) {
    return arith::MulFOp::create(b, x[0], b.f32(op.getSoftmaxScale()));
  });
}

/// How often each query lists each key, as `[batch, queries, keys]`.
Value AttentionReference::countListings() {
  Value indices = queries.pad(op.getKeyIndices(), AttentionOp::kTokenAxis);
  SmallVector<AffineExpr> all = b.getCounters(4);
  Value none = b.filled({scoreShape[0], scoreShape[2], scoreShape[3]}, 0);
  return b.generic(
      {none, {all[0], all[1], all[2]}}, {{indices, {all[0], all[1], all[3]}}},
      [&](ValueRange x) {
        Value index = arith::IndexCastOp::create(b, b.getIndexType(), x[0]);
        Value isListed = arith::CmpIOp::create(
            b, arith::CmpIPredicate::eq, index, linalg::IndexOp::create(b, 2));
        return arith::AddFOp::create(
            b, x[1], arith::SelectOp::create(b, isListed, b.f32(1), b.f32(0)));
      });
}

Value AttentionReference::getScores() {
  Value scores = b.generic({getPlainScores(), {n, h, i, j}}, {},
                           [&](ValueRange x) { return modify(x[0]); });
  if (!op.getKeyIndices())
    return scores;
  return b.generic({scores, {n, h, i, j}}, {{countListings(), {n, i, j}}},
                   [&](ValueRange x) {
                     Value repeated = arith::AddFOp::create(
                         b, x[1], math::LogOp::create(b, x[0]));
                     return arith::SelectOp::create(
                         b, b.equals(x[0], 0), b.f32(kMinusInfinity), repeated);
                   });
}

/// Each row's maximum. A row with no visible key gets 0, because subtracting
/// -inf from itself would give NaN.
Value AttentionReference::getShifts(Value scores) {
  auto larger = [&](ValueRange x) {
    return arith::MaximumFOp::create(b, x[0], x[1]);
  };
  Value maxima = b.generic({b.filled(rowShape, kMinusInfinity), {n, h, i}},
                           {{scores, {n, h, i, j}}}, larger);
  if (op.getSinks())
    maxima = b.generic({maxima, {n, h, i}}, {{op.getSinks(), {h}}}, larger);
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

Value AttentionReference::getTotals(Value weights, Value shifts) {
  Value totals = b.generic(
      {b.filled(rowShape, 0), {n, h, i}}, {{weights, {n, h, i, j}}},
      [&](ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
  if (!op.getSinks())
    return totals;
  return b.generic({totals, {n, h, i}},
                   {{op.getSinks(), {h}}, {shifts, {n, h, i}}},
                   [&](ValueRange x) {
                     return arith::AddFOp::create(b, x[2], b.weigh(x[0], x[1]));
                   });
}

Value AttentionReference::drop(Value weights) {
  if (!op.getSeed())
    return weights;
  DropoutRate rate(op.getDropoutPAttr());
  Value seed = b.read(op.getSeed(), {});
  auto body = [&](ValueRange x) {
    ScalarBuilder scalars(b.getLoc(), b);
    auto at = llvm::map_to_vector(
        llvm::seq(ScalarFunction::kIndices), [&](unsigned axis) -> Value {
          Value index = linalg::IndexOp::create(b, axis);
          return arith::IndexCastOp::create(b, b.getI32Type(), index);
        });
    Value keeps = DropoutStream::of(scalars, seed, at[0], at[1])
                      .keeps(scalars, at[2], at[3], rate.threshold);
    Value scaled = arith::MulFOp::create(b, x[0], scalars.f32(rate.scale));
    return scalars.select(keeps, scaled, b.f32(0));
  };
  return b.generic({b.empty(scoreShape, b.getF32Type()), {n, h, i, j}},
                   {{weights, {n, h, i, j}}}, body);
}

Value AttentionReference::getOutput(Value weights, Value totals, Value value) {
  weights = drop(weights);
  value = keys.pad(value, AttentionOp::kTokenAxis);
  Value sums = b.generic({b.filled(outputShape, 0), {n, i, h, k}},
                         {{weights, {n, h, i, j}}, {value, {n, j, kvHead, k}}},
                         [&](ValueRange x) { return addWeighted(x); });
  sums = applyDescale({sums, {n, i, h, j}}, op.getVDescale());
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
  Value totals = reference.getTotals(weights, shifts);
  SmallVector<Value> results = {reference.getOutput(weights, totals, value)};
  if (op.getLse())
    results.push_back(reference.getLse(shifts, totals));
  return results;
}

Value fa4::decomposeClassify(ClassifyOp op) {
  ReferenceBuilder b(op);
  auto size = [&](Value tensor, int64_t axis) {
    return b.index(b.getSizes(tensor)[axis]);
  };
  Value block = b.index(ClassifyOp::kBlock), rows;
  if (Value offsets = op.getCuSeqlensQ()) {
    // Each sequence, and the tokens on either side of them, may end a block.
    rows = arith::DivUIOp::create(b, size(op.getQuery(), 0), block);
    rows = arith::AddIOp::create(b, rows, size(offsets, 0));
    rows = arith::AddIOp::create(b, rows, b.index(1));
  } else {
    rows = arith::CeilDivUIOp::create(b, size(op.getQuery(), 1), block);
  }
  Value keys = size(op.getKey(), op.getCuSeqlensK() ? 0 : 1);
  if (op.getPageTable())
    keys = arith::MulIOp::create(b, keys, size(op.getPageTable(), 1));
  Value columns = arith::CeilDivUIOp::create(b, keys, block), one = b.index(1);
  return b.generate({one, one, rows, columns}, b.getI8Type(),
                    [&](ArrayRef<Value>) {
                      return arith::ConstantIntOp::create(
                          b, ClassifyOp::kPartial, /*width=*/8);
                    });
}
