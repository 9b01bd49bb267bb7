// The kernels of `fa4.mean`, `fa4.project` and `fa4.shift`. They add in a fixed
// order, so that calibration gives the same bits on every run.

#include "Streaming/Streaming.h"
#include "Streaming/ValidTokens.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;

/// A sequence is first summed in up to this many interleaved parts, each of at
/// least so many tokens.
constexpr int64_t kMaxParts = 128, kTokensPerPart = 32;

/// How many loads each thread has in flight.
constexpr int64_t kTokensPerStep = 8;

/// The sum of `step(sums, i)`'s additions to a tile of zeros, for i below
/// `count`.
static Value accumulate(ScalarBuilder &b, Runs &runs, Value count,
                        function_ref<Value(Value sums, Value i)> step) {
  auto type = RankedTensorType::get({Runs::kThreads, tile::kColumnGroup},
                                    b.getF32Type());
  return runs.repeat(count, tile::BroadcastOp::create(b, type, b.f32(0)), step);
}

/// Zeros in place of NaN and infinity.
static Value keepFinite(ScalarBuilder &b, Value x, Value zeros) {
  Value orNan = math::FmaOp::create(b, x, zeros, x);
  Value positive = arith::MaxNumFOp::create(b, orNan, zeros);
  return arith::AddFOp::create(b, positive,
                               arith::MinNumFOp::create(b, orNan, zeros));
}

/// Sums over the tokens of `source`. With `parts`, the result has that axis,
/// and each token is first divided by their number.
static Value sumTokens(MeanOp op, Value source, Value parts,
                       SymbolTable &kernels) {
  Launch launch(op, parts ? "partial_mean" : "mean", kernels);
  SmallVector<Size> outer = launch.host.getOuterSizes(source, "the source");
  SmallVector<int64_t> shape(op.getType().getShape());
  if (parts) {
    outer[AttentionOp::kTokenAxis].value = parts;
    shape.insert(shape.begin() + AttentionOp::kTokenAxis, ShapedType::kDynamic);
  } else {
    outer.erase(outer.begin() + AttentionOp::kTokenAxis);
  }
  Value from = launch.addInput(source);
  ValidTokens valid(launch, parts ? op.getLengths() : nullptr, nullptr, outer);
  Value to = launch.addOutput(op.getType().clone(shape), "the mean", outer);

  ScalarBuilder &b = launch.b;
  SmallVector<Value> extents = Runs::getOuterExtents(b, to);
  Runs runs(launch, {outer, shape.back() / tile::kColumnGroup, false}, extents,
            Runs::kThreads);
  SmallVector<Value> at = runs.indices;
  if (!parts)
    at.insert(at.begin() + AttentionOp::kTokenAxis, runs.splat(b.i32(0)));
  Value part = at[AttentionOp::kTokenAxis];
  Value stride = parts ? extents[AttentionOp::kTokenAxis] : b.i32(1);
  Value tokens = tile::ExtentOp::create(b, from, AttentionOp::kTokenAxis);
  Value weight = b.f32(1), lengths;
  if (valid) {
    lengths = arith::MinSIOp::create(
        b, valid.getLengths(runs, at[AttentionOp::kBatchAxis]),
        runs.splat(tokens));
    Value ones = runs.splat(weight);
    Value counts = arith::MaxSIOp::create(b, lengths, runs.splat(b.i32(1)));
    weight = arith::DivFOp::create(
        b, ones, arith::SIToFPOp::create(b, ones.getType(), counts));
  } else if (parts) {
    weight = arith::DivFOp::create(
        b, weight,
        arith::SIToFPOp::create(b, b.getF32Type(), b.max(tokens, 1)));
  }

  Value steps = b.add(b.div(tokens, b.mul(stride, kTokensPerStep)), 1);
  Value total = accumulate(b, runs, steps, [&](Value sums, Value step) {
    SmallVector<Value> loaded;
    for (int64_t i : llvm::seq(kTokensPerStep)) {
      Value skipped = b.mul(b.add(b.mul(step, kTokensPerStep), i), stride);
      Value token = arith::AddIOp::create(b, part, runs.splat(skipped));
      at[AttentionOp::kTokenAxis] =
          valid ? runs.keepIf(b.below(token, lengths), token) : token;
      loaded.push_back(runs.gather("token" + std::to_string(i), from,
                                   tile::kColumnGroup, at));
    }
    // Arithmetic runs with the anchor before it. These names, and starting with
    // the last token, put it after all the loads.
    for (auto [i, token] : llvm::enumerate(llvm::reverse(loaded))) {
      if (token.getType() != sums.getType())
        token = tile::ConvertOp::create(
            b, sums.getType(), b.getStringAttr("widen" + Twine(i)), token);
      if (parts)
        token = keepFinite(b, token, runs.splat(b.f32(0), sums));
      sums = math::FmaOp::create(b, token, runs.splat(weight, sums), sums);
    }
    return sums;
  });
  runs.scatter("sums", total, to, runs.indices);
  return runs.finish().getResult(0);
}

LogicalResult fa4::tileMean(MeanOp op, SymbolTable &kernels) {
  HostBuilder host(op);
  Value tokens = host.size(op.getSource(), AttentionOp::kTokenAxis, "").value;
  Value parts =
      host.createOrFold<arith::DivUIOp>(tokens, host.index(kTokensPerPart));
  parts = host.createOrFold<arith::MinUIOp>(parts, host.index(kMaxParts));
  parts = host.createOrFold<arith::MaxUIOp>(parts, host.index(1));
  Value partial = sumTokens(op, op.getSource(), parts, kernels);
  op.replaceAllUsesWith(sumTokens(op, partial, nullptr, kernels));
  op.erase();
  return success();
}

