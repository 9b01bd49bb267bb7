// Chooses the kernels of the backward pass, and launches them.

#include "Backward/Backward.h"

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

static void requireShapes(HostBuilder &host, AttentionBackwardOp op,
                          const AttentionSizes &sizes) {
  host.require(op.getDout(), "dout", sizes.tokens);
  host.require(op.getOutput(), "out", sizes.tokens);
  host.require(op.getLse(), "lse", sizes.rows);
  if (op.getDlse())
    host.require(op.getDlse(), "dlse", sizes.rows);
}

static SmallVector<Size> getSizes(HostBuilder &host, Value tensor) {
  return llvm::map_to_vector(
      llvm::seq(getTileType(tensor).getRank()),
      [&](int64_t axis) { return host.size(tensor, axis, ""); });
}

/// The scores that `bias` reaches, as `[batch, heads, queries, keys]`.
static SmallVector<Size> getScoreSizes(HostBuilder &host, Value bias,
                                       const SequenceOperands &sequences) {
  SmallVector<Size> sizes = {sequences.batch,
                             {host.index(sequences.heads), ""},
                             sequences.queries,
                             sequences.capacity};
  ArrayRef<int64_t> shape = getTileType(bias).getShape();
  for (auto [size, own, extent] :
       llvm::zip(MutableArrayRef(sizes).take_back(shape.size()),
                 getSizes(host, bias), shape))
    if (extent != 1)
      size = own;
  return sizes;
}

static AttentionProblem describe(const Backward &backward) {
  AttentionOp forward = backward.function.forward;
  AttentionProblem problem{};
  problem.dim = forward.getDim();
  problem.dimV = forward.getDimV();
  problem.masked = static_cast<bool>(forward.getMaskMod());
  problem.ragged = backward.sizes.sequences.isRagged();
  problem.plain = !problem.ragged && !forward.getScoreMod() &&
                  countBounds(forward.getMaskMod()).value_or(2) <= 1;
  return problem;
}

static FailureOr<Schedule> selectSchedule(Operation *op,
                                          const ScheduleSelector &selector,
                                          const Kernel &kernel,
                                          const AttentionProblem &problem) {
  FailureOr<Schedule> schedule = selector.select(op, kernel, problem);
  if (failed(schedule))
    return failure();
  if (schedule->rows != kPaddedRows || kPaddedRows % *schedule->keys != 0)
    return op->emitOpError("expected a schedule with rows = ")
           << kPaddedRows << " and keys that divide that";
  if (schedule->packHeads || schedule->splitKeys)
    return op->emitOpError(
        "expected a schedule without pack_heads and split_keys");
  // Each kernel's builder applies it.
  schedule->rows.reset();
  return schedule;
}

static LogicalResult launchAll(Backward &backward,
                               const ScheduleSelector &selector) {
  AttentionBackwardOp op = backward.op;
  HostBuilder host(op);
  requireShapes(host, op, backward.sizes);
  AttentionProblem problem = describe(backward);
  FailureOr<Schedule> byKeys =
      selectSchedule(op, selector, kKeyGradients, problem);
  FailureOr<Schedule> byQueries =
      selectSchedule(op, selector, kQueryGradients, problem);
  FailureOr<Schedule> statistics =
      selectSchedule(op, selector, kStatistics, problem);
  if (failed(byKeys) || failed(byQueries) || failed(statistics))
    return failure();

  // A kernel whose rows are queries sums in a fixed order, and its scores lie
  // as the bias does.
  Value dq = op.getResult(0), dbias = op.getDbias();
  bool needsDbias = dbias && !dbias.use_empty();
  bool sumsDq = !dq.use_empty() && !op.getDeterministic() && !needsDbias;
  if (sumsDq)
    backward.dqSums =
        byKeys->keys == kPaddedRows ? DqSums::ByQuery : DqSums::ByChannel;
  launchPrePass(backward);
  launchStatistics(backward, *statistics);

  if (sumsDq || !op.getResult(1).use_empty() || !op.getResult(2).use_empty()) {
    host::LaunchOp main = launchKeyGradients(backward, *byKeys);
    op.getResult(1).replaceAllUsesWith(main.getResult(0));
    op.getResult(2).replaceAllUsesWith(main.getResult(1));
    if (sumsDq) {
      backward.sums = main.getResult(2);
      dq.replaceAllUsesWith(launchPostPass(backward));
    }
  }
  if (needsDbias) {
    Value bias = op.getBias();
    host::LaunchOp second = launchQueryGradients(
        backward, *byQueries,
        getScoreSizes(host, bias, backward.sizes.sequences));
    dq.replaceAllUsesWith(second.getResult(0));
    RankedTensorType type = getTileType(bias);
    auto axes = llvm::to_vector(llvm::seq<int64_t>(4 - type.getRank(), 4));
    dbias.replaceAllUsesWith(launchSum(op, second.getResult(1), type, axes,
                                       getSizes(host, bias), backward.kernels));
  } else if (!dq.use_empty()) {
    dq.replaceAllUsesWith(
        launchQueryGradients(backward, *byQueries).getResult(0));
  }
  if (backward.sinkTerms) {
    Value dsinks = op.getDsinks();
    dsinks.replaceAllUsesWith(
        launchSum(op, backward.sinkTerms, getTileType(dsinks), /*axes=*/{1},
                  getSizes(host, op.getSinks()), backward.kernels));
  }
  return success();
}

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
  if (failed(launchAll(backward, selector)))
    return failure();
  function->forward.erase();
  op.erase();
  return success();
}
