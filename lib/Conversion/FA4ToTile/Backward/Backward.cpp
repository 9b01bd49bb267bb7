// Chooses the kernels of the backward pass, and launches them.

#include "Backward/Backward.h"

#include "Backward/Ordering.h"
#include "Sequences/Offsets.h"
#include "fa4/Dialect/FA4/Analysis/Mask.h"
#include "fa4/Dialect/FA4/Transforms/Captures.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

Value fa4::isAnyCoarse(ScalarBuilder &b, Value coarse) {
  Value zero = b.i32(0), none = b.f32(0);
  Value flag =
      LoadScalarOp::create(b, coarse, ValueRange{zero, zero, zero}, none);
  return arith::CmpFOp::create(b, arith::CmpFPredicate::ONE, flag, none);
}

Value fa4::loadScale(ScalarBuilder &b, const Backward &backward, Value view) {
  if (view)
    return LoadScalarOp::create(b, view, ValueRange());
  return b.f32(AttentionOp(backward.function.forward).getSoftmaxScale());
}

SmallVector<Value> fa4::locatePadded(ScalarBuilder &b, const Span &queries,
                                     Value batch, Value head, Value query) {
  Value first = numberRowTile(b, queries, batch, b.i32(0), kPaddedRows);
  return {queries.start ? b.i32(0) : batch, head,
          b.add(b.mul(first, kPaddedRows), query)};
}

OwningOpRef<AttentionOp> fa4::copyForward(const Backward &backward) {
  return cast<AttentionOp>(
      OpBuilder(backward.op).clone(*backward.function.forward));
}

OwningOpRef<AttentionOp> fa4::copyTransposed(const Backward &backward) {
  OwningOpRef<AttentionOp> op = copyForward(backward);
  ScalarFunction function = op->getMaskMod();
  if (!function)
    return op;
  SmallVector<OpOperand *> ofKey(
      llvm::make_pointer_range(function.getKey().getUses()));
  function.getQuery().replaceAllUsesWith(function.getKey());
  for (OpOperand *use : ofKey)
    use->set(function.getQuery());
  for (QueryOffsetOp offset : function.getBody().getOps<QueryOffsetOp>()) {
    ScalarBuilder b(offset.getLoc(), offset->getNextNode());
    auto negated = arith::SubIOp::create(b, b.i32(0), offset);
    offset.getResult().replaceAllUsesExcept(negated, negated);
  }
  return op;
}

static void requireShapes(HostBuilder &host, AttentionBackwardOp op,
                          const AttentionSizes &sizes) {
  host.require(op.getDout(), "dout", sizes.tokens);
  host.require(op.getOutput(), "out", sizes.tokens);
  host.require(op.getLse(), "lse", sizes.rows);
  if (op.getDlse())
    host.require(op.getDlse(), "dlse", sizes.rows);
}

SmallVector<Size> fa4::getSizes(HostBuilder &host, Value tensor) {
  return llvm::map_to_vector(
      llvm::seq(getTileType(tensor).getRank()),
      [&](int64_t axis) { return host.size(tensor, axis, ""); });
}

bool fa4::runsBefore(const Schedule &schedule, StringRef first,
                     StringRef second) {
  return llvm::any_of(
      schedule.roles.getAsRange<RoleAttr>(), [&](RoleAttr role) {
        auto steps = role.getSteps().getAsValueRange<StringAttr>();
        return std::find(llvm::find(steps, first), steps.end(), second) !=
               steps.end();
      });
}

static AttentionProblem describe(const Backward &backward) {
  AttentionOp forward = backward.function.forward;
  AttentionProblem problem{};
  problem.dim = forward.getDim();
  problem.dimV = forward.getDimV();
  problem.masked = static_cast<bool>(forward.getMaskMod());
  problem.ragged = backward.sizes.sequences.isRagged();
  bool isBare = !forward.getScoreMod() && !forward.getSeed();
  problem.plain = !problem.ragged && isBare &&
                  countBounds(forward.getMaskMod()).value_or(2) <= 1;
  problem.planned = problem.plain || (problem.ragged && isBare);
  problem.gathers = static_cast<bool>(forward.getKeyIndices());
  problem.slope = static_cast<bool>(backward.function.byScore);
  return problem;
}

namespace {
class BackwardLauncher {
public:
  BackwardLauncher(Backward &backward, const ScheduleSelector &selector)
      : backward(backward), op(backward.op), selector(selector),
        problem(describe(backward)) {}

  LogicalResult launchAll() {
    HostBuilder host(op);
    requireShapes(host, op, backward.sizes);
    if (problem.gathers && !backward.function.learned.empty())
      return op.emitOpError(
          "has no gradient for a bias or a learned tensor with key_indices");
    FailureOr<Schedule> byKeys =
        select(isWide() ? kWideKeyGradients : kKeyGradients);
    FailureOr<Schedule> byQueries =
        select(isWide() ? kWideQueryGradients : kQueryGradients);
    FailureOr<Schedule> statistics =
        select(isWide() ? kWideStatistics : kStatistics);
    if (failed(byKeys) || failed(byQueries) || failed(statistics) ||
        failed(chooseDqSums(*byKeys)))
      return failure();

    launchPrePass(backward);
    launchStatistics(backward, *statistics);
    if (problem.gathers)
      launchChosenGradients(backward, *byQueries);
    else if (failed(launchGradients(*byKeys, *byQueries)))
      return failure();
    if (Value isOrdered = backward.when) {
      backward.when = arith::XOrIOp::create(
          host, isOrdered, arith::ConstantIntOp::create(host, 1, 1));
      backward.dqSums.reset();
      if (failed(launchGradients(*byKeys, *byQueries)))
        return failure();
      backward.when = nullptr;
    }

    for (auto [result, gradient] :
         llvm::zip(op.getResults(), backward.gradients))
      if (gradient)
        result.replaceAllUsesWith(gradient);
    if (backward.sinkTerms)
      op.getDsinks().replaceAllUsesWith(launchSum(
          op, backward.sinkTerms, op.getSinks(), {1}, backward.kernels));
    return launchLearned();
  }

private:
  bool isWide() const {
    return problem.gathers ||
           std::max(problem.dim, problem.dimV) > kMaxNarrowDim;
  }

