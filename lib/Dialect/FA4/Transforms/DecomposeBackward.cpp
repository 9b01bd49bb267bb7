// The textbook gradients of attention.

#include "Decompositions.h"

#include "AttentionReference.h"
#include "fa4/Dialect/FA4/Transforms/CoarseLse.h"
#include "fa4/Dialect/FA4/Transforms/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;

constexpr unsigned kTokenAxis = AttentionOp::kTokenAxis;

namespace {
class BackwardReference : AttentionReference {
public:
  BackwardReference(AttentionBackwardOp backward, Differentiated function)
      : AttentionReference(function.forward, backward.getQuery(),
                           backward.getKey()),
        backward(backward), function(function),
        dout(queries.pad(backward.getDout(), kTokenAxis)),
        lse(queries.pad(backward.getLse(), kRowAxis)), plain(getPlainScores()) {
  }

  SmallVector<Value> build() {
    Value scores = getScores();
    shifts = getShifts(scores);
    totals = getTotals(getWeights(scores, shifts), shifts);
    Value weights = weigh(scores, {n, h, i, j}, scoreShape);
    Value deltas = getDeltas();
    Value value = keys.pad(backward.getValue(), kTokenAxis);
    Value byWeight = drop(sum(scoreShape, {n, h, i, j}, {dout, {n, i, h, k}},
                              {value, {n, j, kvHead, k}}));
    auto getGradient = [&](Value slope, Value factor) {
      return getScoreGradient(weights, byWeight, deltas, slope, factor);
    };
    Value scale = function.scale
                      ? tensor::ExtractOp::create(b, function.scale, {})
                      : b.f32(op.getSoftmaxScale());
    Value byDot = getGradient(function.byScore, scale);

    Value dq = sum(b.getSizes(query), {n, i, h, k}, {byDot, {n, h, i, j}},
                   {key, {n, j, kvHead, k}});
    SmallVector<Value> results = {
        finish(queries.pack(dq, kTokenAxis, 0), backward.getQuery()),
        finish(sumOverQueries(byDot, query), backward.getKey()),
        finish(sumOverQueries(drop(weights), dout), backward.getValue())};
    results.resize(backward.getNumResults());
    auto getResult = [&](Value gradient) -> Value & {
      return results[cast<OpResult>(gradient).getResultNumber()];
    };
    for (const Learned &learned : function.learned) {
      auto byRead = llvm::map_to_vector(learned.reads, [&](Learned::Read read) {
        return getGradient(read.slope, b.f32(1));
      });
      bool isBias = learned.gradient == backward.getDbias() && !byRead.empty();
      getResult(learned.gradient) =
          finish(isBias ? unbroadcast(byRead[0], learned.tensor)
                        : scatter(byRead, learned),
                 learned.tensor);
    }
    if (Value sinks = op.getSinks()) {
      Value total =
          sum(b.getSizes(sinks), {h}, {weigh(sinks, {h}, rowShape), {n, h, i}},
              {deltas, {n, h, i}});
      total = b.generic({total, {n}}, {}, [&](ValueRange x) {
        return arith::NegFOp::create(b, x[0]);
      });
      getResult(backward.getDsinks()) = finish(total, sinks);
    }
    return results;
  }

private:
  using Indices = SmallVector<AffineExpr>;

  Value sum(ArrayRef<OpFoldResult> shape, const Indices &at, const Indexed &x,
            const Indexed &y) {
    return b.generic(
        {b.filled(shape, 0), at}, {x, y},
        [&](ValueRange operands) { return multiplyAdd(operands); });
  }

  /// `exp(logit - given)`, by way of the row's own maximum and total where the
  /// given LSE is too coarse for that.
  Value weighOne(Value logit, Value given, Value shift, Value total) {
    ScalarBuilder scalars(b.getLoc(), b);
    Value own = arith::AddFOp::create(b, shift, math::LogOp::create(b, total));
    Value excess = findExcess(scalars, backward, given, own);
    Value recomputes = arith::AndIOp::create(
        b, isCoarse(scalars, backward, given), b.equals(excess, 0));
    Value recomputed = arith::DivFOp::create(b, b.weigh(logit, shift), total);
    return arith::SelectOp::create(b, recomputes, recomputed,
                                   b.weigh(logit, given));
  }

