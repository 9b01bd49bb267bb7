#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "ItemLoops.h"
#include "Pipeliner.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_OVERLAPITEMSPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

namespace {
/// A work item in progress is a mapping from the values of the old item loop.
class Overlapper : Pipeliner {
public:
  Overlapper(scf::WhileOp items, scf::ForOp tiles)
      : Pipeliner(tiles), items(items), body(*items.getAfterBody()) {}

  LogicalResult run() {
    if (failed(verify()))
      return failure();
    kept = getKeptValues();
    findHeldValues();

    // A CTA has at least one item.
    b.setInsertionPoint(items);
    IRMapping first = startFirst(beginItem(items.getInits()));
    if (failed(emitRound(&first, nullptr)))
      return failure();
    SmallVector<Value> state = save(first);
    auto rotated = scf::WhileOp::create(b, ValueRange(state).getTypes(), state,
                                        nullptr, nullptr);
    b.setInsertionPointToStart(rotated.getBeforeBody());
    if (failed(continueItem(rotated.getBeforeArguments())))
      return failure();
    b.setInsertionPointToStart(rotated.getAfterBody());
    if (failed(changeItem(rotated.getAfterArguments())))
      return failure();

    b.setInsertionPointAfter(rotated);
    IRMapping last = resumeLastIteration(rotated.getResults());
    if (failed(emitRound(nullptr, &last)))
      return failure();
    endItem(last);
    items.replaceAllUsesWith(getNext(rotated.getResults()));
    items.erase();
    return success();
  }

private:
  auto getHead() { return llvm::make_range(body.begin(), loop->getIterator()); }
  auto getTail() {
    return llvm::make_range(std::next(loop->getIterator()),
                            std::prev(body.end()));
  }

  /// Whether `value` is computed again, where the alternative is to carry it.
  bool isRecomputed(Value value) {
    Operation *op = value.getDefiningOp();
    if (value.getParentBlock() != &body)
      return true;
    if (!op || !isPure(op) || isa<tile::TripCountOp>(op))
      return false;
    // What all items share stays in view of later passes.
    return isa<SlotOp, tile::BroadcastOp, tile::IotaOp>(op) ||
           llvm::all_of(op->getOperands(),
                        [&](Value x) { return isRecomputed(x); });
  }

  void findHeldValues() {
    auto isUsedLater = [&](Value value) {
      return llvm::any_of(value.getUsers(), [&](Operation *user) {
        return !body.findAncestorOpInBlock(*user)->isBeforeInBlock(loop) ||
               llvm::is_contained(recomputed, user);
      });
    };
    for (Operation &op : llvm::reverse(getHead())) {
      for (Value result :
           llvm::make_filter_range(op.getResults(), isUsedLater)) {
        if (isRecomputed(result))
          recomputed.insert(&op);
        else
          held.push_back(result);
      }
    }
    llvm::append_range(
        held, llvm::make_filter_range(body.getArguments(), isUsedLater));
  }

  // The new loop carries `held`, `kept`, and the old loop's values for the next
  // item. Those are set only on the way to its second region.

  SmallVector<Value> save(const IRMapping &iteration) {
    return llvm::to_vector(
        llvm::concat<Value>(lookUp(iteration, held), lookUp(iteration, kept),
                            lookUp(iteration, body.getArguments())));
  }
  ValueRange getKept(ValueRange state) {
    return state.slice(held.size(), kept.size());
  }
  ValueRange getNext(ValueRange state) {
    return state.take_back(body.getNumArguments());
  }

  IRMapping resumeItem(ValueRange state) {
    IRMapping item;
    item.map(held, state.take_front(held.size()));
    for (Operation *op : llvm::reverse(recomputed))
      b.clone(*op, item);
    return item;
  }

  IRMapping resumeLastIteration(ValueRange state) {
    IRMapping item = resumeItem(state);
    Value last = b.sub(item.lookupOrDefault(Value(loop.getUpperBound())), 1);
    return start(item, last, kept, getKept(state));
  }

  IRMapping beginItem(ValueRange arguments) {
    IRMapping item;
    item.map(body.getArguments(), arguments);
    for (Operation &op : getHead())
      b.clone(op, item);
    return item;
  }

  /// Whether an effect after the tile loop needs no last round: it finds the
  /// next item, or frees a slot that the next item may need.
  bool comesEarly(Operation &op) {
    if (op.getNumOperands() == 0 || !isa<SlotType>(op.getOperand(0).getType()))
      return false;
    Channel channel = Channel::ofSlot(op.getOperand(0));
    auto usesIt = [&](Operation &other) {
      return &other != &op && usesChannel(&other, channel);
    };
    return !channel.getOps<ReadItemOp>().empty() ||
           (isa<ReleaseOp>(op) && llvm::none_of(getTail(), usesIt) &&
            llvm::none_of(steps, [&](StepOp step) {
              return step.getLagging() && usesIt(*step);
            }));
  }

