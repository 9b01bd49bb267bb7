// The grid, and which work items a CTA takes.

#include "WorkItems/WorkCounter.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static void lowerWorkItem(Emitter &e, tile::WorkItemOp op) {
  e.set(op, {NVVM::BlockIdXOp::create(e, e.getI32Type())});
}

static void lowerWarpItem(Emitter &e, tile::WarpItemOp op) {
  Value cta = NVVM::BlockIdXOp::create(e, e.getI32Type());
  e.set(op, {e.add(e.mul(cta, kWarpsPerGroup), e.warp)});
}

static void lowerL2Bytes(Emitter &e, tile::L2BytesOp op) {
  e.set(op, {e.getParam(host::ParamKind::L2Bytes, nullptr)});
}

static void lowerGridSize(Emitter &e, tile::GridSizeOp op) {
  Value grid = NVVM::GridDimXOp::create(e, e.getI32Type());
  e.set(op, {op.getLimit() ? e.min(grid, e.scalar(op.getLimit())) : grid});
}

static void lowerWorkCount(Emitter &e, tile::WorkCountOp op) {
  e.set(op, {op.getLimit() ? e.scalar(op.getLimit())
                           : e.getParam(host::ParamKind::Items, nullptr)});
}

static void lowerAwaitLaunch(Emitter &e, tile::AwaitLaunchOp) {
  waitForEarlierKernel(e);
}

static void lowerClaim(Emitter &e, ClaimOp op) {
  Value count = e.scalar(op.getItems()), grid = e.scalar(op.getCtas());
  Registers item = e.buildIfElse(
      e.less(grid, count),
      [&]() -> Registers { return {claimItem(e, op.getSlot(), grid, count)}; },
      [&]() -> Registers { return {count}; });
  LLVM::StoreOp::create(e, item.front(),
                        e.getSharedPointer(e.getSlotOffset(op.getSlot())));
}

static void lowerReadItem(Emitter &e, ReadItemOp op) {
  Value item = LLVM::LoadOp::create(
      e, e.getI32Type(), e.getSharedPointer(e.getSlotOffset(op.getSlot())));
  // The shuffle tells ptxas that the whole warp has the same value.
  e.set(op, {e.shuffle(item, 0, NVVM::ShflKind::idx)});
  // One lane releases the slot for all.
  if (e.role.isIssuer())
    NVVM::SyncWarpOp::create(e, e.i32(-1));
}

void pipe::populateWorkItemPatterns(Patterns &patterns) {
  patterns.add(lowerWorkItem);
  patterns.add(lowerWarpItem);
  patterns.add(lowerL2Bytes);
  patterns.add(lowerGridSize);
  patterns.add(lowerWorkCount);
  patterns.add(lowerAwaitLaunch);
  patterns.add(lowerClaim);
  patterns.add(lowerReadItem);
}
