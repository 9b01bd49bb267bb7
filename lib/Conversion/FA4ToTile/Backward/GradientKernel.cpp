#include "Backward/GradientKernel.h"

#include "Forward/Operands.h"
#include "Masks/TileMap.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

GradientKernel::GradientKernel(const Backward &backward, StringRef job,
                               AttentionOp masked,
                               const SequenceOperands &sequences, int64_t group,
                               int64_t columns)
    : backward(backward), op(backward.op), forward(backward.function.forward),
      sequences(sequences), group(group), columns(columns),
      mask(masked.getMaskMod()), lists(mask.isSolved() ? nullptr : listTiles()),
      launch(op, job, backward.kernels), b(launch.b),
      element(op.getQuery().getType().getElementType()),
      widths{padColumns(forward.getDim(), element),
             padColumns(forward.getDimV(), element)} {
  addInputs();
}

Value GradientKernel::listTiles() {
  Value map = launchClassifier(op, sequences, mask, backward.kernels);
  return launchLister(op, sequences, mask, map, {kRows, group}, columns,
                      backward.kernels);
}

void GradientKernel::addInputs() {
  queries = {{"q", "do"},
             {launch.addInput(op.getQuery()), launch.addInput(op.getDout())},
             launch.addInput(forward.getCuSeqlensQ()),
             {}};
  keys = {{"k", "v"},
          {launch.addInput(op.getKey()), launch.addInput(op.getValue())},
          launch.addInput(forward.getCuSeqlensK()),
          {}};
  statisticViews[kLse] = launch.addInput(backward.lses);
  statisticViews[kDelta] = launch.addInput(backward.deltas);
  statisticViews[kCenter] = launch.addInput(backward.centers);
  coarse = launch.addInput(backward.coarse);
  scale = launch.addInput(backward.function.scale);
  lists = launch.addInput(lists);
  addCaptures(launch, forward.getScoreMod(), captures);
  addCaptures(launch, mask.function, captures);
}

Value GradientKernel::addGradient(Value primal) {
  return launch.addOutput(primal.getType(), "a gradient",
                          launch.host.getOuterSizes(primal, ""));
}

// The loop

Rows GradientKernel::findRows(Side &own, Side &other, Longest longest) {
  bool isTriangle = mask.function && mask.countBounds().value_or(2) <= 1;
  tile = findOwnTile(b, own.views[0], own.offsets, kRows,
                     forward.getHeads() / group,
                     isTriangle ? longest : Longest::None);
  own.span = tile.span;
  other.span = findKeys(b, {nullptr, nullptr, nullptr, other.offsets},
                        other.views[0], tile.batch);
  if (own.offsets)
    other.span.count = b.select(b.less(tile.batch, 0), 0, other.span.count);
  Value last = b.sub(b.min(b.add(tile.first, kRows), tile.span.count), 1);
  Value firstHead = b.mul(tile.head, group);
  hasCenters = isAnyCoarse(b, coarse);
  return {tile.batch, firstHead,       group,           tile.first,
          last,       tile.span.count, other.span.count};
}

KeyTiles GradientKernel::findTiles(RowsMask &rowsMask, const Rows &rows) {
  return lists ? readKeyTiles(b, lists, rows, tile.span, {kRows, group})
               : solveKeyTiles(b, rowsMask, columns);
}

ValueRange GradientKernel::buildLoop(
    const Rows &rows, KeyTiles tiles, ValueRange sums,
    function_ref<SmallVector<Value>(ValueRange, Value)> visit) {
  tiles = addSpareTile(b, tiles, rows.keys, columns);
  // The heads of a group take turns, so that masked tiles still come first.
  Value trips = TripCountOp::create(b, b.mul(tiles.count, group));
  Value zero = b.i32(0), one = b.i32(1);
  auto loop = scf::ForOp::create(b, zero, trips, one, sums);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value iteration = loop.getInductionVar();
  head = b.add(rows.firstHead, b.rem(iteration, group));
  firstColumn = b.mul(tiles.at(b, b.div(iteration, group)), columns);
  Value pending = b.sub(b.mul(tiles.masked, group), iteration);
  scf::YieldOp::create(b, visit(loop.getRegionIterArgs(), pending));
  return loop.getResults();
}

host::LaunchOp GradientKernel::finish(const Schedule &schedule) {
  return launch.finish(
      countOwnTiles(launch.host, sequences, kRows, forward.getHeads() / group),
      schedule);
}

// Tiles

Value GradientKernel::zeros(int64_t width) {
  return BroadcastOp::create(
      b, RankedTensorType::get({kRows, width}, b.getF32Type()), b.f32(0));
}

Value GradientKernel::narrow(const Twine &anchor, Value value) {
  return ConvertOp::create(b, getTileType(value).clone(element),
                           b.getStringAttr(anchor), value);
}

Value GradientKernel::accumulate(StringRef anchor, Value lhs, Value rhs,
                                 Value sum) {
  return DotOp::create(b, sum.getType(), anchor, lhs, rhs, /*transposed=*/false,
                       sum, ValueRange());
}

Value GradientKernel::applyScale(const Twine &anchor, Value sum, Value factor) {
  Type type =
      RankedTensorType::get(getTileType(sum).getDimSize(0), b.getF32Type());
  return ScaleRowsOp::create(b, b.getStringAttr(anchor), sum,
                             BroadcastOp::create(b, type, factor));
}

Value GradientKernel::countRows() {
  return IotaOp::create(b, RankedTensorType::get(kRows, b.getI32Type()),
                        tile.first);
}

Value GradientKernel::countValid(const Side &side, Value first) {
  return side.offsets ? b.sub(side.span.count, first) : nullptr;
}

