#include "Forward/Forward.h"

#include "Forward/Epilogues.h"
#include "Masks/TileMap.h"
#include "Merge/Merge.h"
#include "fa4/Dialect/Tile/Transforms/Kinds.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;
using work::PartialAttentionOp;

static SmallVector<Size> getTokens(work::FinishOp finish) {
  return llvm::map_to_vector(finish.getSizes(),
                             [](Value size) { return Size{size, "q's size"}; });
}

namespace {
/// The kernel of one partial attention.
class ForwardKernel {
public:
  /// It is launched before `position`.
  ForwardKernel(PartialAttentionOp op, Operation *position, const Chip &chip,
                SymbolTable &kernels)
      : op(op), schedule(op.getScheduleAttr()), mask(op.getMaskMod()),
        sequences(op, op.getStoredQuery().data, op.getStoredKey().data),
        tiling(takeTiling(chip)),
        tileLists(op.getTileMap()
                      ? launchLister(op, sequences, mask, op.getTileMap(),
                                     tiling.getListTiling(), tiling.keys,
                                     kernels)
                      : nullptr),
        launch(position, op.getUsualQueries() ? "decode" : "attention",
               kernels),
        b(launch.b), inputs(addInputs()) {}

  /// Gives the results of the partial attention.
  host::LaunchOp buildPartial() {
    HostBuilder &host = launch.host;
    Value queries = op.getMaxQueries()
                        ? host.index(static_cast<int64_t>(*op.getMaxQueries()))
                        : sequences.queries.value;
    Parts parts{
        {{op.getSplits() ? op.getSplits() : host.index(1), "the splits"},
         {op.getBalanced() ? host.index(1) : sequences.batch.value,
          "the batch"},
         {host.index(op.getHeads() / tiling.rowsPerQuery), "the heads"},
         {host.mul(queries, tiling.rowsPerQuery), "the rows"}},
        nullptr};
    PartialViews views{launch.addOutput(op.getOutput().getType(),
                                        "the partial output", parts.sizes),
                       launch.addOutput(op.getMax().getType(),
                                        "the partial maxima", parts.sizes),
                       launch.addOutput(op.getSum().getType(),
                                        "the partial sums", parts.sizes)};
    parts.view = views.max;
    return build(
        parts, [&](const Accumulated &sums, OnlineSoftmax &, QueryRows &rows) {
          storePartial(b, sums, item, rows, views);
        });
  }

  /// Gives the results of `finish`.
  host::LaunchOp buildFinished(work::FinishOp finish) {
    FinishViews views{launch.addInput(finish.getSinks()),
                      launch.addInput(finish.getQueryTerm()),
                      {},
                      {}};
    SmallVector<Size> sizes = getTokens(finish);
    views.output =
        launch.addOutput(finish.getOutput().getType(), "the output", sizes);
    sizes.insert(sizes.end() - 1,
                 {launch.host.index(op.getHeads()), "the heads"});
    if (finish.getLse())
      views.lse = launch.addOutput(finish.getLse().getType(), "lse", sizes);
    return build({}, [&](const Accumulated &sums, OnlineSoftmax &softmax,
                         QueryRows &rows) {
      storeFinished(b, sums, softmax, item, rows, views, inputs.scale);
    });
  }

private:
  using Epilogue =
      function_ref<void(const Accumulated &, OnlineSoftmax &, QueryRows &)>;

  bool takesDecodeOrder() {
    return schedule.isPerWarp() || op.getMaxQueries() || op.getBalanced();
  }

  /// Takes from the schedule the fields that tiling applies.
  Tiling takeTiling(const Chip &chip) {
    Tiling taken{*std::exchange(schedule.rows, std::nullopt),
                 *std::exchange(schedule.keys, std::nullopt),
                 op.getRowsPerQuery()};
    if (schedule.isPerWarp())
      taken.itemsPerCta = kWarpsPerGroup;
    // Otherwise the CTAs of a cluster can take any two items, and none idles.
    bool itemsDiffer = mask.function || sequences.isRagged() || op.getSplits();
    if (!op.getCuSeqlensQ() && !takesDecodeOrder() &&
        (itemsDiffer || getMma(schedule, "qk", chip).spansCtaPair))
      taken.together = schedule.cluster.value_or(1);
    return taken;
  }

  AttentionInputs addInputs() {
    auto add = [&](const Stored &operand, PartialAttentionOp::Factor factor) {
      Type type = op.getFactor(factor);
      bool widens = type != operand.getType().getElementType();
      return OperandViews{launch.addInput(operand.data),
                          launch.addInput(operand.scales),
                          launch.addInput(operand.globalScale),
                          widens ? type : nullptr, operand.isInterleaved};
    };
    AttentionInputs added{op.getHeads(), op.getStoredKey().getHeads(),
                          op.getScaleAttr().getValueAsDouble(),
                          op.getScoreMod(), &mask};
    added.query = add(op.getStoredQuery(), PartialAttentionOp::kQ);
    added.key = add(op.getStoredKey(), PartialAttentionOp::kK);
    added.value = add(op.getStoredValue(), PartialAttentionOp::kV);
    added.index = addIndexInputs(launch, sequences.index);
    added.keyTerm = launch.addInput(op.getKeyTerm());
    addCaptures(launch, added.scoreMod, added.captures);
    addCaptures(launch, mask.function, added.captures);
    added.tileLists = launch.addInput(tileLists);
    added.queryTerm = launch.addInput(op.getQueryTerm());
    return added;
  }

