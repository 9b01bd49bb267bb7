#include "RoleChannels.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;
using namespace mlir::fa4::tile;

Value RoleChannels::getSlot(const Edge &edge) {
  return SlotOp::create(b, edge.channel,
                        edge.perIteration ? state.ticket : state.itemsDone);
}

bool RoleChannels::isHeld(OpOperand &use) {
  return state.role.getHolds() && !state.role.isIssuer() &&
         state.plan.lookup(use) &&
         llvm::is_contained(state.role.getHolds(),
                            b.getStringAttr(state.plan.lookup(use)->name));
}

bool RoleChannels::isHeldAcross(OpOperand &use) {
  return isa<AddColumnsOp>(use.getOwner()) && needsAllRows(use) &&
         use.get().hasOneUse() && isHeld(use);
}

bool RoleChannels::readsSlotItself(OpOperand &use) {
  auto dot = dyn_cast<DotOp>(use.getOwner());
  if (dot ? state.placement.isPerWarp() || (isHeld(use) && !needsAllRows(use))
          : isHeldAcross(use))
    return false;
  return state.role.isIssuer() || needsAllRows(use) ||
         state.placement.readsTransposed(use.getOwner()) ||
         (dot && use.get() != dot.getAcc());
}

Operation *RoleChannels::getLastSlotReader(const Edge &edge) {
  for (Operation *op : llvm::reverse(state.order))
    for (OpOperand &use : op->getOpOperands())
      if (state.plan.lookup(use) == &edge && readsSlotItself(use))
        return op;
  return nullptr;
}

void RoleChannels::receive(OpOperand &use) {
  Edge *edge = state.plan.lookup(use);
  if (!edge || !received.insert(edge).second)
    return;
  Value slot = getSlot(*edge);
  WaitOp::create(b, slot);
  if (isHeldAcross(use))
    state.mapping.map(
        use.get(),
        ReadAcrossOp::create(b, use.getOwner()->getResult(0).getType(), slot));
  else if (llvm::any_of(edge->uses, [&](OpOperand *other) {
             return llvm::is_contained(state.order, other->getOwner()) &&
                    !readsSlotItself(*other);
           }))
    state.mapping.map(use.get(), ReadOp::create(b, use.get().getType(), slot));
  if (!getLastSlotReader(*edge))
    ReleaseOp::create(b, slot, Agent::Threads);
}

Agent RoleChannels::getReader(Operation *op) {
  if (!isa<DotOp>(op))
    return state.role.isIssuer() ? Agent::Copy : Agent::Threads;
  return getMma(state.role, state.placement.getChip())->kind == MmaKind::MmaSync
             ? Agent::Threads
             : Agent::Mma;
}

void RoleChannels::releaseSlotsReadBy(Operation *op) {
  SetVector<Edge *> edges;
  for (OpOperand &use : op->getOpOperands())
    if (Edge *edge = state.plan.lookup(use);
        edge && getLastSlotReader(*edge) == op)
      edges.insert(edge);
  for (Edge *edge : edges) {
    if (state.isLaterIteration && !edge->perIteration)
      releasesAfterLoop.emplace_back(edge, getReader(op));
    else
      ReleaseOp::create(b, getSlot(*edge), getReader(op));
  }
}

void RoleChannels::releaseAfterLoop() {
  for (auto [edge, agent] : releasesAfterLoop)
    ReleaseOp::create(b, getSlot(*edge), agent);
}

void RoleChannels::send(Value value, Agent agent,
                        function_ref<void(Value slot)> fill) {
  for (Edge *edge : state.plan.getEdgesFrom(value)) {
    Value slot = getSlot(*edge);
    AcquireOp::create(b, slot);
    fill(slot);
    CommitOp::create(b, slot, agent);
  }
}

void RoleChannels::writeTogether(ValueRange tiles) {
  SmallVector<std::pair<Value, Value>> transfers;
  for (Value tile : tiles)
    for (Edge *edge : state.plan.getEdgesFrom(tile))
      transfers.emplace_back(state.mapping.lookup(tile), getSlot(*edge));
  for (auto [tile, slot] : transfers) {
    AcquireOp::create(b, slot);
    WriteOp::create(b, tile, slot);
  }
  for (Value slot : llvm::make_second_range(transfers))
    CommitOp::create(b, slot, Agent::Threads);
}

void RoleChannels::drain(Value items, Value iterations) {
  for (Operation *op : state.order) {
    for (Value result : op->getResults()) {
      for (Edge *edge : state.plan.getEdgesFrom(result)) {
        auto [previous, lag] = Channel(edge->channel).getPredecessor();
        if (!state.plan.isReadByIssuedMma(previous))
          continue;
        Value next = edge->perIteration ? iterations : items;
        for (int64_t ahead : llvm::seq(lag))
          AcquireOp::create(
              b, SlotOp::create(b, edge->channel, b.add(next, ahead)));
      }
    }
  }
}
