#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "Pipeliner.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_PIPELINELOOPSPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

namespace {
class Expander : Pipeliner {
public:
  using Pipeliner::Pipeliner;

  LogicalResult run() {
    if (failed(verify()))
      return failure();
    FailureOr<SmallVector<Value>> results = lags() ? expand() : reorder();
    if (failed(results))
      return failure();
    loop.replaceAllUsesWith(*results);
    loop.erase();
    return success();
  }

private:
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

  FailureOr<SmallVector<Value>> reorder() {
    scf::ForOp copy = enterLoop(0, loop.getUpperBound(), loop.getInitArgs());
    IRMapping iteration =
        start({}, copy.getInductionVar(), loop.getRegionIterArgs(),
              copy.getRegionIterArgs());
    if (failed(emitRound(&iteration, nullptr)))
      return failure();
    scf::YieldOp::create(b, lookUp(iteration, loop.getYieldedValues()));
    return SmallVector<Value>(copy.getResults());
  }

  FailureOr<SmallVector<Value>> expand() {
    SmallVector<Value> kept = getKeptValues();
    IRMapping first = startFirst({});
    if (failed(emitRound(&first, nullptr)))
      return failure();

    bool overruns = canOverrun(kept);
    Value last = b.sub(loop.getUpperBound(), 1);
    FailureOr<scf::ForOp> steady =
        emitSteadyLoop({}, kept, lookUp(first, kept), overruns);
    if (failed(steady))
      return failure();
    IRMapping unfinished = start({}, last, kept, steady->getResults());
    if (overruns)
      return lookUp(unfinished, loop.getRegionIterArgs());
    if (failed(emitRound(nullptr, &unfinished)))
      return failure();
    releaseEarly(*steady);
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
};

struct PipelineLoops : impl::PipelineLoopsPassBase<PipelineLoops> {
  void runOnOperation() override {
    SmallVector<scf::ForOp> loops;
    getOperation().walk([&](scf::ForOp loop) {
      if (!loop.getOps<StepOp>().empty())
        loops.push_back(loop);
    });
    for (scf::ForOp loop : loops)
      if (failed(Expander(loop).run()))
        return signalPassFailure();
    if (!loops.empty())
      tile::cleanUp(getOperation());
  }
};
} // namespace
} // namespace mlir::fa4::pipe
