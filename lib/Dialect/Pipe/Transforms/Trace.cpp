#include "Trace.h"

#include "ItemLoops.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// How many iterations one trace runs in all. This bounds the work on loops
/// whose bounds are large constants.
constexpr uint64_t kMaxIterations = 1024;

static bool synchronizes(Operation *op) {
  return isa<AcquireOp, CommitOp, CommitEarlyOp, WaitOp, WaitEarlyOp, ReleaseOp,
             TakeTurnOp, PassTurnOp, AwaitOp>(op);
}

static bool isEvent(Operation *op) {
  return synchronizes(op) ||
         (!isa<SubviewOp>(op) &&
          llvm::any_of(op->getOperandTypes(), llvm::IsaPred<SlotType>));
}

namespace {
class Tracer {
public:
  explicit Tracer(ArrayRef<int64_t> trips) : trips(trips) {}

  LogicalResult run(Block &block) {
    for (Operation &op : block)
      if (failed(run(&op)))
        return failure();
    return success();
  }

  SmallVector<Event> events;

private:
  using Known = std::optional<int64_t>;

  Known get(Value value) const { return values.lookup(value); }

  void assign(ValueRange targets, ValueRange sources) {
    auto known = llvm::map_to_vector(sources, [&](Value v) { return get(v); });
    for (auto [target, value] : llvm::zip(targets, known))
      values[target] = value;
  }

  Known evaluate(Operation *op) const {
    auto binary = [&](auto function) -> Known {
      Known lhs = get(op->getOperand(0)), rhs = get(op->getOperand(1));
      if (!lhs || !rhs)
        return std::nullopt;
      return function(APInt(64, *lhs), APInt(64, *rhs));
    };
    auto wrapping = [&](auto function) {
      return binary([&](const APInt &x, const APInt &y) {
        return function(x, y).getSExtValue();
      });
    };
    return TypeSwitch<Operation *, Known>(op)
        .Case([](arith::ConstantOp c) {
          return getConstantIntValue(c.getValue());
        })
        .Case([&](arith::AddIOp) { return wrapping(std::plus<>()); })
        .Case([&](arith::SubIOp) { return wrapping(std::minus<>()); })
        .Case([&](arith::MulIOp) { return wrapping(std::multiplies<>()); })
        .Case([&](arith::RemUIOp rem) -> Known {
          Known lhs = get(rem.getLhs()), rhs = get(rem.getRhs());
          return lhs >= 0 && rhs > 0 ? Known(*lhs % *rhs) : std::nullopt;
        })
        .Case([&](arith::CmpIOp compare) {
          return binary([&](const APInt &x, const APInt &y) {
            return arith::applyCmpPredicate(compare.getPredicate(), x, y);
          });
        })
        .Case([](tile::WorkItemOp) { return 0; })
        .Case([](tile::GridSizeOp) { return 1; })
        .Case([&](tile::WorkCountOp) { return trips.size(); })
        .Case([&](tile::TripCountOp) { return trips[item % trips.size()]; })
        .Case([&](ReadItemOp) { return static_cast<int64_t>(item) + 1; })
        .Case([&](SlotOp slot) { return get(slot.getTicket()); })
        .Case([&](SubviewOp subview) { return get(subview.getSource()); })
        .Case([&](SplitPointOp split) -> Known {
          Known lower = get(split.getLower()), upper = get(split.getUpper());
          return lower && upper ? Known((*lower + *upper) / 2) : std::nullopt;
        })
        .Default([](Operation *) { return std::nullopt; });
  }

