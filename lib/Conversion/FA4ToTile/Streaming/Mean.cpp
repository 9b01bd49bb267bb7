// The kernels of `fa4.mean`. One sums parts of the tokens, and another the
// parts. The order depends only on a token's position, so neither a second run
// nor further tokens that do not count change a bit.

#include "Kernel/Functions.h"
#include "Streaming/Streaming.h"
#include "Streaming/ValidTokens.h"
#include "fa4/Dialect/FA4/Transforms/Captures.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using tile::kColumnGroup;

/// Up to so many parts take turns at so many tokens.
constexpr int64_t kMaxParts = 128, kTokensPerTurn = 32;

/// How many loads each thread has in flight.
constexpr int64_t kLoadsPerStep = 8;

/// Tokens are summed this much too small, so that no sum overflows.
constexpr double kShrink = 0x1p-31;

constexpr unsigned kTokenAxis = AttentionOp::kTokenAxis;

/// Zeros in place of NaN and infinity.
static Value keepFinite(ScalarBuilder &b, Value x, Value zeros) {
  Value orNan = math::FmaOp::create(b, x, zeros, x);
  Value positive = arith::MaxNumFOp::create(b, orNan, zeros);
  return arith::AddFOp::create(b, positive,
                               arith::MinNumFOp::create(b, orNan, zeros));
}

/// Adds the finite elements of `loaded`, times `weight`, to `sums`.
static Value addAll(ScalarBuilder &b, Runs &runs, Value sums,
                    ArrayRef<Value> loaded, double weight) {
  // Arithmetic runs with the anchor before it. These names, and starting with
  // the last tile, put it after all the loads.
  for (auto [i, own] : llvm::enumerate(llvm::reverse(loaded))) {
    Value tile = own;
    if (tile.getType() != sums.getType())
      tile = tile::ConvertOp::create(b, sums.getType(),
                                     b.getStringAttr("widen" + Twine(i)), tile);
    sums = math::FmaOp::create(b, keepFinite(b, tile, runs.zeros(kColumnGroup)),
                               runs.splat(b.f32(weight), sums), sums);
  }
  return sums;
}

/// Gives each part's sums, and for each run of channels how many tokens they
/// hold.
static ValueRange sumParts(MeanOp op, SymbolTable &kernels) {
  Launch launch(op, "partial_mean", kernels);
  HostBuilder &host = launch.host;
  SmallVector<Size> outer = host.getOuterSizes(op.getSource(), "the source");
  Value &parts = outer[kTokenAxis].value;
  parts =
      host.atLeastOne(host.min(host.ceilDiv(parts, kTokensPerTurn), kMaxParts));
  Value source = launch.addInput(op.getSource());
  ValidTokens valid(launch, op.getLengths(), nullptr, outer);
  ScalarFunction mask = op.getMaskMod();
  Captures captures;
  addCaptures(launch, mask, captures);
  SmallVector<int64_t> shape(op.getType().getShape());
  shape.insert(shape.begin() + kTokenAxis, ShapedType::kDynamic);
  Value sums = launch.addOutput(op.getType().clone(shape), "the sums", outer);
  shape.back() /= kColumnGroup;
  Value counts =
      launch.addOutput(op.getType().clone(shape), "the counts", outer);

  ScalarBuilder &b = launch.b;
  Runs runs(launch, {outer, shape.back(), /*perHead=*/false},
            Runs::getOuterExtents(b, sums), Runs::kThreads);
  SmallVector<Value> at = runs.indices;
  Value tokens = tile::ExtentOp::create(b, source, kTokenAxis);
  Value lengths = runs.splat(tokens);
  if (valid)
    lengths = b.min(valid.getLengths(runs, at[0]), lengths);
  auto keeps = [&](ArrayRef<Value> x, Value) {
    Value offset = b.sub(x[3], 1);
    return evaluate(b, mask, mask.getResult(),
                    {x[0], x[1], b.i32(0), x[2], offset, nullptr}, captures);
  };

  constexpr int64_t kSteps = kTokensPerTurn / kLoadsPerStep;
  constexpr int64_t kRound = kMaxParts * kTokensPerTurn;
  Value first = b.mul(at[kTokenAxis], runs.splat(b.i32(kTokensPerTurn)));
  auto addStep = [&](ValueRange carried, Value step) -> SmallVector<Value> {
    Value skipped = b.add(b.mul(b.div(step, kSteps), kRound),
                          b.mul(b.rem(step, kSteps), kLoadsPerStep));
    SmallVector<Value> loaded;
    Value count = carried[1];
    for (int64_t i : llvm::seq(kLoadsPerStep)) {
      Value token = b.add(first, runs.splat(b.add(skipped, i)));
      Value isKept = b.below(token, lengths);
      if (mask)
        isKept =
            b.bitAnd(isKept, buildMap(b, Runs::kThreads,
                                      {at[0], at[2], token, lengths}, keeps));
      at[kTokenAxis] = runs.keepIf(isKept, token);
      loaded.push_back(
          runs.gather("token" + std::to_string(i), source, kColumnGroup, at));
      auto countOne = [&](ArrayRef<Value> x, Value) -> Value {
        return arith::AddFOp::create(
            b, x[0], b.select(b.less(x[1], 0), b.f32(0), b.f32(1)));
      };
      count = buildMap(b, Runs::kThreads, {count, at[kTokenAxis]}, countOne,
                       "count" + std::to_string(i));
    }
    return {addAll(b, runs, carried[0], loaded, kShrink), count};
  };
  ValueRange totals =
      runs.repeatAll(b.mul(b.ceilDiv(tokens, kRound), kSteps),
                     {runs.zeros(kColumnGroup), runs.splat(b.f32(0))}, addStep);
  runs.scatter("sums", totals[0], sums, runs.indices);
  runs.scatter("counts", totals[1], counts, runs.indices, /*aligned=*/false);
  return runs.finish().getResults();
}

