#include "fa4/Dialect/Work/Transforms/Passes.h"

#include "Switches.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_PACKHEADSPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

/// The part of a group that leaves a sequence the fewest tiles.
static int64_t chooseWideHeads(PartialAttentionOp op, int64_t rows) {
  auto queries =
      static_cast<int64_t>(op.getUsualQueries().value_or(tile::kMaxTileExtent));
  int64_t group = op.getGroup(), best = 1, fewest = INT64_MAX;
  for (int64_t heads = std::min(group, rows); heads > 0; --heads) {
    int64_t inTile = op.countTileQueries(heads);
    if (group % heads != 0 || inTile == 0)
      continue;
    if (int64_t tiles =
            llvm::divideCeilSigned(queries, inTile) * (group / heads);
        tiles < fewest)
      std::tie(best, fewest) = std::pair(heads, tiles);
  }
  return best;
}

/// All of a group, unless that would leave much of a full tile empty.
static int64_t chooseHeads(PartialAttentionOp op) {
  tile::Schedule schedule(op.getScheduleAttr());
  int64_t group = op.getGroup();
  // One warp gathers its rows, so its tile may end within a query.
  if (schedule.isPerWarp() || !schedule.rows)
    return group;
  if (op.getKernel() == KernelKind::Wide)
    return chooseWideHeads(op, *schedule.rows);
  std::optional<uint64_t> most =
      op.getMaxQueries() ? op.getMaxQueries() : op.getUsualQueries();
  int64_t parts = schedule.parts.value_or(1);
  if (most && static_cast<int64_t>(*most) <= op.countTileQueries(group) * parts)
    return group;
  for (int64_t heads = std::min(group, *schedule.rows); heads > 1; --heads) {
    int64_t used = op.countTileQueries(heads) * heads * parts;
    if (group % heads == 0 && 5 * used >= 4 * *schedule.rows)
      return heads;
  }
  return 1;
}

static LogicalResult packHeads(PartialAttentionOp op) {
  if (!takeSwitch(op, &tile::Schedule::packHeads))
    return success();
  if (StringRef obstacle = op.findObstacleToPacking(); !obstacle.empty())
    return emitError(op.getLoc(), "the schedule cannot pack heads, since ")
           << obstacle;
  op.setPackedHeads(chooseHeads(op));
  return success();
}

namespace {
struct PackHeads : impl::PackHeadsPassBase<PackHeads> {
  void runOnOperation() override {
    getOperation().walk([&](PartialAttentionOp op) {
      if (failed(packHeads(op)))
        signalPassFailure();
    });
  }
};
} // namespace
} // namespace mlir::fa4::work
