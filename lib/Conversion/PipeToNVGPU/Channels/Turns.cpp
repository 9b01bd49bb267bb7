// Ping-pong as named barriers.

#include "Emitter/Emitter.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// The named barrier of the role's warpgroup `steps` after this one. Barrier 0
/// belongs to the whole CTA.
static Value getTurnBarrier(Emitter &e, int64_t steps) {
  auto groups = static_cast<int64_t>(e.role.getWarps()) / kWarpsPerGroup;
  Value group = e.div(e.warpInRole, kWarpsPerGroup);
  if (steps != 0)
    group = e.rem(e.add(group, steps), groups);
  return e.add(group, 1 + e.role.getFirstWarp() / kWarpsPerGroup);
}

static void passTurn(Emitter &e) {
  Value barrier = getTurnBarrier(e, 1);
  NVVM::BarrierArriveOp::create(e, barrier,
                                e.i32(int64_t{2} * kWarpGroupThreads));
}

static void lowerPassTurn(Emitter &e, PassTurnOp op) {
  if (op.getFenced())
    e.fenceScheduler();
  passTurn(e);
  if (op.getFenced())
    e.fenceScheduler();
}

static void lowerTakeTurn(Emitter &e, TakeTurnOp op) {
  Value barrier = getTurnBarrier(e, 0);
  if (op.getFenced())
    e.fenceScheduler();
  NVVM::BarrierOp::create(
      e, Type(), barrier, e.i32(int64_t{2} * kWarpGroupThreads),
      /*reductionOp=*/nullptr, /*reductionPredicate=*/nullptr);
  if (op.getFenced())
    e.fenceScheduler();
}

void pipe::initializeTurns(Emitter &e) {
  if (!contains<TakeTurnOp>(e.role))
    return;
  auto lastGroup = static_cast<int64_t>(e.role.getWarps()) / kWarpsPerGroup - 1;
  e.buildIf(e.equal(e.div(e.warpInRole, kWarpsPerGroup), lastGroup),
            [&] { passTurn(e); });
}

void pipe::populateTurnPatterns(Patterns &patterns) {
  patterns.add(lowerTakeTurn);
  patterns.add(lowerPassTurn);
}