Value GradientKernel::load(const Side &side, int64_t which, Value first,
                           Value ownHead, int64_t tokens) {
  TokenRows where = locateTokens(b, side.span, tile.batch, first, ownHead);
  Value valid = countValid(side, first);
  if (valid)
    valid = b.select(b.less(tile.batch, 0), 0, valid);
  return LoadOp::create(b,
                        RankedTensorType::get({tokens, widths[which]}, element),
                        side.names[which], side.views[which], where.indices,
                        where.axis, valid, /*aligned=*/true);
}

SmallVector<Value> GradientKernel::locatePadded(Value queryHead, Value query) {
  return fa4::locatePadded(b, queries.span, tile.batch, queryHead, query);
}

void GradientKernel::loadStatistics(Value queryHead, Value first,
                                    int64_t count) {
  auto load = [&](Statistic which, Value valid) {
    statistics[which] =
        LoadOp::create(b, RankedTensorType::get(count, b.getF32Type()),
                       kStatisticNames[which], statisticViews[which],
                       locatePadded(queryHead, first), /*axis=*/2, valid);
  };
  if (forward.getScoreMod())
    load(kCenter, b.select(hasCenters, b.sub(queries.span.count, first), 0));
  for (Statistic which : {kLse, kDelta})
    load(which, countValid(queries, first));
}

void GradientKernel::store(const Side &side, int64_t which, Value sum,
                           Value view) {
  std::string name = ("d" + side.names[which]).str();
  // Only dQ and dK have the softmax scale.
  if (which == 0)
    sum = applyScale(name + "_scaled", sum, loadScale(b, backward, scale));
  TokenRows where =
      locateTokens(b, tile.span, tile.batch, tile.first, tile.head);
  StoreOp::create(b, "store_" + name, narrow(name + "_out", sum), view,
                  where.indices, where.axis, countValid(side, tile.first));
}

// Scores

/// Maps `inputs`, of which the first holds the dots. `body` gets their elements
/// and `wanted`, a value of the `score_mod`.
Value GradientKernel::mapScores(
    SmallVector<Value> inputs, Value wanted,
    function_ref<Value(ArrayRef<Value>, Value)> body) {
  Value offset = b.sub(keys.span.count, queries.span.count);
  inputs.push_back(countRows());
  auto apply = [&](ArrayRef<Value> x, Value column) {
    auto [query, key] = orient(x.back(), b.add(firstColumn, column));
    Value score =
        b.createOrFold<arith::MulFOp>(x[0], b.f32(forward.getSoftmaxScale()));
    return body(x, evaluate(b, forward.getScoreMod(), wanted,
                            {tile.batch, head, query, key, offset, score},
                            captures));
  };
  return buildMap(b, {kRows, columns}, inputs, apply);
}

/// Where an LSE is coarse, the scores are so large that they must lose their
/// maximum before any factor rounds them.
Value GradientKernel::center(Value scores) {
  // A branch would keep a function's work from overlapping the exponentials.
  if (forward.getScoreMod())
    return addStatistic(kCenter, scores, 1);
  SmallVector<Value> at = locatePadded(head, b.i32(0));
  auto load = [&](ArrayRef<Value> x, Value column) -> Value {
    Value query = b.add(at[2], orient(x[0], b.add(firstColumn, column)).first);
    return LoadScalarOp::create(b, statisticViews[kCenter],
                                ValueRange{at[0], at[1], query}, b.f32(0));
  };
  Value centered = arith::AddFOp::create(
      b, scores, buildMap(b, {kRows, columns}, countRows(), load));
  return arith::SelectOp::create(b, hasCenters, centered, scores);
}

Value GradientKernel::weigh(Value dots, Value keep, Value pending) {
  double factor = llvm::numbers::log2e;
  Value scores = dots;
  if (ScalarFunction function = forward.getScoreMod())
    scores = mapScores({dots}, function.getResult(),
                       [](ArrayRef<Value>, Value score) { return score; });
  else
    factor = std::clamp<double>(factor * forward.getSoftmaxScale(), -FLT_MAX,
                                FLT_MAX);
  scores = center(scores);
  // Masking first takes fewer registers, if the factor keeps minus infinity.
  bool masksFirst = static_cast<float>(factor) > 0;
  if (masksFirst)
    scores = MaskOp::create(b, scores, keep, pending);
  Value gaps = addStatistic(kLse, scores, factor);
  if (!masksFirst)
    gaps = MaskOp::create(b, gaps, keep, pending);
  return math::Exp2Op::create(b, gaps);
}

GradientKernel::ScoreTiles
GradientKernel::differentiate(ArrayRef<Value> held, ArrayRef<Value> visited,
                              Value keep, Value pending) {
  auto multiply = [&](StringRef anchor, size_t which) -> Value {
    return DotOp::create(
        b, RankedTensorType::get({kRows, columns}, b.getF32Type()), anchor,
        held[which], visited[which], /*transposed=*/true, /*acc=*/Value(),
        ValueRange());
  };
  Value dots = multiply("qk", 0);
  Value weights = weigh(dots, keep, pending);
  Value byWeight = addStatistic(kDelta, multiply("dp", 1), 1);
  return {dots, weights, arith::MulFOp::create(b, weights, byWeight)};
}

Value GradientKernel::applySlope(const ScoreTiles &scores, Value slope) {
  if (!slope)
    return scores.gradients;
  // The slope need not be finite where a score is hidden.
  auto multiply = [&](ArrayRef<Value> x, Value own) {
    Value isZero =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x[1], b.f32(0));
    return b.select(isZero, x[1], Value(arith::MulFOp::create(b, x[1], own)));
  };
  return mapScores({scores.dots, scores.gradients}, slope, multiply);
}
