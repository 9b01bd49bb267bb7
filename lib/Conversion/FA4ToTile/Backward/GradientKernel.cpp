#include "Backward/GradientKernel.h"

#include "Forward/Operands.h"
#include "Masks/TileMap.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// Pads the share of each warp, or each CTA, that has some of the channels.
static int64_t padShares(int64_t dim, Type element, const Schedule &schedule) {
  int64_t shares = schedule.cluster.value_or(1);
  for (auto role : schedule.roles.getAsRange<RoleAttr>())
    shares = std::max(shares, role.getColumnWarps());
  return padColumns(llvm::divideCeilSigned(dim, shares), element) * shares;
}

GradientKernel::GradientKernel(const Backward &backward, StringRef job,
                               RowsAre rowsAre, const Schedule &given)
    : backward(backward), op(backward.op), forward(backward.function.forward),
      schedule(given), rowsAreKeys(rowsAre == RowsAre::Keys),
      sequences(rowsAreKeys ? backward.sizes.sequences.transposed()
                            : backward.sizes.sequences),
      rows(std::exchange(schedule.rows, std::nullopt).value_or(0)),
      columns(std::exchange(schedule.keys, std::nullopt).value_or(0)),
      group(rowsAreKeys ? forward.getHeads() / forward.getKvHeads() : 1),
      together(sequences.isRagged() ? 1 : schedule.cluster.value_or(1)),
      masked(rowsAreKeys ? copyTransposed(backward) : copyForward(backward)),
      mask(masked->getMaskMod()),
      lists(mask.isSolved() || forward.getKeyIndices() ? nullptr : listTiles()),
      launch(op, job, backward.kernels), b(launch.b),
      element(op.getQuery().getType().getElementType()),
      widths{padShares(forward.getDim(), element, schedule),
             padShares(forward.getDimV(), element, schedule)} {
  launch.guard(backward.when);
  addInputs();
}

Value GradientKernel::listTiles() {
  Value map = launchClassifier(op, sequences, mask, backward.kernels);
  return launchLister(op, sequences, mask, map, {rows * together, group},
                      columns, backward.kernels);
}

void GradientKernel::addInputs() {
  queries = {{"q", "do"},
             {launch.addInput(op.getQuery()), launch.addInput(op.getDout())},
             launch.addInput(forward.getCuSeqlensQ()),
             nullptr,
             {}};
  keys = {{"k", "v"},
          {launch.addInput(op.getKey()), launch.addInput(op.getValue())},
          launch.addInput(forward.getCuSeqlensK()),
          launch.addInput(forward.getKvLengths()),
          {}};
  statisticViews[kLse] = launch.addInput(backward.lses);
  statisticViews[kDelta] = launch.addInput(backward.deltas);
  statisticViews[kCenter] = launch.addInput(backward.centers);
  coarse = launch.addInput(backward.coarse);
  scale = launch.addInput(backward.function.scale);
  seed = launch.addInput(forward.getSeed());
  lists = launch.addInput(lists);
  addCaptures(launch, forward.getScoreMod(), captures);
  addCaptures(launch, mask.function, captures);
}

Value GradientKernel::addGradient(Value primal, int64_t result) {
  if (Value shared = backward.gradients[result])
    return launch.addUpdated(shared);
  return launch.addOutput(primal.getType(), "a gradient",
                          launch.host.getOuterSizes(primal, ""));
}

// The loop

Longest GradientKernel::findLongest() const {
  if (!mask.function || mask.countBounds().value_or(2) > 1)
    return Longest::None;
  return rowsAreKeys ? Longest::First : Longest::Last;
}

void GradientKernel::begin(const OwnTile &own) {
  tile = own;
  Value first = tile.first;
  if (together > 1)
    tile.first = b.add(
        first, b.mul(b.rem(Value(WorkItemOp::create(b)), together), rows));
  Side &side = getOwnSide(), &other = rowsAreKeys ? queries : keys;
  side.span = cutShort(b, tile.span, side.lengths, tile.batch);
  other.span = findKeys(b, {other.lengths, nullptr, nullptr, other.offsets},
                        other.views[0], tile.batch);
  Value hasWork =
      b.bitAnd(b.less(-1, tile.batch), b.less(first, side.span.count));
  if (sequences.isRagged() || !rowsAreKeys)
    other.span.count = b.select(hasWork, other.span.count, 0);
  Value last = b.sub(b.min(b.add(first, rows * together), side.span.count), 1);
  hasCenters = isAnyCoarse(b, coarse);
  findTiles({tile.batch, b.mul(tile.head, group), group, first, last,
             side.span.count, other.span.count});

  dropout = Dropout(b, seed, forward.getDropoutPAttr());
  for (int64_t which : {0, 1}) {
    relayed[which] = held[which] =
        load(side, which, tile.first, tile.head, rows);
    if (std::string relay = (side.names[which] + "_relay").str();
        schedule.findRole(relay))
      relayed[which] = RelayOp::create(b, relay, held[which]);
  }
  if (!rowsAreKeys)
    loadStatistics(tile.head, tile.first, rows);
}

