#include "Pipeliner.h"

#include "fa4/Dialect/Tile/Transforms/Placement.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

Pipeliner::Pipeliner(scf::ForOp loop)
    : b(loop.getLoc(), loop), loop(loop), steps(loop.getOps<StepOp>()) {
  llvm::stable_sort(steps, [](StepOp lhs, StepOp rhs) {
    return lhs.getPosition() < rhs.getPosition();
  });
}

bool Pipeliner::lags() const {
  return llvm::any_of(steps, [](StepOp step) { return step.getLagging(); });
}

LogicalResult Pipeliner::verify() {
  if (!tile::countsTrips(loop))
    return loop.emitOpError("has steps, so it must count from 0 to a "
                            "'fa4_tile.trip_count' in steps of 1");
  auto isPassedOn = [&](Value value) {
    return value.getDefiningOp<StepOp>() ||
           llvm::is_contained(loop.getRegionIterArgs(), value);
  };
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (isa<StepOp>(op))
      continue;
    SetVector<Value> inputs(llvm::from_range, op.getOperands());
    getUsedValuesDefinedAbove(op.getRegions(), inputs);
    if (!isPure(&op) || llvm::any_of(inputs, isPassedOn))
      return op.emitOpError("must be in a step: it does more than compute "
                            "from the loop's counter");
  }
  if (!llvm::all_of(loop.getYieldedValues(), [&](Value value) {
        return value.getParentBlock() == loop.getBody() &&
               value.getDefiningOp<StepOp>();
      }))
    return loop.emitOpError("has steps, so it may carry only their results");
  return success();
}

IRMapping Pipeliner::start(IRMapping around, Value counter, ValueRange kept,
                           ValueRange values) {
  IRMapping iteration = std::move(around);
  iteration.map(loop.getInductionVar(), counter);
  iteration.map(kept, values);
  for (Operation &op : loop.getBody()->without_terminator())
    if (!isa<StepOp>(op) &&
        !(isa<tile::LoadScalarOp>(op) && iteration.contains(op.getResult(0))))
      b.clone(op, iteration);
  return iteration;
}

IRMapping Pipeliner::startFirst(const IRMapping &around) {
  return start(around, b.i32(0), loop.getRegionIterArgs(),
               lookUp(around, loop.getInitArgs()));
}

SetVector<Value> Pipeliner::getInputs(StepOp step) {
  SetVector<Value> inputs;
  getUsedValuesDefinedAbove(step.getRegion(), inputs);
  inputs.remove_if(
      [&](Value v) { return v.getParentBlock() != loop.getBody(); });
  return inputs;
}

LogicalResult Pipeliner::emit(StepOp step, IRMapping &iteration) {
  for (Value input : getInputs(step))
    if (!iteration.contains(input))
      return step.emitOpError("needs a value that a later step computes");
  for (Operation &op : step.getBody()->without_terminator())
    b.clone(op, iteration);
  for (auto [result, yielded] : llvm::zip(
           step.getResults(), step.getBody()->getTerminator()->getOperands()))
    iteration.map(result, iteration.lookupOrDefault(yielded));
  return success();
}

LogicalResult Pipeliner::emitRound(IRMapping *starting, IRMapping *finishing) {
  auto passOnCarriedValues = [&] {
    if (!starting || !finishing)
      return;
    for (auto [argument, yielded] :
         llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
      if (Value value = finishing->lookupOrNull(yielded))
        starting->map(argument, value);
  };
  for (StepOp step : steps) {
    passOnCarriedValues();
    IRMapping *iteration = step.getLagging() ? finishing : starting;
    if (iteration && failed(emit(step, *iteration)))
      return failure();
  }
  passOnCarriedValues();
  return success();
}

SmallVector<Value> Pipeliner::getKeptValues() {
  SetVector<Value> needed(llvm::from_range, loop.getYieldedValues());
  for (StepOp step : steps)
    if (step.getLagging())
      needed.set_union(getInputs(step));
  // Scalars are computed again, but not loaded again.
  for (size_t i = 0; i < needed.size(); ++i)
    if (Operation *op = needed[i].getDefiningOp();
        op && op->getBlock() == loop.getBody())
      needed.insert_range(op->getOperands());
  return llvm::filter_to_vector(needed, [&](Value value) {
    if (auto step = value.getDefiningOp<StepOp>())
      return !step.getLagging();
    if (auto load = value.getDefiningOp<tile::LoadScalarOp>())
      return load->getBlock() == loop.getBody();
    return llvm::is_contained(loop.getRegionIterArgs(), value);
  });
}

scf::ForOp Pipeliner::enterLoop(int64_t first, Value end, ValueRange inits) {
  auto copy =
      scf::ForOp::create(b, b.i32(first), end, b.i32(1), inits,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToStart(copy.getBody());
  return copy;
}

FailureOr<scf::ForOp> Pipeliner::emitSteadyLoop(const IRMapping &around,
                                                ValueRange kept,
                                                ValueRange values,
                                                bool overruns) {
  Value trips = around.lookupOrDefault(Value(loop.getUpperBound()));
  Value last = b.sub(trips, 1);
  scf::ForOp steady = enterLoop(1, b.add(trips, overruns ? 1 : 0), values);
  Value counter = steady.getInductionVar();
  IRMapping current =
      start(around, overruns ? b.min(counter, last) : counter, {}, {});
  IRMapping previous =
      start(around, b.sub(counter, 1), kept, steady.getRegionIterArgs());
  if (failed(emitRound(&current, &previous)))
    return failure();
  scf::YieldOp::create(b, lookUp(current, kept));
  b.setInsertionPointAfter(steady);
  return steady;
}
