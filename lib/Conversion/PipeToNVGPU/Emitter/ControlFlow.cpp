// Loops, branches and the scalars that steer them.

#include "Emitter/Emitter.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static Registers flatten(Emitter &e, ValueRange values) {
  Registers registers;
  for (Value value : values)
    llvm::append_range(registers, e.get(value));
  return registers;
}

static void unflatten(Emitter &e, ValueRange values, ValueRange registers) {
  for (Value value : values) {
    int64_t count = tile::isTile(value) ? Fragment(value).size() : 1;
    e.set(value, registers.take_front(count));
    registers = registers.drop_front(count);
  }
}

static bool hoist(scf::ForOp loop, Value value) {
  if (loop.isDefinedOutsideOfLoop(value))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() > 0 || !isMovable(op) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return hoist(loop, operand); }))
    return false;
  op->moveBefore(loop);
  return true;
}

static LogicalResult lowerFor(Emitter &e, scf::ForOp op) {
  auto loop = scf::ForOp::create(
      e, e.scalar(op.getLowerBound()), e.scalar(op.getUpperBound()),
      e.scalar(op.getStep()), flatten(e, op.getInitArgs()),
      [](OpBuilder &, Location, Value, ValueRange) {}, op.getUnsignedCmp());
  e.set(op.getInductionVar(), {loop.getInductionVar()});
  unflatten(e, op.getRegionIterArgs(), loop.getRegionIterArgs());
  unflatten(e, op.getResults(), loop.getResults());

  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(loop.getBody());
  llvm::SaveAndRestore outer(e.toHoist, Registers());
  if (failed(e.lower(*op.getBody())))
    return failure();
  scf::YieldOp::create(e, flatten(e, op.getYieldedValues()));
  for (Value value : e.toHoist)
    hoist(loop, value);
  return success();
}

static LogicalResult lowerWhile(Emitter &e, scf::WhileOp op) {
  Registers inits = flatten(e, op.getInits());
  if (op.getInits().getTypes() != op.getResultTypes())
    return op.emitOpError("must give the types that it carries");
  auto loop = scf::WhileOp::create(e, ValueRange(inits).getTypes(), inits,
                                   nullptr, nullptr);
  unflatten(e, op.getResults(), loop.getResults());
  unflatten(e, op.getBeforeArguments(), loop.getBeforeArguments());
  unflatten(e, op.getAfterArguments(), loop.getAfterArguments());

  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(loop.getBeforeBody());
  if (failed(e.lower(*op.getBeforeBody())))
    return failure();
  scf::ConditionOp test = op.getConditionOp();
  scf::ConditionOp::create(e, e.scalar(test.getCondition()),
                           flatten(e, test.getArgs()));
  e.setInsertionPointToStart(loop.getAfterBody());
  if (failed(e.lower(*op.getAfterBody())))
    return failure();
  scf::YieldOp::create(e, flatten(e, op.getYieldOp().getResults()));
  return success();
}

static LogicalResult lowerIf(Emitter &e, scf::IfOp op) {
  LogicalResult status = success();
  auto lowerSide = [&](Region &side) {
    if (side.empty() || failed(status) ||
        failed(status = e.lower(side.front())))
      return Registers();
    return flatten(e, side.front().getTerminator()->getOperands());
  };
  Registers results = e.buildIfElse(
      e.scalar(op.getCondition()),
      [&] { return lowerSide(op.getThenRegion()); },
      [&] { return lowerSide(op.getElseRegion()); });
  if (succeeded(status))
    unflatten(e, op.getResults(), results);
  return status;
}

/// The rest of the role goes in the branch.
static LogicalResult lowerSkip(Emitter &e, tile::SkipUnlessOp op) {
  auto earlier = llvm::make_range(op->getBlock()->begin(), op->getIterator());
  if (!isa<RoleOp>(op->getParentOp()) ||
      !llvm::all_of(
          earlier, [](Operation &other) { return isMemoryEffectFree(&other); }))
    return op.emitOpError("must be the first effect of its role");
  e.setInsertionPoint(
      scf::IfOp::create(e, e.scalar(op.getNeeded())).thenYield());
  return success();
}

static void lowerTripCount(Emitter &e, tile::TripCountOp op) {
  e.set(op, {e.max(e.scalar(op.getCount()), 1)});
}

static void lowerSplitPoint(Emitter &e, SplitPointOp op) {
  Value raised = e.max(e.scalar(op.getWanted()), e.scalar(op.getLower()));
  e.set(op, {e.min(raised, e.scalar(op.getUpper()))});
}

static void lowerColumnWarp(Emitter &e, ColumnWarpOp op) {
  e.set(op, {e.columnWarp});
}

static void lowerAny(Emitter &e, AnyOp op) {
  Value own = e.i1(false);
  for (Value row : e.get(op.getCondition()))
    own = e.createOrFold<arith::OrIOp>(row, own);
  e.set(op, {e.inAnyLane(own)});
}

void pipe::populateControlFlowPatterns(Patterns &patterns) {
  patterns.add(lowerFor);
  patterns.add(lowerWhile);
  patterns.add(lowerIf);
  patterns.add(lowerSkip);
  patterns.add(lowerTripCount);
  patterns.add(lowerSplitPoint);
  patterns.add(lowerColumnWarp);
  patterns.add(lowerAny);
}