  /// `exp(logits - lse)`, or zero in a row that is empty or only padding.
  Value weigh(Value logits, const Indices &at, ArrayRef<OpFoldResult> shape) {
    return b.generic(
        {b.empty(shape, b.getF32Type()), b.getCounters(shape.size())},
        {{logits, at},
         {lse, {n, h, i}},
         {shifts, {n, h, i}},
         {totals, {n, h, i}}},
        [&](ValueRange x) {
          Value sequence = linalg::IndexOp::create(b, 0);
          Value isThere =
              queries.isPresent(sequence, linalg::IndexOp::create(b, kRowAxis));
          Value weight = weighOne(x[0], x[1], x[2], x[3]);
          Value zero = b.f32(0);
          weight = arith::SelectOp::create(b, b.equals(x[1], -INFINITY), zero,
                                           weight);
          return arith::SelectOp::create(b, isThere, weight, zero);
        });
  }

  Value getDeltas() {
    Value output = queries.pad(backward.getOutput(), kTokenAxis);
    Value deltas =
        sum(rowShape, {n, h, i}, {dout, {n, i, h, j}}, {output, {n, i, h, j}});
    if (!backward.getDlse())
      return deltas;
    return b.generic(
        {deltas, {n, h, i}},
        {{queries.pad(backward.getDlse(), kRowAxis), {n, h, i}}},
        [&](ValueRange x) { return arith::SubFOp::create(b, x[1], x[0]); });
  }

  /// `slope`, which may be null, is a value of the `score_mod`.
  Value getScoreGradient(Value weights, Value byWeight, Value deltas,
                         Value slope, Value factor) {
    Indices all = {n, h, i, j};
    return b.generic(
        {b.empty(scoreShape, b.getF32Type()), all},
        {{weights, all}, {byWeight, all}, {deltas, {n, h, i}}, {plain, all}},
        [&](ValueRange x) {
          Value gradient = arith::MulFOp::create(
              b, x[0], arith::SubFOp::create(b, x[1], x[2]));
          gradient = arith::MulFOp::create(b, gradient, factor);
          if (slope)
            gradient = arith::MulFOp::create(
                b, gradient, call(op.getScoreMod(), slope, x[3]));
          Value isHidden = b.equals(x[0], 0);
          return arith::SelectOp::create(b, isHidden, x[0], gradient);
        });
  }