  std::unique_ptr<WorkOrder> chooseOrder(const Parts &parts) {
    WorkSpace space{sequences, inputs, tiling, parts};
    BoolAttr l2Order = std::exchange(schedule.l2Order, nullptr);
    bool sharesL2 = l2Order && l2Order.getValue();
    if (op.hasUnboundedRows())
      return orderVarlen(space,
                         static_cast<int64_t>(op.getMinQueries().value_or(1)),
                         sharesL2 ? op.getGroup() : op.getHeads());
    if (takesDecodeOrder())
      return orderDecode(space,
                         static_cast<int64_t>(op.getMaxQueries().value_or(0)),
                         op.getBalanced() ? inputs.index.kvLengths : nullptr);
    return orderDense(space, sharesL2 ? std::optional(op.countKeyBytes())
                                      : std::nullopt);
  }

  host::LaunchOp build(const Parts &parts, Epilogue epilogue) {
    std::unique_ptr<WorkOrder> order = chooseOrder(parts);
    item = order->findItem(b);
    std::unique_ptr<QueryRows> rows =
        (op.getPackedHeads() ? QueryRows::ofPackedHeads
                             : QueryRows::ofOneHead)(b, tiling, item);
    AttentionLoop loop(b, inputs, tiling, item, *rows,
                       op.getFactor(PartialAttentionOp::kP));
    int64_t columns = padColumns(op.getStoredValue().getDim(), op.getElement());
    epilogue(loop.build(
                 RankedTensorType::get({tiling.rows, columns}, b.getF32Type())),
             loop.getSoftmax(), *rows);
    return launch.finish(order->countItems(launch.host), schedule);
  }

  PartialAttentionOp op;
  Schedule schedule;
  Mask mask;
  SequenceOperands sequences;
  Tiling tiling;
  Value tileLists;
  Launch launch;
  ScalarBuilder &b;
  AttentionInputs inputs;
  WorkItem item;
};
} // namespace

static host::LaunchOp mergeParts(work::FinishOp finish, ValueRange parts,
                                 SymbolTable &kernels) {
  PartialAttentionOp partial = finish.getPartial();
  Merging merging;
  merging.outs = parts[0];
  merging.lses = parts[1];
  merging.totals = parts[2];
  merging.rowsPerQuery = partial.getRowsPerQuery();
  merging.balancedBy = partial.getBalanced() ? partial.getKvLengths() : Value();
  merging.outputType = finish.getOutput().getType();
  merging.lseType = finish.getLse() ? finish.getLse().getType() : Type();
  merging.tokens = getTokens(finish);
  merging.offsets = partial.getCuSeqlensQ();
  merging.maxQueries =
      static_cast<int64_t>(partial.getMaxQueries().value_or(0));
  merging.begun = finish.getInto();
  merging.sinks = finish.getSinks();
  merging.queryTerm = finish.getQueryTerm();
  merging.scale = partial.getScale().convertToFloat();
  return launchMerge(finish, merging, kernels);
}

static LogicalResult verifyReady(PartialAttentionOp op) {
  Schedule schedule(op.getScheduleAttr());
  if (!schedule.rows || !schedule.keys || !op.getFactors())
    return op.emitOpError("has no schedule; run fa4-select-schedule first");
  if (schedule.packHeads || schedule.splitKeys)
    return op.emitOpError("is not divided as its schedule says; run "
                          "fa4-pack-heads and fa4-split-keys first");
  if (schedule.isPerWarp() && op.hasUnboundedRows())
    return emitError(op.getLoc(),
                     "the schedule cannot give each warp a work item, since ")
           << work::kUnboundedRows;
  if (schedule.isPerWarp() && op.getKeyTerm())
    return emitError(op.getLoc(),
                     "the schedule cannot give each warp a work item, since a "
                     "key_term passes through shared memory");
  return success();
}

LogicalResult fa4::tileForward(work::FinishOp finish, const Chip &chip,
                               SymbolTable &kernels) {
  PartialAttentionOp partial = finish.getPartial();
  if (failed(verifyReady(partial)))
    return failure();
  if (partial.getSplits() || partial.getMaxQueries()) {
    host::LaunchOp parts =
        ForwardKernel(partial, partial, chip, kernels).buildPartial();
    finish->replaceAllUsesWith(mergeParts(finish, parts.getResults(), kernels));
  } else {
    finish->replaceAllUsesWith(
        ForwardKernel(partial, finish, chip, kernels).buildFinished(finish));
  }
  finish.erase();
  partial.erase();
  return success();
}