void GradientKernel::findTiles(const Rows &visible) {
  rowsMask.emplace(b, mask, captures, visible);
  tiles = lists         ? readKeyTiles(b, lists, visible, tile.span,
                                       {rows * together, group})
          : masksLast() ? descendKeyTiles(b, *rowsMask, columns)
                        : solveKeyTiles(b, *rowsMask, columns);
  if (tile.ascends && !descends)
    tiles.at = [ascends = tile.ascends, old = tiles](ScalarBuilder &b,
                                                     Value position) {
      Value mirrored = b.sub(b.add(old.masked, old.count), b.add(position, 1));
      Value isMirrored = b.bitAnd(ascends, b.atMost(old.masked, position));
      return old.at(b, b.select(isMirrored, mirrored, position));
    };
  // Only the loop with the mask hides rows, and has the branch to the centers.
  Value masksAll = forward.getScoreMod() ? b.i1(false) : hasCenters;
  if (hidesRows)
    masksAll =
        b.bitOr(b.less(visible.queries, b.add(tile.first, rows)), masksAll);
  tiles.masked = b.select(masksAll, tiles.count, tiles.masked);
  if (tile.splits) {
    Value isIdle = b.atMost(b.mul(tiles.count, group), tile.split);
    tiles.count = b.select(isIdle, 0, tiles.count);
  }
  tiles = addSpareTile(b, tiles, visible.keys, columns);
}

ValueRange GradientKernel::buildLoop(ValueRange sums, Visit visit) {
  // The heads of a group take turns, so that masked tiles still come first. The
  // splits take turns at those steps.
  Value first = b.i32(0), stride = b.i32(1);
  if (tile.splits) {
    first = b.select(b.equal(tiles.count, 0), 0, tile.split);
    stride = tile.splits;
  }
  auto countSteps = [&](Value ofTiles) {
    Value room = b.sub(b.sub(stride, 1), first);
    return b.div(b.add(b.mul(ofTiles, group), room), stride);
  };
  Value trips = TripCountOp::create(b, countSteps(tiles.count));
  // The step at which the masks end, or start.
  Value border = countSteps(
      masksLast() ? b.max(b.sub(tiles.count, tiles.masked), 0) : tiles.masked);
  Value zero = b.i32(0), one = b.i32(1);
  auto loop =
      scf::ForOp::create(b, zero, trips, one, sums,
                         [](OpBuilder &, Location, Value, ValueRange) {});

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value iteration = loop.getInductionVar();
  Value step = b.add(b.mul(iteration, stride), first);
  head = b.add(b.mul(tile.head, group), b.rem(step, group));
  firstColumn = b.mul(tiles.at(b, b.div(step, group)), columns);
  Value pending = masksLast() ? b.sub(iteration, b.sub(border, 1))
                              : b.sub(border, iteration);
  scf::YieldOp::create(b,
                       visit(loop.getRegionIterArgs(), computeScores(pending)));
  return loop.getResults();
}

host::LaunchOp GradientKernel::finish(Value items) {
  return launch.finish(items, schedule);
}

// Tiles

