// Adds a tile's elements to places of their own. Atomics on one address queue
// up, so neighbours that share a place are summed first.

#include "Copies/Addresses.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static void lowerScatterAdd(Emitter &e, tile::ScatterAddOp op) {
  Value base = getAddress(e, op.getView(), {}), zero = e.f32(0);
  Registers values = e.get(op.getValues()),
            positions = e.get(op.getPositions());
  Value sum = values.front(), position = positions.front();
  auto flushIf = [&](Value condition) {
    Value isNeeded = e.bitAnd(
        e.less(-1, position),
        Value(arith::CmpFOp::create(e, arith::CmpFPredicate::UNE, sum, zero)));
    Value pointer =
        LLVM::GEPOp::create(e, base.getType(), e.getF32Type(), base, position);
    e.inlineAsm("@$2 red.global.add.f32 [$0], $1;", "l,f,b", {},
                {pointer, sum, e.bitAnd(condition, isNeeded)}, /*pinned=*/true);
  };
  for (auto [value, own] : llvm::drop_begin(llvm::zip(values, positions))) {
    Value moves = e.differ(own, position);
    flushIf(moves);
    sum = arith::AddFOp::create(e, e.select(moves, zero, sum), value);
    position = own;
  }

  Value lanesDiffer = e.inAnyLane(
      e.differ(position, e.shuffle(position, 0, NVVM::ShflKind::idx)));
  Value total = sum;
  for (int64_t distance = 1; distance < kWarpThreads; distance *= 2)
    total = arith::AddFOp::create(
        e, total, e.shuffle(total, distance, NVVM::ShflKind::bfly));
  sum = e.select(lanesDiffer, sum, total);
  flushIf(e.bitOr(lanesDiffer, e.equal(e.lane, 0)));
}

void pipe::populateScatterAddPatterns(Patterns &patterns) {
  patterns.add(lowerScatterAdd);
}
