// The kernels of `fa4.project` and `fa4.shift`. They add in a fixed order, so
// that calibration gives the same bits on every run.

#include "Streaming/Runs.h"
#include "Streaming/Streaming.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;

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
  Value partial = runs.repeat(
      b.i32(dim / columns), runs.zeros(tile::kColumnGroup),
      [&](Value sums, Value i) {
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
  Value offsets = runs.gatherValues("offset", offset, tile::kColumnGroup, at);
  values = op.getNegated() ? Value(arith::SubFOp::create(b, values, offsets))
                           : arith::AddFOp::create(b, values, offsets);
  if (RankedTensorType type = runs.getRunType(result, count);
      type != values.getType())
    values = tile::ConvertOp::create(b, type, nullptr, values);
  runs.scatter("result", values, result, runs.indices);
  op->replaceAllUsesWith(runs.finish(/*registers=*/64));
  op.erase();
  return success();
}