  LogicalResult run(Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return runLoop(loop);
    if (auto loop = dyn_cast<scf::WhileOp>(op);
        loop && contains(loop, givesNextItem))
      return runItems(loop);
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return runBranch(branch);
    if (auto step = dyn_cast<StepOp>(op))
      return run(*step.getBody());
    if (op->getNumRegions() > 0 && contains(op, isEvent))
      return op->emitOpError("cannot use channels: only 'scf.for' and 'scf.if' "
                             "can be checked");
    if (op->getNumResults() == 1)
      values[op->getResult(0)] = evaluate(op);
    if (givesNextItem(op))
      item = get(op->getResult(0)).value_or(0);
    if (!isEvent(op))
      return success();

    Event &event = events.emplace_back(Event{op, {}});
    for (Value operand : op->getOperands()) {
      if (isa<SlotType>(operand.getType()) && get(operand).value_or(-1) < 0)
        return op->emitOpError("needs a ticket that counts work items and "
                               "iterations, from zero");
      event.tickets.push_back(get(operand).value_or(0));
    }
    return success();
  }

  static std::optional<uint64_t> countIterations(Known lower, Known upper,
                                                 Known step) {
    if (!lower || !upper || step.value_or(0) <= 0)
      return std::nullopt;
    if (*upper <= *lower)
      return 0;
    return llvm::divideCeil(static_cast<uint64_t>(*upper) - *lower,
                            static_cast<uint64_t>(*step));
  }

  LogicalResult runLoop(scf::ForOp loop) {
    Known lower = get(loop.getLowerBound()), upper = get(loop.getUpperBound()),
          step = get(loop.getStep());
    std::optional<uint64_t> count = countIterations(lower, upper, step);
    if (!count || *count > iterationsLeft) {
      if (contains(loop, isEvent))
        return loop.emitOpError(
            "uses channels, so its bound must come from "
            "'fa4_tile.trip_count' or 'fa4_tile.work_count'");
      for (Value result : loop.getResults())
        values.erase(result);
      return success();
    }
    iterationsLeft -= *count;
    assign(loop.getRegionIterArgs(), loop.getInitArgs());
    for (uint64_t iteration : llvm::seq(*count)) {
      auto counter = static_cast<int64_t>(*lower + iteration * *step);
      values[loop.getInductionVar()] = counter;
      if (loop.getStep().getDefiningOp<tile::GridSizeOp>())
        item = counter;
      if (failed(run(*loop.getBody())))
        return failure();
      assign(loop.getRegionIterArgs(), loop.getYieldedValues());
    }
    assign(loop.getResults(), loop.getRegionIterArgs());
    return success();
  }

  LogicalResult runItems(scf::WhileOp loop) {
    assign(loop.getBeforeArguments(), loop.getInits());
    scf::ConditionOp test = loop.getConditionOp();
    for (size_t done = 0;; ++done) {
      if (failed(run(*loop.getBeforeBody())))
        return failure();
      if (get(test.getCondition()) == 0)
        break;
      if (!get(test.getCondition()) || done > trips.size() + 1)
        return loop.emitOpError("must end when its item reaches "
                                "'fa4_tile.work_count'");
      assign(loop.getAfterArguments(), test.getArgs());
      if (failed(run(*loop.getAfterBody())))
        return failure();
      assign(loop.getBeforeArguments(), loop.getYieldOp().getResults());
    }
    assign(loop.getResults(), test.getArgs());
    return success();
  }

  LogicalResult runBranch(scf::IfOp branch) {
    Known condition = get(branch.getCondition());
    if (!condition && contains(branch, synchronizes))
      return branch.emitOpError(
          "synchronizes, so its condition may depend only "
          "on counts of work items and iterations");
    for (Region &region : branch->getRegions()) {
      bool isThen = &region == &branch.getThenRegion();
      bool skipped = condition && (*condition != 0) != isThen;
      if (!skipped && !region.empty() && failed(run(region.front())))
        return failure();
    }
    return success();
  }

  ArrayRef<int64_t> trips;
  size_t item = 0;
  uint64_t iterationsLeft = kMaxIterations;
  DenseMap<Value, Known> values;
};
} // namespace

FailureOr<SmallVector<Event>> pipe::traceRole(RoleOp role,
                                              ArrayRef<int64_t> trips) {
  Tracer tracer(trips);
  if (failed(tracer.run(*role.getBody())))
    return failure();
  return std::move(tracer.events);
}
