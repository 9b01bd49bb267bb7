// The kernel of dQ alone. Queries are its rows, so it sums in a fixed order,
// and its scores lie as a bias does.

#include "Backward/GradientKernel.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

namespace {
class QueryGradients : GradientKernel {
public:
  QueryGradients(const Backward &backward, AttentionOp masked, int64_t columns)
      : GradientKernel(backward, "dq", masked, backward.sizes.sequences,
                       /*group=*/1, columns) {}

  host::LaunchOp build(const Schedule &schedule, ArrayRef<Size> scoreSizes) {
    Value dq = addGradient(op.getQuery());
    if (!scoreSizes.empty())
      biasGradients = launch.addOutput(
          RankedTensorType::get(SmallVector<int64_t>(4, ShapedType::kDynamic),
                                b.getF32Type()),
          "", scoreSizes);
    Rows rows = findRows(queries, keys, Longest::Last);
    RowsMask rowsMask(b, mask, captures, rows);
    KeyTiles tiles = findTiles(rowsMask, rows);
    for (int64_t i : {0, 1})
      held[i] = load(queries, i, tile.first, tile.head, kRows);
    loadStatistics(tile.head, tile.first, kRows);

    auto addTile = [&](ValueRange sums, Value pending) -> SmallVector<Value> {
      Value keep = rowsMask.buildTile(head, countRows(), firstColumn, columns);
      return {visit(sums[0], keep, pending)};
    };
    store(queries, 0, buildLoop(rows, tiles, zeros(widths[0]), addTile)[0], dq);
    host::LaunchOp launched = finish(schedule);
    // Tiles that the mask hides are not visited.
    launched.setCleared(static_cast<bool>(biasGradients));
    return launched;
  }

private:
  Value addStatistic(Statistic which, Value values, double factor) override {
    Value terms = BroadcastOp::create(b, values.getType(), statistics[which]);
    Value factors = BroadcastOp::create(b, values.getType(), b.f32(factor));
    return math::FmaOp::create(b, values, factors, terms);
  }

  std::pair<Value, Value> orient(Value row, Value column) override {
    return {row, column};
  }

  Value visit(Value sum, Value keep, Value pending) {
    Value kvHead = b.div(head, forward.getHeads() / forward.getKvHeads());
    Value visited[] = {load(keys, 0, firstColumn, kvHead, columns),
                       load(keys, 1, firstColumn, kvHead, columns)};
    ScoreTiles scores = differentiate(held, visited, keep, pending);
    if (biasGradients)
      StoreOp::create(b, "dbias", applySlope(scores, backward.function.byBias),
                      biasGradients,
                      ValueRange{tile.batch, head, tile.first, firstColumn},
                      /*axis=*/2, countValid(queries, tile.first));
    Value byDot = narrow("ds", applySlope(scores, backward.function.byScore));
    return accumulate("dq", byDot, visited[0], sum);
  }

  /// Q and dO.
  Value held[2];
  /// Null unless the bias's gradient is wanted.
  Value biasGradients;
};
} // namespace

host::LaunchOp fa4::launchQueryGradients(const Backward &backward,
                                         Schedule schedule,
                                         ArrayRef<Size> scoreSizes) {
  OwningOpRef<AttentionOp> masked = copyForward(backward);
  int64_t columns = *std::exchange(schedule.keys, std::nullopt);
  return QueryGradients(backward, *masked, columns).build(schedule, scoreSizes);
}
