#include "fa4/Dialect/Work/Transforms/Passes.h"

#include "Switches.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Sizes/SequenceOperands.h"
#include "fa4/Target/KernelModule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_SPLITKEYSPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

constexpr int64_t kMaxSplits = 1024;

/// How many work items an SM runs at once.
static int64_t countResidentItems(const tile::Schedule &schedule,
                                  const Chip &chip) {
  if (!schedule.isPerWarp())
    return 1;
  int64_t registers = cast<tile::RoleAttr>(schedule.roles[0]).getRegisters();
  return chip.registers / (registers * kWarpGroupThreads) * kWarpsPerGroup;
}

namespace {
/// Builds, on the host, the number of splits that fills the GPU.
class SplitCount {
public:
  explicit SplitCount(PartialAttentionOp op)
      : op(op), host(op),
        sequences(op, op.getStoredQuery().data, op.getStoredKey().data),
        batch(sequences.batch.value) {}

  /// For each sequence or, if they are balanced, for all.
  Value build(const tile::Schedule &schedule, const Chip &chip) {
    Value wave = countPerWave(schedule, chip), most = countUseful();
    if (!op.getBalanced())
      return host.atLeastOne(
          host.min(host.div(wave, host.atLeastOne(batch)), most));
    // Whole waves, with enough to share out that no split is much the longest.
    Value spare = host.min(host.mul(batch, 3), host.mul(wave, 2));
    Value waves = host.ceilDiv(host.add(batch, spare), wave);
    return host.min(host.mul(waves, wave), host.mul(batch, most));
  }

private:
  /// How many splits, each with all the rows of a sequence, run at once.
  Value countPerWave(const tile::Schedule &schedule, const Chip &chip) {
    Value queries =
        op.getCuSeqlensQ()
            ? host.index(static_cast<int64_t>(op.getUsualQueries().value_or(1)))
            : sequences.queries.value;
    Value tiles =
        host.ceilDiv(host.mul(queries, op.getRowsPerQuery()), *schedule.rows);
    Value perSplit = host.mul(tiles, op.getHeads() / op.getRowsPerQuery());
    Value resident = host.mul(host::SmCountOp::create(host),
                              countResidentItems(schedule, chip));
    return host.atLeastOne(host.div(resident, host.atLeastOne(perSplit)));
  }

  /// The most splits that one sequence has keys for.
  Value countUseful() {
    Value keys = sequences.capacity.value;
    if (std::optional<uint64_t> bound = op.getMaxSeqlenK())
      keys = host.min(keys, static_cast<int64_t>(*bound));
    return host.min(host.atLeastOne(host.ceilDiv(keys, kMinSplitKeys)),
                    kMaxSplits);
  }

  PartialAttentionOp op;
  HostBuilder host;
  SequenceOperands sequences;
  Value batch;
};
} // namespace

static LogicalResult splitKeys(PartialAttentionOp op) {
  if (!takeSwitch(op, &tile::Schedule::splitKeys))
    return success();
  if (op.hasUnboundedRows())
    return emitError(op.getLoc(), "the schedule cannot split keys, since ")
           << kUnboundedRows;
  tile::Schedule schedule(op.getScheduleAttr());
  const Chip *chip = chooseChip(op->getParentOfType<ModuleOp>(), std::nullopt);
  if (!chip)
    return failure();
  if (!schedule.rows)
    return op.emitOpError("needs a schedule with 'rows' to split keys");

  Value splits;
  if (std::optional<uint64_t> hint = op.getNumSplits()) {
    splits = HostBuilder(op).index(static_cast<int64_t>(*hint));
  } else {
    op.setBalanced(static_cast<bool>(op.getKvLengths()));
    splits = SplitCount(op).build(schedule, *chip);
  }
  op.getSplitsMutable().assign(splits);
  op.updateResultTypes();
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
