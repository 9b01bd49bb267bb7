#include "fa4/Dialect/Work/Transforms/Passes.h"

#include "fa4/Dialect/FA4/Analysis/Mask.h"
#include "fa4/Dialect/Tile/Transforms/Kinds.h"
#include "fa4/Schedules/ScheduleSelector.h"
#include "fa4/Target/KernelModule.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_SELECTSCHEDULEPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

/// A wider O leaves no registers for the second accumulator that an MMA with
/// short FP8 sums needs.
constexpr int64_t kMaxTwiceAccumulatedDim = 128;

/// As many as a causal window with sink tokens has.
constexpr int64_t kPlainBounds = 3;

namespace {
/// The types in which the MMAs take their factors.
struct Factors {
  Type q, k, p, v;
};
} // namespace

/// Widens each quantized operand that its MMA does not take as it is.
static Factors chooseFactors(PartialAttentionOp op, const Mma &qk,
                             const Mma &pv) {
  Stored q = op.getStoredQuery(), k = op.getStoredKey(),
         v = op.getStoredValue();
  Type element = op.getElement(), bf16 = BFloat16Type::get(op.getContext());
  // E8M0 scales span more than f16 does.
  auto widen = [&](const Stored &operand) {
    return operand.isMx() ? bf16 : element;
  };
  Factors factors{widen(q), widen(k), element, widen(v)};
  if (!q.format || !k.format)
    return factors;

  // Q and K that are both quantized need not share that narrow range either.
  factors.q = factors.k = bf16;
  if (q.format == k.format && (q.isFp8() ? qk.takesFp8 : qk.appliesScales)) {
    factors.q = q.getType().getElementType();
    factors.k = k.getType().getElementType();
  }
  if (v.isFp8() && pv.takesFp8 && !op.getWideP() &&
      (pv.sumsFp8InF32 || v.getDim() <= kMaxTwiceAccumulatedDim))
    factors.p = factors.v = v.getType().getElementType();
  return factors;
}

static bool is16Bit(Type type) { return type.getIntOrFloatBitWidth() == 16; }

static AttentionProblem describe(PartialAttentionOp op,
                                 const Factors &factors) {
  Stored q = op.getStoredQuery(), k = op.getStoredKey(),
         v = op.getStoredValue();
  AttentionProblem problem{};
  problem.dim = q.getDim();
  problem.dimV = v.getDim();
  problem.rows =
      static_cast<int64_t>(op.getUsualQueries().value_or(0)) * op.getGroup();
  problem.keyBytes = op.countKeyBytes();
  problem.masked = static_cast<bool>(op.getMaskMod());
  for (auto [operand, type] :
       {std::pair(&q, factors.q), {&k, factors.k}, {&v, factors.v}}) {
    if (!operand->format || !is16Bit(type))
      continue;
    problem.widens = true;
    problem.widensFp8 |= operand->format->codeBits == 8;
    problem.widensMx |= operand->isMx();
  }
  bool takesCodes = !is16Bit(factors.q);
  problem.mixedQk = !takesCodes && factors.q != factors.k;
  problem.mixedPv = factors.p != factors.v;
  problem.fp8Qk = takesCodes && q.isFp8();
  problem.scaledQk = takesCodes && !q.isFp8();
  problem.fp8Pv = !is16Bit(factors.v);
  problem.keyTerm = static_cast<bool>(op.getKeyTerm());
  problem.ragged = op.getCuSeqlensQ() || op.getCuSeqlensK() ||
                   op.getKvLengths() || op.getTileMap();
  problem.plain =
      !problem.widens && !takesCodes && !problem.keyTerm && !problem.ragged &&
      !op.getScoreMod() && !op.getQueryTerm() &&
      countBounds(op.getMaskMod()).value_or(kPlainBounds + 1) <= kPlainBounds &&
      !op.getFinish().getOutput().getType().getElementType().isF32();
  return problem;
}

/// The op's hints stand above the schedule's choices.
static void applyHints(PartialAttentionOp op, tile::Schedule &schedule) {
  if (op.getL2OrderAttr())
    schedule.l2Order = op.getL2OrderAttr();
  if (op.getL2HintsAttr() && !op.getUsualQueries())
    schedule.l2Hints = op.getL2HintsAttr();
  if (op.getNumSplits() > 1 && !op.hasUnboundedRows())
    schedule.splitKeys = BoolAttr::get(op.getContext(), true);
}

static LogicalResult selectSchedule(PartialAttentionOp op,
                                    const ScheduleSelector &selector) {
  const Chip &chip = selector.getChip();
  const Kernel &kernel = op.getUsualQueries() ? kDecode : kForward;
  // The tables tell problems apart by what their own kind of MMA has to widen.
  const Mma &usual = selector.getUsualMma(op.getContext(), kernel);
  FailureOr<tile::Schedule> schedule = selector.select(
      op, kernel, describe(op, chooseFactors(op, usual, usual)));
  if (failed(schedule))
    return failure();
  applyHints(op, *schedule);

  Factors factors = chooseFactors(op, tile::getMma(*schedule, "qk", chip),
                                  tile::getMma(*schedule, "pv", chip));
  Builder b(op.getContext());
  op.setFactorsAttr(
      b.getTypeArrayAttr({factors.q, factors.k, factors.p, factors.v}));
  op.setScheduleAttr(schedule->toAttr(op.getContext()));
  op->removeAttr(kernel.attribute);
  return success();
}

namespace {
struct SelectSchedule : impl::SelectSchedulePassBase<SelectSchedule> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<ScheduleSelector> selector = ScheduleSelector::create(
        module.getLoc(), chip, tuningTable, listChoices);
    if (failed(selector))
      return signalPassFailure();
    WalkResult result = module.walk([&](PartialAttentionOp op) -> WalkResult {
      // The module of kernels records the chip that the schedules are for.
      return success(op.getSchedule() ||
                     (getKernelModule(module, op, selector->getChip()) &&
                      succeeded(selectSchedule(op, *selector))));
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4::work
