// The loops of one role, and the steps of its tile loop.

#include "RoleBuilder.h"

#include "RoleOps.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;
using namespace mlir::fa4::tile;

/// Gives `step` a result for each value that is used outside it.
static void yieldEscapingValues(StepOp step) {
  auto isOutside = [&](OpOperand &use) {
    return !step->isAncestor(use.getOwner());
  };
  SmallVector<Value> escaping;
  for (Operation &op : *step.getBody())
    for (Value result : op.getResults())
      if (llvm::any_of(result.getUses(), isOutside))
        escaping.push_back(result);

  ImplicitLocOpBuilder b(step.getLoc(), step);
  auto typed = StepOp::create(b, ValueRange(escaping).getTypes(),
                              step.getPosition(), step.getLagging());
  for (auto [value, result] : llvm::zip(escaping, typed.getResults()))
    value.replaceUsesWithIf(result, isOutside);
  typed.getRegion().takeBody(step.getRegion());
  b.setInsertionPointToEnd(typed.getBody());
  pipe::YieldOp::create(b, escaping);
  step.erase();
}

namespace {
class RoleBuilder : RoleState {
public:
  RoleBuilder(OpBuilder &builder, KernelOp kernel, RoleAttr role,
              const Placement &placement, ChannelPlan &plan)
      : RoleState{ScalarBuilder(kernel.getLoc(), builder), role, placement,
                  plan},
        kernel(kernel), nest(placement.getNest()), channels(*this),
        translator(*this, channels) {
    for (auto segment : {LoopNest::Before, LoopNest::Inside, LoopNest::After})
      llvm::append_range(order, placement.getOps(role, segment));
  }

  LogicalResult build() {
    b.createBlock(&createRole().getRegion());
    itemsDone = iterationsDone = b.i32(0);
    if (!nest.itemLoop) {
      if (failed(buildItem()))
        return failure();
      channels.drain(b.i32(1), trips);
      return success();
    }

    // Tickets keep counting across work items, so barrier phases carry over.
    cloneScalars(*kernel.getBody());
    scf::ForOp loop = cloneLoop(nest.itemLoop, {itemsDone, iterationsDone});
    itemsDone = loop.getRegionIterArg(0);
    iterationsDone = loop.getRegionIterArg(1);
    if (failed(buildItem()))
      return failure();
    Value items = b.add(itemsDone, 1);
    scf::YieldOp::create(b, ValueRange{items, b.add(iterationsDone, trips)});
    b.setInsertionPointAfter(loop);
    channels.drain(loop.getResult(0), loop.getResult(1));
    return success();
  }

private:
  /// It names the kinds of instruction that its ops will use.
  RoleOp createRole() {
    auto op = RoleOp::create(
        b, role.getName(), role.getWarps(), role.getRegisters(),
        /*computes=*/role.getWarps() == 1 && !role.isIssuer(),
        /*mma=*/nullptr, /*copy=*/nullptr, role.getColumnWarps());
    if (llvm::any_of(order, llvm::IsaPred<DotOp>))
      op.setMma(getMma(role, placement.getChip())->kind);
    if (llvm::any_of(order,
                     llvm::IsaPred<LoadOp, StoreOp, GatherOp, ScatterOp>))
      op.setCopy(getCopy(role));
    return op;
  }

  void cloneScalars(Block &block) {
    for (Operation &op : block)
      if (!touchesTiles(&op) &&
          !isa<scf::ForOp, scf::YieldOp, RingOp, RoleOp, StoreScalarOp>(op))
        b.clone(op, mapping);
  }

  /// Builds an empty loop with the same bounds, and enters it.
  scf::ForOp cloneLoop(scf::ForOp loop, ValueRange inits) {
    auto copy = scf::ForOp::create(
        b, mapping.lookup(loop.getLowerBound()),
        mapping.lookup(loop.getUpperBound()), mapping.lookup(loop.getStep()),
        inits, [](OpBuilder &, Location, Value, ValueRange) {});
    mapping.map(loop.getInductionVar(), copy.getInductionVar());
    b.setInsertionPointToStart(copy.getBody());
    return copy;
  }

  LogicalResult buildItem() {
    cloneScalars(*nest.item);
    scf::ForOp loop = nest.tileLoop;
    trips = loop ? mapping.lookup(loop.getUpperBound()) : b.i32(0);
    Value lastTicket = b.sub(b.add(iterationsDone, trips), 1);
    for (Operation *op : placement.getOps(role, LoopNest::Before))
      translator.build(op);
    if (failed(buildTileLoop()))
      return failure();
    ticket = lastTicket;
    for (Operation *op : placement.getOps(role, LoopNest::After))
      translator.build(op);
    // Last, so that no load waits for the scalar.
    if (role == placement.getRoles().front())
      for (auto store : nest.item->getOps<StoreScalarOp>())
        b.clone(*store, mapping);
    return success();
  }

