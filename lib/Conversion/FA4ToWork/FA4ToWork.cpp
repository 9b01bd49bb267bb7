#include "fa4/Conversion/FA4ToWork/Passes.h"

#include "fa4/Dialect/FA4/Analysis/Mask.h"
#include "fa4/Dialect/FA4/Transforms/Captures.h"
#include "fa4/Dialect/FA4/Transforms/Passes.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Dialect/Work/IR/Work.h"
#include "fa4/Sizes/AttentionSizes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_CONVERTTOWORKPASS
#include "fa4/Conversion/FA4ToWork/Passes.h.inc"

/// Whether a `fa4.classify` made the op's tile map from another mask, or for
/// other sequences.
static bool hasForeignTileMap(AttentionOp op) {
  Value map = op.getTileMap();
  auto classify = map ? map.getDefiningOp<ClassifyOp>() : nullptr;
  auto getOperands = [](auto x) {
    return std::array<Value, 5>{x.getMask(), x.getKvLengths(), x.getPageTable(),
                                x.getCuSeqlensQ(), x.getCuSeqlensK()};
  };
  return classify &&
         (!areEquivalent(op.getMaskMod(), classify.getMaskMod()) ||
          (op.getFiniteMask() &&
           !areEquivalent(op.getScoreMod(), classify.getScoreMod())) ||
          getOperands(op) != getOperands(classify));
}

/// Null if the keys to visit follow from the mask's bounds.
static Value getTileMap(HostBuilder &b, AttentionOp op,
                        const SequenceOperands &sequences) {
  if (op.getTileMap())
    sequences.requireTileMap(b, op.getTileMap());
  // The order of a map's tiles depends on the neighbouring rows.
  if (op.getBatchInvariant() || op.getKeyIndices() ||
      (countBounds(op.getMaskMod()) && !op.getFiniteMask()))
    return nullptr;
  if (op.getTileMap())
    return op.getTileMap();
  return buildClassify(
      b, op, op.getFiniteMask() ? op.getScoreMod() : ScalarFunction());
}

/// It takes the regions of `op`.
static work::PartialAttentionOp buildPartial(HostBuilder &b, AttentionOp op,
                                             Value tileMap) {
  auto partial = work::PartialAttentionOp::create(
      b, op.getQuery(), op.getKey(), op.getValue(), op.getSoftmaxScale(),
      op->getNumRegions());
  auto give = [](MutableOperandRange operand, Value value) {
    if (value)
      operand.assign(value);
  };
  give(partial.getQueryTermMutable(), op.getQueryTerm());
  give(partial.getKeyTermMutable(), op.getKeyTerm());
  give(partial.getQDescaleMutable(), op.getQDescale());
  give(partial.getKDescaleMutable(), op.getKDescale());
  give(partial.getVDescaleMutable(), op.getVDescale());
  give(partial.getKvLengthsMutable(), op.getKvLengths());
  give(partial.getPageTableMutable(), op.getPageTable());
  give(partial.getCuSeqlensQMutable(), op.getCuSeqlensQ());
  give(partial.getCuSeqlensKMutable(), op.getCuSeqlensK());
  give(partial.getTileMapMutable(), tileMap);
  give(partial.getSeedMutable(), op.getSeed());
  give(partial.getKeyIndicesMutable(), op.getKeyIndices());
  give(partial.getKeyTailMutable(), op.getKeyTail());
  partial.setDropoutPAttr(op.getDropoutPAttr());
  partial.setWideP(op.getWideP());
  partial.setPvFormatAttr(op.getPvFormatAttr());
  partial.setFastSoftmax(op.getFastSoftmax());
  partial.setMaxSeqlenQAttr(op.getMaxSeqlenQAttr());
  partial.setMaxSeqlenKAttr(op.getMaxSeqlenKAttr());
  partial.setNumSplitsAttr(op.getNumSplitsAttr());
  partial.setL2OrderAttr(op.getL2OrderAttr());
  partial.setL2HintsAttr(op.getL2HintsAttr());
  partial.setBatchInvariant(op.getBatchInvariant());
  partial.setFiniteMask(op.getFiniteMask() && tileMap);
  partial->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  for (auto [from, to] : llvm::zip(op.getFunctions(), partial.getFunctions()))
    to.takeBody(from);
  return partial;
}

static LogicalResult convert(AttentionOp op) {
  if (op.getQkFormat())
    return op.emitOpError("has a qk_format; run fa4-calibrate first");
  if (op.getPvFormat() && !op.getValue().getDefiningOp<FakeQuantizeOp>())
    return op.emitOpError("has a pv_format; run fa4-calibrate first");
  if (hasForeignTileMap(op))
    op.getTileMapMutable().clear();
  if (failed(sinkScalars(op)))
    return failure();
  AttentionSizes sizes(op);
  if (op.getPageTable() || (op.getTileMap() && !getSharedScoreMod(op)))
    op.setFiniteMask(false);
  op = buildRegions(op);
  if (!FiniteMask::find(op.getScoreMod()))
    op.setFiniteMask(false);

  HostBuilder b(op);
  b.require(op.getOutput().getType(), "the output", sizes.tokens);
  Type lse;
  if (op.getLse() && !op.getLse().use_empty()) {
    lse = op.getLse().getType();
    b.require(op.getLse().getType(), "lse", sizes.rows);
  }
  work::PartialAttentionOp partial =
      buildPartial(b, op, getTileMap(b, op, sizes.sequences));
  auto finish = work::FinishOp::create(
      b, op.getOutput().getType(), lse, partial.getResults(),
      llvm::map_to_vector(sizes.tokens,
                          [](const Size &size) { return size.value; }),
      op.getSinks(), /*query_term=*/nullptr);
  for (auto [from, to] : llvm::zip(op.getResults(), finish.getResults()))
    from.replaceAllUsesWith(to);
  op.erase();
  return success();
}

namespace {
struct ConvertToWork : impl::ConvertToWorkPassBase<ConvertToWork> {
  void runOnOperation() override {
    if (getOperation()
            .walk([](AttentionOp op) { return WalkResult(convert(op)); })
            .wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4