Value GradientKernel::zeros(int64_t width) {
  return BroadcastOp::create(
      b, RankedTensorType::get({rows, width}, b.getF32Type()), b.f32(0));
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

Value GradientKernel::applyScale(StringRef anchor, Value sum, Value factor) {
  Type type = RankedTensorType::get(rows, b.getF32Type());
  return ScaleRowsOp::create(b,
                             anchor.empty() ? nullptr : b.getStringAttr(anchor),
                             sum, BroadcastOp::create(b, type, factor));
}

Value GradientKernel::countRows() {
  return IotaOp::create(b, RankedTensorType::get(rows, b.getI32Type()),
                        tile.first);
}

Value GradientKernel::countValid(const Span &span, Value first) {
  return b.select(b.less(tile.batch, 0), 0, b.sub(span.count, first));
}

Value GradientKernel::load(const Side &side, int64_t which, Value first,
                           Value ownHead, int64_t tokens, StringRef suffix) {
  TokenRows where = locateTokens(b, side.span, tile.batch, first, ownHead);
  // A weight of zero would not hide a NaN past the sequence's end.
  Value valid;
  if (side.offsets || side.lengths)
    valid = countValid(side.span, first);
  return LoadOp::create(b,
                        RankedTensorType::get({tokens, widths[which]}, element),
                        (side.names[which] + suffix).str(), side.views[which],
                        where.indices, where.axis, valid,
                        /*aligned=*/true);
}

Value GradientKernel::loadVisited(int64_t which, StringRef suffix) {
  if (rowsAreKeys)
    return load(queries, which, firstColumn, head, columns, suffix);
  return load(keys, which, firstColumn,
              b.div(head, forward.getHeads() / forward.getKvHeads()), columns,
              suffix);
}

/// Each CTA of a pair holds half of a right factor: some tokens for the scores,
/// but some channels for a sum. So its schedule loads the tile for each.
Value GradientKernel::revisit(int64_t which) {
  StringRef name = (rowsAreKeys ? queries : keys).names[which];
  return schedule.findRole((name + "_again").str())
             ? loadVisited(which, "_again")
             : visited[which];
}

void GradientKernel::loadStatistics(Value queryHead, Value first,
                                    int64_t count) {
  auto load = [&](Statistic which, Value valid) {
    statistics[which] = LoadOp::create(
        b, RankedTensorType::get(count, b.getF32Type()), kStatisticNames[which],
        statisticViews[which],
        locatePadded(b, queries.span, tile.batch, queryHead, first), /*axis=*/2,
        valid);
  };
  Value valid = countValid(queries.span, first);
  if (forward.getScoreMod())
    load(kCenter, b.select(hasCenters, valid, 0));
  for (Statistic which : {kLse, kDelta})
    load(which, valid);
}

Value GradientKernel::scaleSum(int64_t which, Value sum) {
  if (which == 1)
    return applyScale("", sum, b.f32(dropout.getScale()));
  return applyScale(("d" + getOwnSide().names[0] + "_scaled").str(), sum,
                    loadScale(b, backward, scale));
}

void GradientKernel::store(int64_t which, Value gradient, Value view,
                           Value skips) {
  std::string name = ("d" + getOwnSide().names[which]).str();
  // Rows past the end of the span are dropped.
  Value first =
      skips ? b.select(skips, tile.span.count, tile.first) : tile.first;
  TokenRows where = locateTokens(b, tile.span, tile.batch, first, tile.head);
  StoreOp::create(b, "store_" + name, narrow(name + "_out", gradient), view,
                  where.indices, where.axis,
                  tile.span.start ? b.sub(tile.span.count, first) : nullptr);
}

// Scores

Point GradientKernel::locate(Value row, Value column) {
  Value query = row, key = b.add(firstColumn, column);
  if (rowsAreKeys)
    std::swap(query, key);
  return {
      tile.batch, head, query, key, b.sub(keys.span.count, queries.span.count),
      nullptr};
}

Value GradientKernel::addStatistic(Statistic which, Value values,
                                   double factor) {
  if (rowsAreKeys)
    return AddColumnsOp::create(b, ("add_" + kStatisticNames[which]).str(),
                                values, /*scales=*/nullptr, b.f32(factor),
                                statistics[which]);
  Value terms = BroadcastOp::create(b, values.getType(), statistics[which]);
  Value factors = BroadcastOp::create(b, values.getType(), b.f32(factor));
  return math::FmaOp::create(b, values, factors, terms);
}

Value GradientKernel::mapScores(
    SmallVector<Value> inputs,
    function_ref<Value(ArrayRef<Value>, const Point &)> body) {
  inputs.push_back(countRows());
  auto apply = [&](ArrayRef<Value> x, Value column) {
    Point point = locate(x.back(), column);
    point.score =
        b.createOrFold<arith::MulFOp>(x[0], b.f32(forward.getSoftmaxScale()));
    return body(x, point);
  };
  return buildMap(b, {rows, columns}, inputs, apply);
}

Value GradientKernel::buildMask() {
  Value keep = rowsMask->buildTile(head, countRows(), firstColumn, columns);
  if (!hidesRows)
    return keep;
  Value lengths = buildMap(b, rows, countRows(), [&](ArrayRef<Value> x, Value) {
    return b.select(b.less(x[0], getOwnSide().span.count), columns, 0);
  });
  return b.bitAnd(keep,
                  Value(PrefixMaskOp::create(b, keep.getType(), lengths)));
}

/// Where an LSE is coarse, the scores are so large that they must lose their
/// maximum before any factor rounds them.
Value GradientKernel::center(Value scores, Value pending) {
  // A branch would keep a function's work from overlapping the exponentials.
  if (forward.getScoreMod())
    return addStatistic(kCenter, scores, 1);
  auto load = [&](ArrayRef<Value> x, Value column) -> Value {
    Point point = locate(x[0], column);
    return LoadScalarOp::create(
        b, statisticViews[kCenter],
        locatePadded(b, queries.span, tile.batch, point.head, point.query),
        b.f32(0));
  };
  Value centered = arith::AddFOp::create(
      b, scores, buildMap(b, {rows, columns}, countRows(), load));
  return ShortcutOp::create(b, centered, scores, hasCenters, pending);
}

Value GradientKernel::weigh(Value dots, Value pending) {
  double factor = llvm::numbers::log2e;
  Value keep = buildMask(), scores = dots;
  if (ScalarFunction function = forward.getScoreMod())
    scores = mapScores({dots}, [&](ArrayRef<Value>, const Point &point) {
      return evaluate(b, function, function.getResult(), point, captures);
    });
  else
    factor = std::clamp<double>(factor * forward.getSoftmaxScale(), -FLT_MAX,
                                FLT_MAX);
  scores = center(scores, pending);
  // Masking first takes fewer registers, if the factor keeps minus infinity.
  bool masksFirst = static_cast<float>(factor) > 0;
  if (masksFirst)
    scores = MaskOp::create(b, scores, keep, pending);
  Value gaps = addStatistic(kLse, scores, factor);
  if (!masksFirst)
    gaps = MaskOp::create(b, gaps, keep, pending);
  return math::Exp2Op::create(b, gaps);
}

GradientKernel::ScoreTiles GradientKernel::computeScores(Value pending) {
  for (int64_t which : {0, 1})
    visited[which] = loadVisited(which, "");
  if (rowsAreKeys)
    loadStatistics(head, firstColumn, columns);
  auto multiply = [&](StringRef anchor, size_t which,
                      Value sum = nullptr) -> Value {
    return DotOp::create(
        b, RankedTensorType::get({rows, columns}, b.getF32Type()), anchor,
        relayed[which], visited[which], /*transposed=*/true, sum, ValueRange());
  };
  Value dots = multiply("qk", 0);
  Value weights =
      dropout.apply(b, weigh(dots, pending),
                    {tile.batch, head, countRows(), firstColumn, rowsAreKeys},
                    /*negates=*/true);
  // A schedule may have the product start from the deltas, which spares their
  // addition.
  if (rowsAreKeys && !dropout && runsBefore(schedule, "add_delta", "dp")) {
    Value nothing = BroadcastOp::create(b, dots.getType(), b.f32(-0.0));
    return {dots, weights, nullptr,
            multiply("dp", 1, addStatistic(kDelta, nothing, 1))};
  }
  Value products = multiply("dp", 1);
  return {dots, weights, products,
          addStatistic(kDelta, products, dropout ? dropout.getScale() / 2 : 1)};
}

Value GradientKernel::getKeptWeights(const ScoreTiles &scores) {
  if (!dropout)
    return scores.weights;
  return arith::MaximumFOp::create(b, scores.weights, zeros(columns));
}

/// The slope need not be finite where a score is hidden.
Value GradientKernel::applySlope(Value value, Value slope, const Point &point) {
  if (!slope)
    return value;
  Value own = evaluate(b, forward.getScoreMod(), slope, point, captures);
  Value isZero =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, value, b.f32(0));
  return b.select(isZero, value, Value(arith::MulFOp::create(b, value, own)));
}

/// `byWeight` has half of each product. The other half takes the weight's sign,
/// so the two add up or cancel.
Value GradientKernel::differentiateDropped(const ScoreTiles &scores,
                                           Value slope) {
  auto combine = [&](ArrayRef<Value> x, const Point &point) {
    Value half = arith::MulFOp::create(b, x[2], b.f32(dropout.getScale() / 2));
    Value rest = arith::MulFOp::create(b, math::AbsFOp::create(b, x[1]), x[3]);
    return applySlope(math::FmaOp::create(b, x[1], half, rest), slope, point);
  };
  return mapScores({slope ? scores.dots : scores.weights, scores.weights,
                    scores.products, scores.byWeight},
                   combine);
}

Value GradientKernel::differentiate(const ScoreTiles &scores, Value slope) {
  if (dropout)
    return differentiateDropped(scores, slope);
  Value weights = scores.weights;
  if (slope)
    weights = mapScores({scores.dots, weights},
                        [&](ArrayRef<Value> x, const Point &point) {
                          return applySlope(x[1], slope, point);
                        });
  return arith::MulFOp::create(b, weights, scores.byWeight);
}
