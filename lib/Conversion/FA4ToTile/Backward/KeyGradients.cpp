// The kernel of dK and dV. Keys are its rows, so the scores are transposed, and
// P and dS are left factors as they stand. It may also add each tile's share of
// dQ to a sum in device memory.

#include "Backward/GradientKernel.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// Makes a `mask_mod` take the key before the query.
static void transpose(ScalarFunction function) {
  SmallVector<OpOperand *> ofKey(
      llvm::make_pointer_range(function.getKey().getUses()));
  function.getQuery().replaceAllUsesWith(function.getKey());
  for (OpOperand *use : ofKey)
    use->set(function.getQuery());
  for (QueryOffsetOp offset : function.getBody().getOps<QueryOffsetOp>()) {
    ScalarBuilder b(offset.getLoc(), offset->getNextNode());
    auto negated = arith::SubIOp::create(b, b.i32(0), offset);
    offset.getResult().replaceAllUsesExcept(negated, negated);
  }
}

namespace {
class KeyGradients : GradientKernel {
public:
  KeyGradients(const Backward &backward, AttentionOp masked, int64_t columns)
      : GradientKernel(backward, "dkv", masked,
                       backward.sizes.sequences.transposed(),
                       masked.getHeads() / masked.getKvHeads(), columns) {
    // As the rows of the transposed dQ, channels fill a whole tile.
    if (backward.dqSums == DqSums::ByChannel)
      widths[0] = kRows;
  }

  host::LaunchOp build(const Schedule &schedule) {
    Value dk = addGradient(op.getKey()), dv = addGradient(op.getValue());
    if (backward.sums)
      dqSums = launch.addUpdated(backward.sums);
    Rows rows = findRows(keys, queries, Longest::First);
    RowsMask rowsMask(b, mask, captures, rows);
    KeyTiles tiles = findTiles(rowsMask, rows);
    if (dqSums) {
      Value isRagged = b.less(rows.queries, b.add(tile.first, kRows));
      tiles.masked = b.select(isRagged, tiles.count, tiles.masked);
    }
    for (int64_t i : {0, 1})
      held[i] = load(keys, i, tile.first, tile.head, kRows);

    ValueRange sums =
        buildLoop(rows, tiles, {zeros(widths[0]), zeros(widths[1])},
                  [&](ValueRange sums, Value pending) {
                    return visit(sums, buildMask(rowsMask), pending);
                  });
    store(keys, 0, sums[0], dk);
    store(keys, 1, sums[1], dv);
    return finish(schedule);
  }

private:
  Value addStatistic(Statistic which, Value values, double factor) override {
    return AddColumnsOp::create(b, ("add_" + kStatisticNames[which]).str(),
                                values, /*scales=*/nullptr, b.f32(factor),
                                statistics[which]);
  }

  std::pair<Value, Value> orient(Value row, Value column) override {
    return {column, row};
  }

  Value buildMask(RowsMask &rowsMask) {
    Value keep = rowsMask.buildTile(head, countRows(), firstColumn, columns);
    if (!dqSums)
      return keep;
    // dQ sums over rows, and the weight of a key that is not there may
    // overflow.
    Value lengths =
        buildMap(b, kRows, countRows(), [&](ArrayRef<Value> x, Value) {
          return b.select(b.less(x[0], tile.span.count), columns, 0);
        });
    return b.bitAnd(keep,
                    Value(PrefixMaskOp::create(b, keep.getType(), lengths)));
  }

  SmallVector<Value> visit(ValueRange sums, Value keep, Value pending) {
    Value visited[] = {load(queries, 0, firstColumn, head, columns),
                       load(queries, 1, firstColumn, head, columns)};
    loadStatistics(head, firstColumn, columns);
    ScoreTiles scores = differentiate(held, visited, keep, pending);
    Value byDot = narrow("ds", applySlope(scores, backward.function.byScore));
    SmallVector<Value> next = {
        accumulate("dk", byDot, visited[0], sums[0]),
        accumulate("dv", narrow("p", scores.weights), visited[1], sums[1])};
    if (dqSums)
      addToDq(byDot);
    return next;
  }

  void addToDq(Value byDot) {
    SmallVector<Value> indices = locatePadded(head, firstColumn);
    // Keys in no sequence add zeros, and TMA faults on a store below index 0.
    if (keys.offsets)
      indices[0] = b.max(indices[0], 0);
    Value factors[] = {byDot, held[0]};
    indices.push_back(b.i32(0));
    if (backward.dqSums == DqSums::ByChannel) {
      std::swap(factors[0], factors[1]);
      std::swap(indices[2], indices[3]);
    }
    Value part = DotOp::create(
        b,
        RankedTensorType::get({kRows, getTileType(factors[1]).getDimSize(1)},
                              b.getF32Type()),
        "dq", factors[0], factors[1], /*transposed=*/false, /*acc=*/Value(),
        ValueRange(), /*lhs_transposed=*/true);
    // This step only brings the tile to registers. The sums are scaled once.
    StoreOp::create(
        b, "add_dq", applyScale("dq_scaled", part, b.f32(1)), dqSums, indices,
        /*axis=*/2, /*valid=*/nullptr, /*aligned=*/false, /*accumulates=*/true);
  }

  /// K and V.
  Value held[2];
  /// Null unless this kernel sums dQ.
  Value dqSums;
};
} // namespace

host::LaunchOp fa4::launchKeyGradients(const Backward &backward,
                                       Schedule schedule) {
  OwningOpRef<AttentionOp> masked = copyForward(backward);
  if (masked->getMaskMod())
    transpose(masked->getMaskMod());
  int64_t columns = *std::exchange(schedule.keys, std::nullopt);
  return KeyGradients(backward, *masked, columns).build(schedule);
}
