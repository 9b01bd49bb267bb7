#include "fa4/Dialect/Tile/Transforms/Placement.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

bool tile::countsTrips(scf::ForOp loop) {
  return matchPattern(loop.getLowerBound(), m_Zero()) &&
         matchPattern(loop.getStep(), m_One()) &&
         loop.getUpperBound().getDefiningOp<TripCountOp>();
}

static LogicalResult verifyTileLoop(scf::ForOp loop) {
  if (!countsTrips(loop))
    return loop.emitOpError(
        "must count from 0 to a 'fa4_tile.trip_count' in steps of 1");
  for (Value yielded : loop.getYieldedValues())
    if (!isTile(yielded) || !yielded.getDefiningOp() ||
        yielded.getParentBlock() != loop.getBody())
      return loop.emitOpError("may carry only tiles that its body computes");
  return success();
}

FailureOr<LoopNest> LoopNest::of(KernelOp kernel) {
  LoopNest nest;
  nest.item = kernel.getBody();
  WalkResult result =
      kernel.getRegion().walk<WalkOrder::PreOrder>([&](Operation *op) {
        if (isa<ThreadsOp>(op))
          return WalkResult::skip();
        if (op->getNumRegions() == 0 || isa<MapOp>(op))
          return WalkResult::advance();
        auto loop = dyn_cast<scf::ForOp>(op);
        if (!loop || nest.tileLoop || op->getBlock() != nest.item)
          return WalkResult(op->emitOpError(
              "cannot be scheduled: a kernel has one loop over tiles and no "
              "other control flow"));
        if (!nest.itemLoop && loop.getNumResults() == 0 &&
            loop.getStep().getDefiningOp<GridSizeOp>()) {
          nest.itemLoop = loop;
          nest.item = loop.getBody();
          return WalkResult::advance();
        }
        nest.tileLoop = loop;
        return WalkResult(verifyTileLoop(loop));
      });
  if (result.wasInterrupted())
    return failure();
  return nest;
}

LoopNest::Segment LoopNest::getSegment(Operation *op) const {
  if (op->getBlock() != item)
    return Inside;
  return tileLoop && tileLoop->isBeforeInBlock(op) ? After : Before;
}

bool Placement::isIdle(RoleAttr role) const {
  return llvm::none_of(llvm::make_second_range(steps),
                       [&](const Step &step) { return step.role == role; });
}

const Step *Placement::lookup(Operation *op) const {
  auto found = steps.find(op);
  return found == steps.end() ? nullptr : &found->second;
}

const Step *Placement::lookupProducer(Value value) const {
  scf::ForOp loop = nest.tileLoop;
  if (loop && value.getDefiningOp() == loop)
    value = loop.getTiedLoopRegionIterArg(cast<OpResult>(value));
  if (auto carried = dyn_cast<BlockArgument>(value)) {
    if (!isTile(value))
      return nullptr;
    value = loop.getTiedLoopYieldedValue(carried)->get();
  }
  return lookup(value.getDefiningOp());
}

SmallVector<Operation *> Placement::getOps(RoleAttr role,
                                           LoopNest::Segment segment) const {
  auto ops = llvm::filter_to_vector(tileOps, [&](Operation *op) {
    const Step *step = lookup(op);
    return step && step->role == role && nest.getSegment(op) == segment;
  });
  llvm::stable_sort(ops, [&](Operation *lhs, Operation *rhs) {
    return *lookup(lhs) < *lookup(rhs);
  });
  return ops;
}

bool Placement::readsTransposed(Operation *op) const {
  auto transpose = dyn_cast_if_present<TransposeOp>(op);
  auto dot = transpose ? transpose.getSource().getDefiningOp<DotOp>() : nullptr;
  return dot && lookup(dot)->role.isIssuer() &&
         lookup(op)->role.getColumnWarps() == kWarpsPerGroup;
}

bool Placement::fillsSlot(Operation *op) const {
  const Step *step = lookup(op);
  return step && (step->role.isIssuer() ||
                  (isa<TransposeOp>(op) && !readsTransposed(op)) ||
                  isCpAsync(op, step->role));
}

static bool canCount(StoreOp store, LoopNest nest) {
  return !nest.itemLoop && nest.getSegment(store) == LoopNest::Inside &&
         nest.tileLoop.isDefinedOutsideOfLoop(store.getOwn());
}

