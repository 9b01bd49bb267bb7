#include "fa4/Dialect/Work/Transforms/Passes.h"

#include "Selection.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_READINTILESPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

static bool loadsTiles(const tile::Schedule &schedule) {
  return llvm::any_of(schedule.getAnchors(), [](StringAttr name) {
    return name.getValue().starts_with("bias");
  });
}

static LogicalResult readInTiles(PartialAttentionOp op,
                                 const ScheduleSelector &selector) {
  SmallVector<Operation *> reads = op.findTiledReads();
  // A schedule that anything has amended has no alternatives, and stays.
  if (reads.empty() || !tile::Schedule(op.getScheduleAttr()).alternatives ||
      !allowsAlternatives(op))
    return success();

  FinishOp finish = op.getFinish();
  PartialAttentionOp tiled = op.addSibling();
  tiled.setReadsTiles(true);
  if (failed(selectSchedule(tiled, selector)))
    return failure();
  if (!loadsTiles(tile::Schedule(tiled.getScheduleAttr()))) {
    finish.getPartsMutable().assign(op.getResults());
    tiled.erase();
    return success();
  }

  ScalarBuilder b(op.getLoc(), op);
  Value aligned = b.i1(true);
  for (Operation *read : reads)
    aligned = b.bitAnd(Value(host::IsAlignedOp::create(b, read->getOperand(0))),
                       aligned);
  tiled.getWhenMutable().assign(aligned);
  op.getWhenMutable().assign(b.bitXor(aligned, b.i1(true)));
  return success();
}

namespace {
struct ReadInTiles : impl::ReadInTilesPassBase<ReadInTiles> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(rewriteWithSelector(getOperation(), chip, tuningTable,
                                   listChoices, readInTiles)))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4::work
