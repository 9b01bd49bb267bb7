#include "fa4/Dialect/Work/Transforms/Passes.h"

#include "Switches.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Dialect/Tile/Transforms/Kinds.h"
#include "fa4/Sizes/SequenceOperands.h"
#include "fa4/Target/KernelModule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_SPLITKEYSPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

/// Builds, on the host, the number of splits that fills the GPU.
static Value countSplits(PartialAttentionOp op, const tile::Schedule &schedule,
                         const Chip &chip) {
  HostBuilder host(op);
  SequenceOperands sequences(op, op.getStoredQuery().data,
                             op.getStoredKey().data);
  Value tiles = sequences.queries.value, keys = sequences.capacity.value;
  if (Value indices = op.getKeyIndices())
    keys =
        host.size(indices, tile::getTileType(indices).getRank() - 1, "").value;
  else
    tiles = host.ceilDiv(host.mul(tiles, op.getRowsPerQuery()), *schedule.rows);
  if (!op.getCuSeqlensQ())
    tiles = host.mul(tiles, sequences.batch.value);
  Value perSplit = host.mul(tiles, op.getHeads() / op.getRowsPerQuery());
  Value resident = host.mul(host::SmCountOp::create(host),
                            tile::countResidentItems(schedule, chip));
  Value useful = host.min(host.ceilDiv(keys, kMinSplitKeys), kMaxSplits);
  return host.atLeastOne(
      host.min(host.div(resident, host.atLeastOne(perSplit)), useful));
}

static LogicalResult splitKeys(PartialAttentionOp op) {
  if (!takeSwitch(op, &tile::Schedule::splitKeys))
    return success();
  tile::Schedule schedule(op.getScheduleAttr());
  const Chip *chip = chooseChip(op->getParentOfType<ModuleOp>(), std::nullopt);
  if (!chip)
    return failure();
  if (!schedule.rows)
    return op.emitOpError("needs a schedule with 'rows' to split keys");

  if (op.getBatchInvariant()) {
    op.setBalanced(!op.getKeyIndices());
  } else if (std::optional<uint64_t> hint = op.getNumSplits()) {
    if (*hint > 1)
      op.getSplitsMutable().assign(
          HostBuilder(op).index(static_cast<int64_t>(*hint)));
  } else if (!op.getKeyIndices() &&
             (op.hasLengths() || op.isPlanned() || !schedule.isPerWarp())) {
    op.setBalanced(true);
  } else {
    // Items are equally long, so one count fills the GPU without a plan.
    op.getSplitsMutable().assign(countSplits(op, schedule, *chip));
  }
  return success();
}

namespace {
struct SplitKeys : impl::SplitKeysPassBase<SplitKeys> {
  void runOnOperation() override {
    getOperation().walk([&](PartialAttentionOp op) {
      if (failed(splitKeys(op)))
        signalPassFailure();
    });
  }
};
} // namespace
} // namespace mlir::fa4::work