  /// For each key, the sum of `factors * rows` over all queries that share it.
  Value sumOverQueries(Value factors, Value rows) {
    SmallVector<OpFoldResult> shape = b.getSizes(rows);
    shape[kTokenAxis] = scoreShape.back();
    Value byHead =
        sum(shape, {n, j, h, k}, {factors, {n, h, i, j}}, {rows, {n, i, h, k}});
    int64_t group = op.getHeads() / op.getKvHeads();
    shape[AttentionOp::kHeadAxis] = b.getIndexAttr(op.getKvHeads());
    Value total = b.filled(shape, 0);
    for (int64_t member : llvm::seq(group))
      total = b.generic(
          {total, {n, h, i, j}}, {{byHead, {n, h, i * group + member, j}}},
          [&](ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
    return keys.pack(total, kTokenAxis, 0);
  }

  /// Sums over the axes that `bias` broadcasts along. On a packed side it may
  /// be longer or shorter than the scores.
  Value unbroadcast(Value gradient, Value bias) {
    ArrayRef<int64_t> shape = cast<ShapedType>(bias.getType()).getShape();
    SmallVector<OpFoldResult> sizes = b.getSizes(bias), loops = scoreShape;
    Indices all = {n, h, i, j}, at;
    for (auto [axis, size] : llvm::enumerate(shape)) {
      size_t own = all.size() - shape.size() + axis;
      at.push_back(size == 1 ? b.getAffineConstantExpr(0) : all[own]);
      if (size != 1)
        loops[own] = sizes[axis];
    }
    Value fitted =
        b.generate(loops, b.getF32Type(), [&](ArrayRef<Value> index) {
          Value isInside = b.isBelow(index[2], b.index(scoreShape[2]));
          isInside = arith::AndIOp::create(
              b, isInside, b.isBelow(index[3], b.index(scoreShape[3])));
          return b.onlyIf(
              isInside, [&] { return b.read(gradient, index); }, b.f32(0));
        });
    return b.generic(
        {b.filled(sizes, 0), at}, {{fitted, all}},
        [&](ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
  }

  /// Counts a tensor's elements row by row. All that are out of range count as
  /// `outside`.
  Value flatten(ValueRange indices, ArrayRef<OpFoldResult> sizes,
                Value outside) {
    ScalarBuilder scalars(b.getLoc(), b);
    Value position = b.index(0), isInside = scalars.i1(true);
    for (auto [index, size] : llvm::zip(indices, sizes)) {
      position = scalars.add(scalars.mul(position, b.index(size)), index);
      isInside = scalars.bitAnd(b.isBelow(index, b.index(size)), isInside);
    }
    return scalars.select(isInside, position, outside);
  }

  /// Adds each score's gradient by a read to the element that it has read.
  Value scatter(ArrayRef<Value> byRead, const Learned &learned) {
    SmallVector<OpFoldResult> sizes = b.getSizes(learned.tensor);
    Value zero = b.index(0), one = b.index(1), count = one;
    for (OpFoldResult size : sizes)
      count = b.createOrFold<arith::MulIOp>(count, b.index(size));
    // One element may collect all the scores, so the sums are wide.
    Type wide = b.getF64Type();
    Value sums =
        b.generate(getAsOpFoldResult(b.createOrFold<arith::AddIOp>(count, one)),
                   wide, [&](ArrayRef<Value>) {
                     return arith::ConstantOp::create(b, b.getZeroAttr(wide));
                   });
    auto ends = llvm::map_to_vector(
        scoreShape, [&](OpFoldResult size) { return b.index(size); });
    for (size_t number : llvm::seq(byRead.size())) {
      auto locate = [&](ValueRange x) {
        auto indices = llvm::map_to_vector(
            learned.reads[number].op->getOperands().drop_front(),
            [&](Value index) { return call(op.getScoreMod(), index, x[0]); });
        return flatten(indices, sizes, count);
      };
      Value positions =
          b.generic({b.empty(scoreShape, b.getIndexType()), {n, h, i, j}},
                    {{plain, {n, h, i, j}}}, locate);
      auto add = [&](OpBuilder &, Location, ValueRange at,
                     ValueRange old) -> scf::ValueVector {
        Value position = b.read(positions, at);
        Value term = arith::ExtFOp::create(b, wide, b.read(byRead[number], at));
        Value sum = arith::AddFOp::create(b, b.read(old[0], position), term);
        return {tensor::InsertOp::create(b, sum, old[0], position)};
      };
      sums = scf::buildLoopNest(b, b.getLoc(),
                                SmallVector<Value>(ends.size(), zero), ends,
                                SmallVector<Value>(ends.size(), one), sums, add)
                 .results[0];
    }
    return b.generate(sizes, b.getF32Type(), [&](ArrayRef<Value> at) {
      return arith::TruncFOp::create(b, b.getF32Type(),
                                     b.read(sums, flatten(at, sizes, count)));
    });
  }

  /// `gradient` in the type of `primal`.
  Value finish(Value gradient, Value primal) {
    SmallVector<OpFoldResult> shape = b.getSizes(gradient);
    Indices all = b.getCounters(static_cast<int64_t>(shape.size()));
    Type element = getElementTypeOrSelf(primal);
    Value rounded =
        b.generic({b.empty(shape, element), all}, {{gradient, all}},
                  [&](ValueRange x) { return b.convert(x[0], element); });
    return b.castShape(rounded, primal.getType());
  }

  AttentionBackwardOp backward;
  Differentiated function;
  Value dout, lse, plain;
  /// Of each row's softmax, as the forward op finds them.
  Value shifts, totals;
};
} // namespace

FailureOr<SmallVector<Value>> fa4::decomposeBackward(AttentionBackwardOp op) {
  FailureOr<Differentiated> function = differentiate(op);
  if (failed(function))
    return failure();
  SmallVector<Value> gradients = BackwardReference(op, *function).build();
  function->forward.erase();
  return gradients;
}