  LogicalResult continueItem(ValueRange state) {
    IRMapping item = resumeItem(state);
    FailureOr<scf::ForOp> steady =
        emitSteadyLoop(item, kept, getKept(state), /*overruns=*/false);
    if (failed(steady))
      return failure();
    for (Operation &op : getTail())
      if (comesEarly(op) || (isPure(&op) && !tile::touchesTiles(&op)))
        b.clone(op, item);

    SmallVector<Value> next = lookUp(item, items.getYieldOp().getResults());
    item.map(items.getBeforeArguments(), next);
    for (Operation &op : items.getBeforeBody()->without_terminator())
      b.clone(op, item);
    SmallVector<Value> passed = lookUp(item, held);
    llvm::append_range(passed, steady->getResults());
    llvm::append_range(passed, next);
    scf::ConditionOp::create(
        b, item.lookupOrDefault(Value(items.getConditionOp().getCondition())),
        passed);
    return success();
  }

  void endItem(IRMapping &last) {
    last.map(loop.getResults(), lookUp(last, loop.getYieldedValues()));
    for (Operation &op : getTail())
      if (!comesEarly(op))
        b.clone(op, last);
  }

  /// Whether `step` takes a carried value that a lagging step computes.
  bool followsLaggingStep(StepOp step) {
    return llvm::any_of(getInputs(step), [&](Value input) {
      auto carried = dyn_cast<BlockArgument>(input);
      OpOperand *yielded =
          carried ? loop.getTiedLoopYieldedValue(carried) : nullptr;
      return yielded && yielded->get().getDefiningOp<StepOp>().getLagging();
    });
  }

  LogicalResult changeItem(ValueRange state) {
    IRMapping last = resumeLastIteration(state);
    IRMapping first = startFirst(beginItem(getNext(state)));
    // The old item's results leave their registers before the new one's start.
    auto *rest = llvm::find_if(llvm::reverse(steps), [](StepOp step) {
                   return step.getLagging();
                 }).base();
    rest = std::find_if(rest, steps.end(),
                        [&](StepOp step) { return followsLaggingStep(step); });
    for (StepOp step : llvm::make_range(steps.begin(), rest))
      if (failed(emit(step, step.getLagging() ? last : first)))
        return failure();
    endItem(last);
    for (StepOp step : llvm::make_range(rest, steps.end()))
      if (failed(emit(step, first)))
        return failure();
    scf::YieldOp::create(b, save(first));
    return success();
  }

  scf::WhileOp items;
  Block &body;
  /// From before the tile loop, and from a half-done iteration of it.
  SmallVector<Value> held, kept;
  /// Last first.
  SetVector<Operation *> recomputed;
};

/// The next item's operand then cannot come before this item's result has left.
bool stagesResultOverOperand(RingOp ring) {
  auto isStored = [](Value channel) {
    return !Channel(channel).getOps<CopyOutOp>().empty();
  };
  return llvm::any_of(ring.getChannels(), isStored) &&
         !llvm::all_of(ring.getChannels(), isStored);
}

/// Nor can it if the role that loads it would first wait to store that result.
bool storesBeforeLoading(RoleOp role) {
  return contains<CopyInOp>(role) && contains<CopyOutOp>(role) &&
         !contains(role, [](Operation *op) {
           return isa<StepOp>(op) && cast<StepOp>(op).getLagging();
         });
}

struct OverlapItems : impl::OverlapItemsPassBase<OverlapItems> {
  void runOnOperation() override {
    tile::KernelOp kernel = getOperation();
    BoolAttr overlaps =
        tile::takeFromSchedule(kernel, &tile::Schedule::overlapItems);
    if (!overlaps || !overlaps.getValue() ||
        llvm::any_of(kernel.getOps<RingOp>(), stagesResultOverOperand) ||
        llvm::any_of(kernel.getOps<RoleOp>(), storesBeforeLoading))
      return;
    SmallVector<scf::ForOp> loops;
    kernel.walk([&](scf::ForOp loop) {
      if (Pipeliner(loop).lags())
        loops.push_back(loop);
    });
    for (scf::ForOp tiles : loops) {
      if (scf::ForOp items = getItemLoop(tiles->getParentOfType<RoleOp>()))
        convertToWhile(items, [&](ScalarBuilder &b, ValueRange carried) {
          return b.add(carried.front(), items.getStep());
        });
      auto items = dyn_cast<scf::WhileOp>(tiles->getParentOp());
      if (items && tiles->getBlock() == items.getAfterBody() &&
          failed(Overlapper(items, tiles).run()))
        return signalPassFailure();
    }
    tile::cleanUp(kernel);
  }
};
} // namespace
} // namespace mlir::fa4::pipe
