#include "Forward/ForwardKernel.h"

#include "Forward/Epilogues.h"
#include "Masks/TileMap.h"
#include "Sequences/Offsets.h"
#include "fa4/Dialect/Tile/Transforms/Kinds.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;
using work::KernelKind;
using work::PartialAttentionOp;

ForwardKernel::ForwardKernel(PartialAttentionOp op, const Chip &chip,
                             SymbolTable &kernels)
    : op(op), schedule(op.getScheduleAttr()),
      mask(op.getMaskMod(),
           op.getFiniteMask() ? op.getScoreMod() : ScalarFunction()),
      sequences(op, op.getStoredQuery().data, op.getStoredKey().data),
      tiling(takeTiling(chip)), kernels(kernels), tileLists(listTiles()),
      valueGroups(quantizeValue()) {
  if (op.getKeyIndices())
    sequences.index.queryOffsets =
        launchOrdering(op, op.getCuSeqlensQ(), kernels);
}

/// A schedule that has a step to load V does so even if V lies in K.
bool ForwardKernel::takesValueFromKey() {
  return op.getValueInKey() && !schedule.findRole("v") &&
         !schedule.findRole("v_codes");
}

/// Each warp that widens takes whole blocks, and each that multiplies by V
/// whole panels. Q is as wide as K.
void ForwardKernel::padChannels(Tiling &taken) {
  auto countShares = [&](StringRef step) {
    RoleAttr role = schedule.findRole(step);
    return role ? role.getColumnWarps() : 1;
  };
  auto getStep = [&](const Stored &operand, StringRef widening) {
    return std::max(kPanelColumns, operand.format
                                       ? operand.format->getDimMultiple() *
                                             countShares(widening)
                                       : 0);
  };
  Stored key = op.getStoredKey(), value = op.getStoredValue();
  int64_t keyStep =
      std::max(getStep(op.getStoredQuery(), "q_wide"), getStep(key, "k_wide"));
  int64_t valueStep =
      std::max(getStep(value, takesValueFromKey() ? "k_wide" : "v_wide"),
               kPanelColumns *
                   std::max(countShares("pv"), schedule.cluster.value_or(1)));
  taken.keyColumns = llvm::alignTo(key.getDim(), keyStep);
  taken.valueColumns = llvm::alignTo(value.getDim(), valueStep);
  if (takesValueFromKey())
    taken.keyColumns =
        llvm::alignTo(std::max(taken.keyColumns, taken.valueColumns), keyStep);
}

/// Takes from the schedule the fields that tiling applies.
Tiling ForwardKernel::takeTiling(const Chip &chip) {
  Tiling taken{*std::exchange(schedule.rows, std::nullopt),
               *std::exchange(schedule.keys, std::nullopt),
               op.getRowsPerQuery()};
  schedule.alternatives = nullptr;
  schedule.speed.reset();
  if (schedule.isPerWarp()) {
    taken.itemsPerCta = kWarpsPerGroup;
    return taken;
  }
  taken.parts = schedule.parts.value_or(1);
  taken.spareRows =
      taken.rows / taken.parts -
      op.countTileQueries(taken.rowsPerQuery) * taken.rowsPerQuery;
  if (op.getKernel() == KernelKind::Wide) {
    padChannels(taken);
    // Even one query fills a cluster whose CTAs take different heads.
    int64_t ctas = schedule.cluster.value_or(1);
    bool goesByHeads = op.getGroup() / taken.rowsPerQuery % ctas == 0 &&
                       !mask.usesHead && !op.getTileMap();
    (goesByHeads ? taken.headsTogether : taken.together) = ctas;
    return taken;
  }
  // Otherwise the CTAs of a cluster can take any two items, and none idles.
  bool itemsDiffer = mask || sequences.isRagged() || op.getSplits();
  if (!op.isPlanned() &&
      (itemsDiffer || getMma(schedule, "qk", chip).spansCtaPair))
    taken.together = schedule.cluster.value_or(1);
  return taken;
}

Value ForwardKernel::listTiles() {
  if (!op.getTileMap())
    return nullptr;
  SequenceOperands ordered = sequences;
  ordered.index.queryOffsets = launchOrdering(op, op.getCuSeqlensQ(), kernels);
  return launchLister(op, ordered, mask, op.getTileMap(),
                      tiling.getListTiling(), tiling.keys, kernels,
                      op.getWhen());
}

ValueGroups ForwardKernel::quantizeValue() {
  if (!op.takesValueCodes())
    return {};
  // Both kernels must number the groups alike.
  Value &offsets = sequences.index.keyOffsets;
  offsets = launchOrdering(op, offsets, kernels);
  return launchQuantizeGroups(op, op.findValueRounding(), offsets, kernels);
}