static Value joinParts(MeanOp op, ValueRange parts, SymbolTable &kernels) {
  Launch launch(op, "mean", kernels);
  SmallVector<Size> outer =
      launch.host.getOuterSizes(op.getSource(), "the source");
  outer.erase(outer.begin() + kTokenAxis);
  Value sums = launch.addInput(parts[0]), counts = launch.addInput(parts[1]);
  Value result = launch.addOutput(op.getType(), "the mean", outer);

  ScalarBuilder &b = launch.b;
  Runs runs(
      launch,
      {outer, op.getType().getShape().back() / kColumnGroup, /*perHead=*/false},
      Runs::getOuterExtents(b, result), Runs::kThreads);
  auto addStep = [&](ValueRange carried, Value step) -> SmallVector<Value> {
    SmallVector<Value> loaded, numbers;
    for (int64_t i : llvm::seq(kLoadsPerStep)) {
      SmallVector<Value> at = runs.indices;
      at.insert(at.begin() + kTokenAxis,
                runs.splat(b.add(b.mul(step, kLoadsPerStep), i)));
      numbers.push_back(
          runs.gatherEach("count" + std::to_string(i), counts, at));
      loaded.push_back(
          runs.gather("part" + std::to_string(i), sums, kColumnGroup, at));
    }
    Value count = carried[1];
    for (Value number : llvm::reverse(numbers))
      count = arith::AddFOp::create(b, count, number);
    return {addAll(b, runs, carried[0], loaded, 1), count};
  };
  Value steps = b.ceilDiv(Value(tile::ExtentOp::create(b, sums, kTokenAxis)),
                          kLoadsPerStep);
  ValueRange totals = runs.repeatAll(
      steps, {runs.zeros(kColumnGroup), runs.splat(b.f32(0))}, addStep);
  Value count = arith::MaxNumFOp::create(b, totals[1], runs.splat(b.f32(1)));
  Value factors =
      arith::DivFOp::create(b, runs.splat(b.f32(1 / kShrink)), count);
  runs.scatter("mean",
               tile::ScaleRowsOp::create(b, b.getStringAttr("divide"),
                                         totals[0], factors),
               result, runs.indices);
  return runs.finish().getResult(0);
}

LogicalResult fa4::tileMean(MeanOp op, SymbolTable &kernels) {
  if (failed(sinkScalars(op)))
    return failure();
  op.replaceAllUsesWith(joinParts(op, sumParts(op, kernels), kernels));
  op.erase();
  return success();
}