LogicalResult fa4::tileProject(ProjectOp op, SymbolTable &kernels) {
  Launch launch(op, "project", kernels);
  int64_t heads = op.getType().getShape().end()[-2];
  // A packed source is a batch of one, whose axis the views lack.
  bool isPacked = op.getSource().getType().getRank() == 3;
  SmallVector<Size> outer =
      launch.host.getOuterSizes(op.getSource(), "the source");
  if (isPacked)
    outer.insert(outer.begin(), {launch.host.index(1), "the batch"});
  outer[AttentionOp::kHeadAxis].value = launch.host.index(heads);
  auto addPerHead = [&](Value tensor, StringRef name) {
    if (tensor && tile::getTileType(tensor).getRank() == 3)
      launch.host.require(tensor, name, outer[AttentionOp::kBatchAxis]);
    return launch.addInput(tensor);
  };
  Value source = launch.addInput(op.getSource());
  Value vectors = addPerHead(op.getVectors(), "the vectors");
  if (op.hasOffsetPerToken())
    launch.host.require(
        op.getOffset(), "the offset",
        launch.host.getOuterSizes(op.getSource(), "the source"));
  Value offset = op.hasOffsetPerToken()
                     ? launch.addInput(op.getOffset())
                     : addPerHead(op.getOffset(), "the offset");
  Size sizes[] = {outer[0], outer[2], outer[1]};
  Value result = launch.addOutput(op.getType(), "the result",
                                  ArrayRef(sizes).drop_front(isPacked));

  // A thread takes a whole token, one run at a time.
  ScalarBuilder &b = launch.b;
  SmallVector<Value> extents = Runs::getOuterExtents(b, source);
  if (isPacked)
    extents.insert(extents.begin(), b.i32(1));
  extents[AttentionOp::kHeadAxis] = b.i32(heads);
  Runs runs(launch, {outer, /*runsPerRow=*/1, /*perHead=*/true}, extents,
            Runs::kThreads);
  int64_t dim = op.getSource().getType().getShape().back();
  int64_t columns = std::gcd<int64_t>(dim, 32);
  Value partial =
      accumulate(b, runs, b.i32(dim / columns), [&](Value sums, Value i) {
        auto gather = [&](StringRef anchor, Value view) {
          tile::ViewType type = tile::getViewType(view);
          int64_t sharing = heads / type.getShape()[type.getRank() - 2];
          SmallVector<Value> at = runs.indices;
          at[AttentionOp::kHeadAxis] =
              runs.splat(b.div(runs.group[1], sharing));
          at.back() = runs.splat(i);
          if (type.getRank() < op.getSource().getType().getRank())
            at.erase(at.begin() + AttentionOp::kTokenAxis);
          return runs.gatherValues(anchor, view, columns, at);
        };
        Value values = gather("source", source);
        if (offset)
          values = arith::SubFOp::create(b, values, gather("offset", offset));
        values = arith::MulFOp::create(b, values, gather("vectors", vectors));
        Value added = tile::ReduceOp::create(b, sums.getType(), nullptr,
                                             tile::ReduceKind::Add, values);
        return arith::AddFOp::create(b, sums, added);
      });
  Value totals = tile::ReduceOp::create(
      b, RankedTensorType::get({Runs::kThreads}, b.getF32Type()), nullptr,
      tile::ReduceKind::Add, partial);
  Value start[] = {runs.group[0], runs.group[1], runs.first};
  tile::StoreOp::create(b, "result", totals, result,
                        ArrayRef(start).drop_front(isPacked),
                        /*axis=*/op.getType().getRank() - 1);
  op->replaceAllUsesWith(runs.finish());
  op.erase();
  return success();
}

LogicalResult fa4::tileShift(ShiftOp op, SymbolTable &kernels) {
  Launch launch(op, "shift", kernels);
  SmallVector<Size> outer =
      launch.host.getOuterSizes(op.getSource(), "the source");
  if (op.getOffset().getType().getRank() == 3)
    launch.host.require(op.getOffset(), "the offset",
                        outer[AttentionOp::kBatchAxis]);
  Value source = launch.addInput(op.getSource());
  Value offset = launch.addInput(op.getOffset());
  Value result = launch.addOutput(op.getType(), "the result", outer);

  ScalarBuilder &b = launch.b;
  int64_t count = op.getType().getShape().back() / tile::kColumnGroup;
  Runs runs(launch, {outer, count, /*perHead=*/false},
            Runs::getOuterExtents(b, source), Runs::kThreads);
  SmallVector<Value> at = runs.indices;
  Value values = runs.gatherValues("source", source, tile::kColumnGroup, at);
  at.erase(at.begin() + AttentionOp::kTokenAxis);
  values = arith::AddFOp::create(
      b, values, runs.gatherValues("offset", offset, tile::kColumnGroup, at));
  if (RankedTensorType type = runs.getRunType(result, count);
      type != values.getType())
    values = tile::ConvertOp::create(b, type, nullptr, values);
  runs.scatter("result", values, result, runs.indices);
  op->replaceAllUsesWith(runs.finish(/*registers=*/64));
  op.erase();
  return success();
}