AttentionInputs ForwardKernel::addInputs(Launch &launch) {
  auto add = [&](const Stored &operand, PartialAttentionOp::Factor factor,
                 Value descale) {
    Type type = op.getFactor(factor);
    bool widens = type != operand.getType().getElementType();
    return OperandViews{
        launch.addInput(operand.data),
        launch.addInput(operand.scales),
        launch.addInput(operand.globalScale),
        widens ? type : nullptr,
        operand.isInterleaved,
        operand.hasScalePerToken(),
        launch.addInput(descale),
        operand.hasF32Scales() && !operand.hasScalePerToken() &&
            (factor != PartialAttentionOp::kQ || !operand.hasScalePerHead())};
  };
  AttentionInputs added{op.getHeads(), op.getStoredKey().getHeads(),
                        op.getScaleAttr().getValueAsDouble(), op.getScoreMod(),
                        &mask};
  added.query =
      add(op.getStoredQuery(), PartialAttentionOp::kQ, op.getQDescale());
  added.key = add(op.getStoredKey(), PartialAttentionOp::kK, op.getKDescale());
  added.keyTail.data = launch.addInput(op.getKeyTail());
  added.keyIndices = launch.addInput(op.getKeyIndices());
  added.isValueInKey = takesValueFromKey();
  added.valueGroups = valueGroups.addInputs(launch);
  added.isSoftmaxFast = valueGroups && op.getFastSoftmax();
  if (added.isValueInKey)
    added.value = added.key;
  if (valueGroups || added.isValueInKey)
    added.value.descale = launch.addInput(op.getVDescale());
  else
    added.value =
        add(op.getStoredValue(), PartialAttentionOp::kV, op.getVDescale());
  added.index = addIndexInputs(launch, sequences.index);
  added.keyTerm = launch.addInput(op.getKeyTerm());
  addCaptures(launch, added.scoreMod, added.captures);
  addCaptures(launch, mask.function, added.captures);
  added.tileLists = launch.addInput(tileLists);
  added.queryTerm = launch.addInput(op.getQueryTerm());
  added.seed = launch.addInput(op.getSeed());
  added.dropoutP = op.getDropoutPAttr();
  added.masksByScore = op.masksByScore();
  added.isInvariant = op.getBatchInvariant();
  if (op.getReadsTiles())
    for (Operation *read : op.findTiledReads())
      (ScalarFunction(read->getBlock()).isScore() ? added.biasRead
                                                  : added.maskRead) = read;
  return added;
}

std::unique_ptr<WorkOrder> ForwardKernel::chooseOrder(const WorkSpace &space,
                                                      const PlanShare *share) {
  BoolAttr l2Order = std::exchange(schedule.l2Order, nullptr);
  std::optional<int64_t> keyBytes;
  if (l2Order && l2Order.getValue())
    keyBytes = op.countKeyBytes();
  if (op.getKeyIndices())
    return orderByQuery(space);
  if (share)
    return orderByPlan(space, *share, keyBytes);
  return schedule.isPerWarp() ? orderDecode(space)
                              : orderDense(space, keyBytes);
}

KernelOp ForwardKernel::launch(Results *finished, Results *parts,
                               const PlanShare *share) {
  work::FinishOp finish = op.getFinish();
  Launch launch(finish,
                op.getKernel() == KernelKind::Forward
                    ? "attention"
                    : stringifyEnum(op.getKernel()),
                kernels);
  launch.guard(op.getWhen());
  ScalarBuilder &b = launch.b;
  AttentionInputs inputs = addInputs(launch);
  std::optional<PlanShare> viewed;
  if (share) {
    viewed = *share;
    viewed->plan = share->plan.addInputs(launch);
  }

  Destinations views;
  if (finished) {
    views.sinks = launch.addInput(finish.getSinks());
    views.queryTerm = launch.addInput(finish.getQueryTerm());
    SmallVector<Value> added = finished->addViews(launch);
    views.output = added[0];
    views.lse = added.size() > 1 ? added[1] : nullptr;
  }
  if (parts) {
    SmallVector<Value> added = parts->addViews(launch);
    std::tie(views.partOutput, views.partMax, views.partSum) =
        std::tie(added[0], added[1], added[2]);
  }
  WorkSpace space{sequences, inputs, tiling};
  if (parts && !share) {
    space.hostSplits = op.getSplits();
    space.splits = launch.addSizes(space.hostSplits).front();
  }

  std::unique_ptr<WorkOrder> order =
      chooseOrder(space, viewed ? &*viewed : nullptr);
  WorkItem item = order->findItem(b);
  std::unique_ptr<QueryRows> rows =
      (schedule.isPerWarp() ? QueryRows::gathered
                            : QueryRows::inWindows)(b, tiling, item);
  AttentionLoop loop(b, inputs, tiling, item, *rows,
                     op.getFactor(PartialAttentionOp::kP));
  int64_t columns =
      std::max(padColumns(op.getStoredValue().getDim(), op.getElement()),
               tiling.valueColumns);
  Accumulated sums =
      loop.build(RankedTensorType::get({tiling.rows, columns}, b.getF32Type()));
  storeResults(b, sums, loop.getSoftmax(), item, *rows, views, inputs.scale);

  ValueRange launched =
      launch.finish(order->countItems(launch.host), schedule).getResults();
  for (Results *results : {finished, parts})
    if (results)
      results->update(launched);
  return launch.getKernel();
}
