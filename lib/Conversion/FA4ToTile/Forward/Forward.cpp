// Launches the kernels of a finish in turn: a plan, the partial attentions and
// a merge, as far as they are needed.

#include "Forward/Forward.h"

#include "Forward/ForwardKernel.h"
#include "Merge/Merge.h"
#include "Plan/Planner.h"
#include "fa4/Dialect/Tile/Transforms/Kinds.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;
using work::PartialAttentionOp;

static LogicalResult verifyReady(PartialAttentionOp op) {
  Schedule schedule(op.getScheduleAttr());
  if (!schedule.rows || !schedule.keys || !op.getFactors())
    return op.emitOpError("has no schedule; run fa4-select-schedule first");
  if (schedule.packHeads || schedule.splitKeys)
    return op.emitOpError("is not divided as its schedule says; run "
                          "fa4-pack-heads and fa4-split-keys first");
  if (schedule.isPerWarp() && op.adjustsColumns())
    return emitError(op.getLoc(),
                     "the schedule cannot give each warp a work item, since a "
                     "key's term or scale passes through shared memory");
  if (!schedule.isPerWarp() && op.countTileQueries(op.getRowsPerQuery()) == 0)
    return op.emitOpError("packs more heads than its tile has rows for");
  if (op.takesValueCodes() && !op.findValueRounding())
    return op.emitOpError(
        "has no 'fa4.fake_quantize' whose codes it could take");
  if (op.takesValueCodes() && schedule.keys != FakeQuantizeOp::kGroup)
    return emitError(op.getLoc(), "a pv_format needs a schedule of ")
           << FakeQuantizeOp::kGroup << " keys, got " << *schedule.keys;
  if (op.getKernel() == work::KernelKind::Wide &&
      (schedule.isPerWarp() || schedule.parts > 1))
    return emitError(op.getLoc(), "wide heads and key_indices need a schedule "
                                  "of several warps, without parts");
  if (op.isPlanned() && op.getKernel() == work::KernelKind::Wide &&
      schedule.cluster > 1 && schedule.persistent &&
      schedule.persistent.getValue())
    return emitError(op.getLoc(),
                     "a work plan needs a cluster that is not persistent");
  if (op.getKeyIndices() && schedule.cluster > 1)
    return emitError(op.getLoc(),
                     "key_indices need a schedule without a cluster");
  if (op.needsWideKernel() && op.getKernel() != work::KernelKind::Wide)
    return op.emitOpError(
        "needs the wide kernel; run fa4-separate-decode first");
  if (op.getReadsTiles() && op.getRowsPerQuery() > 1)
    return op.emitOpError("cannot read tiles for packed heads");
  return success();
}

namespace {
class ForwardLauncher {
public:
  ForwardLauncher(work::FinishOp finish, const Chip &chip, SymbolTable &kernels)
      : finish(finish), chip(chip), kernels(kernels), host(finish),
        results(finish->getResultTypes(),
                llvm::map_to_vector(finish.getSizes(), [](Value size) {
                  return Size{size, "q's size"};
                })) {}

  ValueRange launchAll() {
    // Ops that run under one condition share a plan.
    llvm::MapVector<Value, std::vector<ForwardKernel>> planned;
    for (PartialAttentionOp op : finish.getPartials()) {
      if (op.isPlanned())
        planned[op.getWhen()].emplace_back(op, chip, kernels);
      else
        launchAlone(ForwardKernel(op, chip, kernels));
    }
    for (std::vector<ForwardKernel> &own : llvm::make_second_range(planned))
      launchPlanned(own);
    return results.tensors;
  }

private:
  Results makeParts(PartialAttentionOp op, Value tokens) {
    return {op->getResultTypes(), Size{tokens, "the parts"}};
  }

  void merge(PartialAttentionOp op, const Results &parts, const WorkPlan &plan,
             Value when, Value queryOffsets = nullptr) {
    launchMerge(finish,
                {{parts.tensors[0]},
                 {parts.tensors[1]},
                 parts.tensors[2],
                 op.getSplits(),
                 plan,
                 finish.getSinks(),
                 finish.getQueryTerm(),
                 op.getScale().convertToFloat(),
                 when,
                 queryOffsets},
                results, kernels);
  }