  LogicalResult buildTileLoop() {
    scf::ForOp loop = nest.tileLoop;
    SmallVector<Operation *> ops = placement.getOps(role, LoopNest::Inside);
    if (ops.empty())
      return success();

    // Whatever belongs to the whole work item is taken once, around the loop.
    for (Operation *op : ops)
      for (OpOperand &use : op->getOpOperands())
        if (!loop->isAncestor(use.get().getParentBlock()->getParentOp()))
          channels.receive(use);
    SmallVector<Edge *> held;
    for (Accumulator &accumulator : plan.getAccumulators())
      if (!accumulator.update && llvm::is_contained(ops, accumulator.dot))
        held.push_back(accumulator.edge);
    for (Edge *edge : held)
      AcquireOp::create(b, channels.getSlot(*edge));

    SmallVector<BlockArgument> carried;
    SmallVector<Value> inits;
    for (BlockArgument argument : loop.getRegionIterArgs()) {
      if (placement.lookupProducer(argument)->role != role || role.isIssuer())
        continue;
      Value init = loop.getTiedLoopInit(argument)->get();
      if (placement.lookupProducer(init) && !mapping.contains(init))
        return loop.emitOpError("must start from tiles that role ")
               << role.getName() << " holds in registers";
      carried.push_back(argument);
      inits.push_back(translator.getInRegisters(init));
    }

    scf::ForOp copy = cloneLoop(loop, inits);
    mapping.map(carried, copy.getRegionIterArgs());
    cloneScalars(*loop.getBody());
    Value iteration = copy.getInductionVar();
    isLaterIteration = b.differ(iteration, 0);
    ticket = b.add(iterationsDone, iteration);
    previousTicket = b.sub(ticket, 1);
    buildSteps(ops);
    scf::YieldOp::create(
        b, llvm::map_to_vector(carried, [&](BlockArgument arg) {
          return mapping.lookup(loop.getTiedLoopYieldedValue(arg)->get());
        }));
    for (StepOp step : llvm::to_vector(copy.getOps<StepOp>()))
      yieldEscapingValues(step);
    isLaterIteration = nullptr;

    b.setInsertionPointAfter(copy);
    for (auto [argument, result] : llvm::zip(carried, copy.getResults()))
      mapping.map(loop.getTiedLoopResult(argument), result);
    for (Edge *edge : held)
      CommitOp::create(b, channels.getSlot(*edge), Agent::Mma);
    channels.releaseAfterLoop();
    for (Operation *op : ops)
      if (auto store = dyn_cast<StoreOp>(op); store && store.getCounters())
        SetCounterOp::create(b, b.i32(INT32_MAX), store.getCounters(),
                             mapping.lookup(Value(store.getOwn())),
                             /*but_last=*/false);
    return success();
  }

  void buildSteps(ArrayRef<Operation *> ops) {
    // Unless the schedule says otherwise, a turn covers the issue of every dot.
    std::optional<Step> first, last;
    for (Operation *op : ops) {
      const Step &step = *placement.lookup(op);
      if (role.getTurn() ? !llvm::is_contained(role.getTurn(), step.name)
                         : !role.getPingPong() || !isa<DotOp>(op))
        continue;
      if (!first || step.position < first->position)
        first = step;
      if (!last || step.position > last->position)
        last = step;
    }
    translator.takesTurn = first && !role.getTurn() ? first->name : nullptr;

    Block *body = b.getInsertionBlock();
    auto enterStep = [&](int64_t position, bool lagging) {
      b.setInsertionPointToEnd(body);
      b.createBlock(
          &StepOp::create(b, TypeRange(), position, lagging).getRegion());
    };
    if (first && !translator.takesTurn) {
      enterStep(first->position, first->lagging);
      TakeTurnOp::create(b, /*fenced=*/true);
    }
    StringAttr current;
    for (Operation *op : ops) {
      const Step &step = *placement.lookup(op);
      if (std::exchange(current, step.name) != step.name) {
        enterStep(step.position, step.lagging);
        computeMasks(ops, step);
      }
      if (op == ops.front())
        receiveHeld(ops);
      translator.build(op);
    }
    if (first) {
      enterStep(last->position, first->lagging);
      PassTurnOp::create(b, /*fenced=*/!translator.takesTurn);
    }
    b.setInsertionPointToEnd(body);
  }

  /// A step starts with its masks, while the scores are still on their way.
  void computeMasks(ArrayRef<Operation *> ops, const Step &step) {
    for (Operation *op : ops)
      if (auto mask = dyn_cast<MaskOp>(op);
          mask && placement.lookup(op)->name == step.name &&
          !placement.lookupProducer(mask.getKeep()))
        mapping.map(mask.getKeep(), translator.getInRegisters(mask.getKeep()));
  }

  /// Loads from shared memory are slow while the role's own products run.
  void receiveHeld(ArrayRef<Operation *> ops) {
    for (Operation *op : ops)
      for (OpOperand &use : op->getOpOperands())
        if (channels.isHeld(use))
          channels.receive(use);
  }

  KernelOp kernel;
  const LoopNest &nest;
  RoleChannels channels;
  RoleOps translator;
  Value iterationsDone, trips;
};
} // namespace

LogicalResult fa4::buildRole(OpBuilder &builder, KernelOp kernel, RoleAttr role,
                             const Placement &placement, ChannelPlan &plan) {
  return RoleBuilder(builder, kernel, role, placement, plan).build();
}
