#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "fa4/Dialect/Tile/Transforms/Placement.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_PIPELINELOOPSPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

namespace {
/// Each round of the new loop starts one iteration and finishes the one before.
/// An iteration in progress is a mapping from the old body's values.
class Pipeliner {
public:
  explicit Pipeliner(scf::ForOp loop)
      : b(loop.getLoc(), loop), loop(loop), steps(loop.getOps<StepOp>()) {
    llvm::stable_sort(steps, [](StepOp lhs, StepOp rhs) {
      return lhs.getPosition() < rhs.getPosition();
    });
  }

  LogicalResult run() {
    if (failed(verify()))
      return failure();
    bool lags = llvm::any_of(steps, [](StepOp s) { return s.getLagging(); });
    FailureOr<SmallVector<Value>> results = lags ? expand() : reorder();
    if (failed(results))
      return failure();
    loop.replaceAllUsesWith(*results);
    loop.erase();
    return success();
  }

private:
  LogicalResult verify() {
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

  /// An iteration in which nothing has run but the arithmetic on its counter.
  /// Of that, it already has what is among `kept`, as `values`.
  IRMapping start(Value counter, ValueRange kept = {}, ValueRange values = {}) {
    IRMapping iteration;
    iteration.map(loop.getInductionVar(), counter);
    iteration.map(kept, values);
    for (Operation &op : loop.getBody()->without_terminator())
      if (!isa<StepOp>(op) &&
          !(isa<tile::LoadScalarOp>(op) && iteration.contains(op.getResult(0))))
        b.clone(op, iteration);
    return iteration;
  }

  SetVector<Value> getInputs(StepOp step) {
    SetVector<Value> inputs;
    getUsedValuesDefinedAbove(step.getRegion(), inputs);
    inputs.remove_if(
        [&](Value v) { return v.getParentBlock() != loop.getBody(); });
    return inputs;
  }

  LogicalResult emit(StepOp step, IRMapping &iteration) {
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

  /// Either iteration may be null.
  LogicalResult emitRound(IRMapping *starting, IRMapping *finishing) {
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

  /// What a half-done iteration must keep until the next round.
  SmallVector<Value> getKeptValues() {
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

  static SmallVector<Value> lookUp(const IRMapping &iteration,
                                   ValueRange values) {
    return llvm::map_to_vector(values,
                               [&](Value v) { return iteration.lookup(v); });
  }

  /// Whether all that runs ahead is loads into a warp's registers. One more
  /// round, which repeats the last of those, then serves as the epilogue. ptxas
  /// would move what two copies begin with to the end of the round before, and
  /// wait for the loads there.
  bool canOverrun(ArrayRef<Value> kept) {
    auto onlyLoads = [](StepOp step) {
      return step.getLagging() ||
             llvm::all_of(step.getBody()->without_terminator(),
                          llvm::IsaPred<tile::LoadOp>);
    };
    return contains<WarpMmaOp>(loop) && llvm::all_of(steps, onlyLoads) &&
           llvm::all_of(loop.getRegionIterArgs(),
                        [&](Value argument) {
                          return llvm::is_contained(kept, argument);
                        }) &&
           llvm::all_of(loop.getYieldedValues(), [](Value value) {
             return value.getDefiningOp<StepOp>().getLagging();
           });
  }

  scf::ForOp enterLoop(int64_t first, Value end, ValueRange inits) {
    auto copy =
        scf::ForOp::create(b, b.i32(first), end, loop.getStep(), inits,
                           [](OpBuilder &, Location, Value, ValueRange) {});
    b.setInsertionPointToStart(copy.getBody());
    return copy;
  }

  FailureOr<SmallVector<Value>> reorder() {
    scf::ForOp copy = enterLoop(0, loop.getUpperBound(), loop.getInitArgs());
    IRMapping iteration = start(copy.getInductionVar());
    iteration.map(loop.getRegionIterArgs(), copy.getRegionIterArgs());
    if (failed(emitRound(&iteration, nullptr)))
      return failure();
    scf::YieldOp::create(b, lookUp(iteration, loop.getYieldedValues()));
    return SmallVector<Value>(copy.getResults());
  }

  FailureOr<SmallVector<Value>> expand() {
    SmallVector<Value> kept = getKeptValues();
    IRMapping first = start(b.i32(0));
    first.map(loop.getRegionIterArgs(), loop.getInitArgs());
    if (failed(emitRound(&first, nullptr)))
      return failure();

    bool overruns = canOverrun(kept);
    Value last = b.sub(loop.getUpperBound(), 1);
    Value end = b.add(loop.getUpperBound(), overruns ? 1 : 0);
    scf::ForOp steady = enterLoop(1, end, lookUp(first, kept));
    IRMapping current = start(overruns ? b.min(steady.getInductionVar(), last)
                                       : steady.getInductionVar());
    IRMapping previous = start(b.sub(steady.getInductionVar(), 1), kept,
                               steady.getRegionIterArgs());
    if (failed(emitRound(&current, &previous)))
      return failure();
    scf::YieldOp::create(b, lookUp(current, kept));

    b.setInsertionPointAfter(steady);
    IRMapping unfinished = start(last, kept, steady.getResults());
    if (overruns)
      return lookUp(unfinished, loop.getRegionIterArgs());
    if (failed(emitRound(nullptr, &unfinished)))
      return failure();
    releaseEarly(steady);
    return lookUp(unfinished, loop.getYieldedValues());
  }

  /// Frees before the epilogue the slots that it does not need, so that the
  /// next work item's loads start sooner.
  void releaseEarly(scf::ForOp steady) {
    auto after = llvm::make_range(std::next(steady->getIterator()),
                                  steady->getBlock()->end());
    for (Operation &op : llvm::make_early_inc_range(after)) {
      auto release = dyn_cast<ReleaseOp>(op);
      if (!release)
        continue;
      Operation *slot = release.getSlot().getDefiningOp();
      bool isLast = llvm::none_of(after, [&](Operation &other) {
        return &other != &op && &other != loop &&
               usesChannel(&other, Channel::ofSlot(release.getSlot()));
      });
      if (isLast && slot->getBlock() == steady->getBlock() &&
          slot->isBeforeInBlock(steady))
        release->moveAfter(steady);
    }
  }

  ScalarBuilder b;
  scf::ForOp loop;
  SmallVector<StepOp> steps;
};

struct PipelineLoops : impl::PipelineLoopsPassBase<PipelineLoops> {
  void runOnOperation() override {
    SmallVector<scf::ForOp> loops;
    getOperation().walk([&](scf::ForOp loop) {
      if (!loop.getOps<StepOp>().empty())
        loops.push_back(loop);
    });
    for (scf::ForOp loop : loops)
      if (failed(Pipeliner(loop).run()))
        return signalPassFailure();
    if (!loops.empty())
      tile::cleanUp(getOperation());
  }
};
} // namespace
} // namespace mlir::fa4::pipe