  void launchAlone(ForwardKernel kernel) {
    Value splits = kernel.op.getSplits();
    if (!splits) {
      kernel.launch(&results, /*parts=*/nullptr, /*share=*/nullptr);
      return;
    }
    // Chosen keys are seldom split, and a kernel of one split finishes by
    // itself.
    Value when = kernel.op.getWhen();
    bool mayFinish = static_cast<bool>(kernel.op.getKeyIndices());
    if (mayFinish) {
      when = host.less(host.index(1), splits);
      splits = host.select(when, splits, host.index(0));
    }
    for (const Size &size : results.tokens)
      splits = host.mul(splits, size.value);
    Results parts = makeParts(kernel.op, splits);
    kernel.launch(mayFinish ? &results : nullptr, &parts, /*share=*/nullptr)
        .setTriggers(true);
    merge(kernel.op, parts, WorkPlan(), when,
          kernel.sequences.index.queryOffsets);
  }

  PlannedKernel describe(ForwardKernel &kernel) {
    BoolAttr persistent = kernel.schedule.persistent;
    int64_t ctas = kernel.tiling.together * kernel.tiling.headsTogether;
    return {kernel.tiling.getUsedRows() * ctas,
            kernel.tiling.keys,
            kernel.tiling.rowsPerQuery * kernel.tiling.headsTogether,
            countResidentItems(kernel.schedule, chip),
            persistent && persistent.getValue(),
            kernel.op.getBalanced(),
            kernel.op.getSplits(),
            /*passes=*/1,
            ctas};
  }

  void launchPlanned(MutableArrayRef<ForwardKernel> planned) {
    ForwardKernel &first = planned.front();
    Planning planning{
        first.sequences,
        llvm::map_to_vector(planned,
                            [&](ForwardKernel &own) { return describe(own); }),
        static_cast<int64_t>(first.op.getMaxQueries().value_or(0)),
        first.op.getBatchInvariant() && first.op.getBalanced(),
        first.op.getWhen()};
    PlanLimits limits(finish, planning);
    auto mergeItems = [&](ScalarBuilder &b, Value tokens, Value parts) {
      return b.mul(tokens, b.mul(countSharingRows(b, parts),
                                 countMergeItems(results.types[0])));
    };
    WorkPlan plan = launchPlanner(finish, planning, limits, first.mask,
                                  mergeItems, kernels);
    Value room = host.index(0);
    for (Value own : limits.parts)
      room = host.add(room, own);
    Results parts = makeParts(first.op, room);

    // Long items go first, and the short ones fill the SMs that they leave.
    for (size_t number : llvm::reverse(llvm::seq(planned.size()))) {
      ForwardKernel &kernel = planned[number];
      PlanShare share{plan, static_cast<int64_t>(number), limits.items[number],
                      kernel.op.getBalanced() || kernel.op.getSplits()};
      // The first has waited for the plan by the time it lets the second start,
      // so it must run whenever that does.
      bool isFirst = number + 1 == planned.size();
      if (isFirst)
        share.mostItems =
            host.max(share.mostItems, host.min(limits.items[0], 1));
      KernelOp launched =
          kernel.launch(&results, share.isSplit ? &parts : nullptr, &share);
      launched.setWaitsFirst(isFirst);
      launched.setWaitsLast(!isFirst);
      launched.setTriggers(true);
    }
    if (!parts.tensors.empty())
      merge(first.op, parts, plan, first.op.getWhen());
  }

  work::FinishOp finish;
  const Chip &chip;
  SymbolTable &kernels;
  HostBuilder host;
  Results results;
};
} // namespace

LogicalResult fa4::tileForward(work::FinishOp finish, const Chip &chip,
                               SymbolTable &kernels) {
  SmallVector<PartialAttentionOp> partials = finish.getPartials();
  for (PartialAttentionOp op : partials)
    if (failed(verifyReady(op)))
      return failure();
  ForwardLauncher launcher(finish, chip, kernels);
  finish->replaceAllUsesWith(launcher.launchAll());
  finish.erase();
  for (PartialAttentionOp op : partials)
    op.erase();
  return success();
}