LogicalResult Placement::placeAnchors(KernelOp kernel) {
  DenseMap<StringAttr, Step> listed;
  for (RoleAttr role : roles) {
    for (auto [position, name] :
         llvm::enumerate(role.getSteps().getAsRange<StringAttr>())) {
      bool lagging =
          role.getLagging() && llvm::is_contained(role.getLagging(), name);
      Step step{role, name, static_cast<int64_t>(position), lagging};
      if (!listed.try_emplace(name, step).second)
        return kernel.emitError("the schedule lists step ") << name << " twice";
    }
  }

  DenseSet<StringAttr> seen;
  for (Operation *op : tileOps) {
    StringAttr name = getAnchor(op);
    if (!name)
      continue;
    if (!seen.insert(name).second)
      return op->emitOpError("reuses the anchor name ") << name;
    auto found = listed.find(name);
    if (found == listed.end())
      return op->emitOpError() << name << " is in no role of the schedule";
    Step step = found->second;
    if (step.lagging && nest.getSegment(op) != LoopNest::Inside)
      return op->emitOpError() << name << " cannot lag: it is not in the loop";
    if (auto store = dyn_cast<StoreOp>(op);
        store && store.getCounters() && !canCount(store, nest))
      return op->emitOpError()
             << name
             << " has counters, so it must be in the loop, with one index of "
                "its own, and the kernel not persistent";
    if (failed(verifyCanRun(op, step.role, *chip)))
      return failure();
    steps[op] = step;
  }
  return success();
}

LogicalResult Placement::placeOthers() {
  // Follow the producers. `pending` gets the ops that need a place but find
  // none that way.
  SetVector<Operation *> pending;
  for (Operation *op : tileOps) {
    if (lookup(op))
      continue;
    std::optional<Step> latest;
    bool dependsOnAnchor = false;
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile)) {
      Operation *producer = operand.getDefiningOp();
      const Step *step = lookup(producer);
      dependsOnAnchor |= step || !producer || isa<scf::ForOp>(producer) ||
                         pending.contains(producer);
      // A dot's step only starts it.
      if (step && !fillsSlot(producer) && !isa<DotOp>(producer) &&
          nest.getSegment(producer) == nest.getSegment(op) &&
          (!latest || latest->role != step->role || *latest < *step))
        latest = *step;
    }
    if (latest)
      steps[op] = *latest;
    else if (dependsOnAnchor)
      pending.insert(op);
  }

  for (Operation *op : llvm::reverse(pending)) {
    std::optional<Step> earliest;
    for (Operation *user : op->getUsers()) {
      const Step *step = lookup(user);
      if (step && !step->role.isIssuer() &&
          (!earliest || (earliest->role == step->role && *step < *earliest)))
        earliest = *step;
    }
    if (!earliest)
      return op->emitOpError("has no role: it neither follows nor feeds an "
                             "anchor that computes in registers");
    earliest->lagging &= nest.getSegment(op) == LoopNest::Inside;
    steps[op] = *earliest;
  }

  if (scf::ForOp loop = nest.tileLoop)
    for (Value yielded : loop.getYieldedValues())
      if (!lookupProducer(yielded))
        return yielded.getDefiningOp()->emitOpError(
            "has no role to carry it round the loop: it depends on no anchor");
  return success();
}

LogicalResult Placement::verifyOrder() const {
  for (Operation *op : tileOps) {
    const Step *user = lookup(op);
    if (!user)
      continue;
    for (Value operand : op->getOperands()) {
      const Step *producer = lookupProducer(operand);
      if (!producer || producer->role != user->role)
        continue;
      bool tooEarly = false;
      if (Operation *definition = operand.getDefiningOp())
        tooEarly = !isa<scf::ForOp>(definition) &&
                   nest.getSegment(definition) == nest.getSegment(op) &&
                   *user < *producer;
      else // The previous iteration's value is late only if its producer lags.
        tooEarly = producer->lagging && !user->lagging &&
                   user->position < producer->position;
      if (tooEarly)
        return op->emitError("the schedule runs step ")
               << user->name << " before " << producer->name
               << ", whose result it needs, in role " << user->role.getName();
    }
  }
  return success();
}

FailureOr<Placement> Placement::of(KernelOp kernel) {
  const Chip *chip = fa4::getChip(kernel);
  FailureOr<LoopNest> nest = LoopNest::of(kernel);
  if (!chip || failed(nest))
    return failure();
  Schedule schedule(kernel.getScheduleAttr());
  if (!schedule.roles)
    return kernel.emitOpError("needs a schedule with 'roles'");

  Placement placement;
  placement.chip = chip;
  placement.perWarp = schedule.isPerWarp();
  placement.nest = *nest;
  llvm::append_range(placement.roles, schedule.roles.getAsRange<RoleAttr>());
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    if (isa<StoreScalarOp>(op) && op->getBlock() != nest->item)
      return op->emitOpError("must run once for each work item");
    if (!touchesTiles(op) || isa<scf::ForOp, scf::YieldOp>(op))
      return success();
    // Each role computes all scalars before any tile.
    if (!llvm::all_of(op->getResults(), isTile))
      return op->emitOpError(
          "cannot be scheduled: it makes a scalar of a tile");
    if (nest->item->findAncestorOpInBlock(*op))
      placement.tileOps.push_back(op);
    else if (getAnchor(op))
      return op->emitOpError("must be inside the loop over work items");
    return success();
  });
  if (result.wasInterrupted() || failed(placement.placeAnchors(kernel)) ||
      failed(placement.placeOthers()) || failed(placement.verifyOrder()))
    return failure();
  return placement;
}