  FailureOr<Schedule> select(const Kernel &kernel) {
    FailureOr<Schedule> schedule = selector.select(op, kernel, problem);
    if (failed(schedule))
      return failure();
    if (kPaddedRows % *schedule->rows != 0 || *schedule->keys > kPaddedRows)
      return op.emitOpError("expected a schedule with rows that divide ")
             << kPaddedRows << ", and no more keys than that";
    if (schedule->packHeads || schedule->splitKeys)
      return op.emitOpError(
          "expected a schedule without pack_heads and split_keys");
    return schedule;
  }

  /// Where additions cannot take turns, the kernel whose rows are queries sums
  /// in a fixed order.
  LogicalResult chooseDqSums(const Schedule &byKeys) {
    if (op.getResult(0).use_empty() || !byKeys.findRole("dq"))
      return success();
    bool isOrdered = op.getDeterministic();
    if (isOrdered && (byKeys.cluster.value_or(1) > 1 ||
                      op->hasAttr(kQueryGradients.attribute) ||
                      !canOrderAdditions(backward)))
      return success();
    if (isOrdered)
      backward.when = isOrderingFaster(backward, *byKeys.keys);
    // The product has as many rows as the others, which are queries or
    // channels.
    backward.dqSums =
        DqSums{*byKeys.keys, byKeys.keys != byKeys.rows, isOrdered};
    if (byKeys.keys == byKeys.rows || problem.dim <= *byKeys.rows)
      return success();
    return op.emitOpError("expected a schedule with the step \"dq\" to have as "
                          "many rows as keys, or at least as many as dim");
  }

  LogicalResult launchGradients(Schedule byKeys, const Schedule &byQueries) {
    if (backward.dqSums && backward.dqSums->isOrdered)
      byKeys.persistent = byKeys.dynamic = byKeys.overlapItems = nullptr;
    if (failed(launchByKeys(byKeys)))
      return failure();
    if (!op.getResult(0).use_empty())
      backward.gradients[0] = backward.dqSums
                                  ? launchPostPass(backward, *backward.dqSums)
                                  : launchQueryGradients(backward, byQueries);
    return success();
  }

  LogicalResult launchByKeys(const Schedule &schedule) {
    if (!schedule.findRole("dk"))
      return op.emitOpError("expected a schedule with the step \"dk\"");
    bool runs = backward.dqSums || !op.getResult(1).use_empty();
    if (runs)
      launchKeyGradients(backward, schedule);
    if (op.getResult(2).use_empty() || (runs && schedule.findRole("dv")))
      return success();
    FailureOr<Schedule> ofValue = select(kValueGradients);
    if (succeeded(ofValue))
      launchKeyGradients(backward, *ofValue);
    return ofValue;
  }

  LogicalResult launchLearned() {
    for (const Learned &learned : backward.function.learned) {
      FailureOr<Schedule> schedule =
          select(isWide() ? kWideLearnedGradients : kLearnedGradients);
      if (failed(schedule))
        return failure();
      FailureOr<Value> gradient =
          launchLearnedGradient(backward, learned, *schedule);
      if (failed(gradient))
        return failure();
      Value(learned.gradient).replaceAllUsesWith(*gradient);
    }
    return success();
  }

  Backward &backward;
  AttentionBackwardOp op;
  const ScheduleSelector &selector;
  AttentionProblem problem;
};
} // namespace

static void orderOffsets(AttentionBackwardOp op, SymbolTable &kernels) {
  Value queries = op.getCuSeqlensQ(), keys = op.getCuSeqlensK();
  if (queries)
    op.getCuSeqlensQMutable().assign(launchOrdering(op, queries, kernels));
  if (keys)
    op.getCuSeqlensKMutable().assign(keys == queries
                                         ? Value(op.getCuSeqlensQ())
                                         : launchOrdering(op, keys, kernels));
}

LogicalResult fa4::tileBackward(AttentionBackwardOp op,
                                const ScheduleSelector &selector,
                                SymbolTable &kernels) {
  if (op.getQkFormat())
    return op.emitOpError("has a qk_format; run fa4-calibrate first");
  if (op.getPvFormat() && !op.getValue().getDefiningOp<FakeQuantizeOp>())
    return op.emitOpError("has a pv_format; run fa4-calibrate first");
  if (failed(sinkScalars(op)))
    return failure();
  orderOffsets(op, kernels);
  std::optional<AttentionSizes> sizes;
  FailureOr<Differentiated> function =
      differentiate(op, [&](AttentionOp forward) { sizes.emplace(forward); });
  if (failed(function) || !sizes)
    return failure();
  Backward backward{op, *function, *sizes, kernels};
  if (failed(BackwardLauncher(backward, selector).launchAll()))
    return failure();
  function->forward.erase();
  op.erase();
  return success();
}
