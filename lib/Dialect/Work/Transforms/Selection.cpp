#include "Selection.h"

#include "fa4/Dialect/FA4/Analysis/Mask.h"
#include "fa4/Dialect/Tile/Transforms/Kinds.h"

namespace mlir::fa4::work {

/// A wider O leaves no registers for the second accumulator that an MMA with
/// short FP8 sums needs.
constexpr int64_t kMaxTwiceAccumulatedDim = 128;

/// So few keys take less time than making a plan and merging would.
constexpr int64_t kUnsplitKeys = 512;

/// As many as a causal window with sink tokens has.
constexpr int64_t kPlainBounds = 3;

/// Wider heads leave no room for a tile of as many keys as a group has.
constexpr int64_t kMaxGroupedDim = 128;

static Factors chooseStoredFactors(PartialAttentionOp op, const Mma &qk,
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
  if (op.needsWideKernel())
    return factors;
  if (q.format == k.format &&
      (q.scales ? qk.appliesScales : q.isFp8() && qk.takesFp8)) {
    factors.q = q.getType().getElementType();
    factors.k = k.getType().getElementType();
  }
  if (v.isFp8() && pv.takesFp8 && !op.getWideP() &&
      (pv.sumsFp8InF32 || v.getDim() <= kMaxTwiceAccumulatedDim))
    factors.p = factors.v = v.getType().getElementType();
  return factors;
}

static bool is16Bit(Type type) { return type.getIntOrFloatBitWidth() == 16; }

Factors chooseFactors(PartialAttentionOp op, const Mma &qk, const Mma &pv) {
  Factors factors = chooseStoredFactors(op, qk, pv);
  FakeQuantizeOp rounding = op.findValueRounding();
  Stored q = op.getStoredQuery(), k = op.getStoredKey();
  if (rounding && pv.appliesScales && !op.needsWideKernel() && !op.getWideP() &&
      factors.q == q.getType().getElementType() &&
      factors.k == k.getType().getElementType() &&
      std::max(q.getDim(), op.getStoredValue().getDim()) <= kMaxGroupedDim) {
    Builder b(op.getContext());
    const FormatInfo &format = getInfo(rounding.getFormat());
    factors.p = factors.v = format.codeBits == 4
                                ? b.getI8Type()
                                : format.getCodeType(b.getContext());
  }
  return factors;
}

const Kernel &getKernel(KernelKind kind) {
  return kind == KernelKind::Decode   ? kDecode
         : kind == KernelKind::Extend ? kExtend
         : kind == KernelKind::Wide   ? kWide
                                      : kForward;
}

bool allowsAlternatives(PartialAttentionOp op) {
  return op.getKernel() != KernelKind::Wide && !op.hasLengths() &&
         !op.getUsualQueries() && !op.getNumSplits() &&
         !op.getBatchInvariant() && !op.getWhen();
}

/// Whether its tiles may be too empty or too few, unless the work is divided.
/// An op that brings a schedule along says that itself.
static bool needsDividing(PartialAttentionOp op) {
  return (op.hasLengths() || op.getUsualQueries() || op.getBatchInvariant()) &&
         !op->hasAttr(getKernel(op.getKernel()).attribute);
}

/// Whether keys and the channels of V can each be the M side of a tcgen05 MMA.
static bool isSwappable(PartialAttentionOp op, const Chip &chip) {
  const Mma *mma = chip.findMma(tile::MmaKind::Tcgen05);
  Stored k = op.getStoredKey(), v = op.getStoredValue();
  if (!mma || op.getKernel() != KernelKind::Decode ||
      op.getStoredQuery().format || v.getDim() != mma->maxRows ||
      (op.getPageTable() && k.getType().getDimSize(1) % tile::kPieceRows != 0))
    return false;
  if (!k.format && !v.format)
    return true;
  return k.format && v.format && !k.isMx() && !v.isMx() &&
         k.getDim() == v.getDim();
}

/// Codes widen to f16 in half the instructions that bf16 takes, or fewer. A few
/// queries are cheap to narrow instead, if the schedule has a step for that.
static bool narrowsQuery(PartialAttentionOp op, const tile::Schedule &schedule,
                         const Chip &chip) {
  return isSwappable(op, chip) && op.getStoredKey().format && schedule.swapAb &&
         llvm::is_contained(schedule.getAnchors(),
                            StringAttr::get(op.getContext(), "q_wide"));
}

/// Whether each key of a tile has an address of its own.
static bool gathersKeys(PartialAttentionOp op) {
  return op.getKeyIndices() ||
         (op.getPageTable() &&
          op.getStoredKey().getType().getDimSize(1) % tile::kPieceRows != 0);
}

static AttentionProblem describe(PartialAttentionOp op,
                                 const Factors &factors) {
  Stored q = op.getStoredQuery(), k = op.getStoredKey(),
         v = op.getStoredValue();
  AttentionProblem problem{};
  problem.dim = q.getDim();
  problem.dimV = v.getDim();
  auto rows =
      static_cast<int64_t>(op.getUsualQueries().value_or(0)) * op.getGroup();
  if (op.getKernel() == KernelKind::Decode)
    problem.rows = problem.usualRows = rows;
  else if (op.getKernel() == KernelKind::Wide &&
           !op.findObstacleToPacking().empty())
    problem.usualRows = 0;
  // The smaller tiles have no roles for a quantized Q, and would round in their
  // own way.
  else if (!q.format && !op.adjustsColumns() && !op.getBatchInvariant())
    problem.usualRows = rows;
  if (op.getKernel() == KernelKind::Wide)
    problem.rows = problem.usualRows;
  problem.keyBytes = op.countKeyBytes();
  // A mask that hides nothing must not change the polynomial's share.
  problem.masked =
      op.getMaskMod() || op.getFiniteMask() || op.getBatchInvariant();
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
  problem.groupedPv = !is16Bit(factors.v) && !v.format;
  problem.fp8Pv = isa<Float8E4M3FNType>(factors.v);
  problem.keyTerm = op.adjustsColumns();
  // Most tiles of a finite mask take no more registers than those of a causal
  // one.
  bool isListed = op.getTileMap() && !op.masksByScore();
  problem.ragged = op.hasLengths() || isListed ||
                   (needsDividing(op) && op.getKernel() != KernelKind::Decode);
  bool isSimple =
      !problem.widens && !takesCodes && !problem.groupedPv &&
      !problem.keyTerm && !isListed &&
      (!op.getScoreMod() || op.masksByScore()) && !op.getQueryTerm() &&
      countBounds(op.getMaskMod()).value_or(kPlainBounds + 1) <= kPlainBounds &&
      !op.getFinish().getOutput().getType().getElementType().isF32();
  if (op.getReadsTiles())
    for (Operation *read : op.findTiledReads())
      problem.scoreBytes += llvm::divideCeilSigned(
          read->getResult(0).getType().getIntOrFloatBitWidth(), 8);
  problem.valueInKey = op.getValueInKey() && factors.k == factors.v;
  problem.gathers = gathersKeys(op);
  problem.pairable = !problem.widens && !problem.gathers && !op.getKeyTail() &&
                     !op.getBatchInvariant();
  problem.plain = isSimple && !problem.ragged;
  problem.planned = isSimple && needsDividing(op);
  return problem;
}

static void divideByDefault(PartialAttentionOp op, tile::Schedule &schedule) {
  auto setDefault = [&](BoolAttr &field, bool value) {
    if (!field)
      field = BoolAttr::get(op.getContext(), value);
  };
  setDefault(schedule.packHeads, op.findObstacleToPacking().empty());
  int64_t keys = op.getStoredKey().getType().getDimSize(1);
  setDefault(schedule.splitKeys,
             op.hasLengths() || op.getBatchInvariant() || op.getKeyIndices() ||
                 ShapedType::isDynamic(keys) || keys > kUnsplitKeys);
  // Narrow heads gain too little from a cluster to plan its items in pairs.
  if (op.getKernel() != KernelKind::Wide)
    schedule.cluster.reset();
}

/// The op's hints stand above the schedule's choices.
static void applyHints(PartialAttentionOp op, tile::Schedule &schedule) {
  if (op.getL2OrderAttr())
    schedule.l2Order = op.getL2OrderAttr();
  if (op.getL2HintsAttr() && op.getKernel() != KernelKind::Decode &&
      op.getKernel() != KernelKind::Extend)
    schedule.l2Hints = op.getL2HintsAttr();
  // Roles that the op brings along may lack the steps that store parts.
  if (op.getNumSplits() > 1 && !op.getCuSeqlensQ() &&
      !op->hasAttr(kForward.attribute))
    schedule.splitKeys = BoolAttr::get(op.getContext(), true);
}

LogicalResult selectSchedule(PartialAttentionOp op,
                             const ScheduleSelector &selector) {
  const Chip &chip = selector.getChip();
  const Kernel &kernel = getKernel(op.getKernel());
  // The tables tell problems apart by what their own kind of MMA has to widen.
  const Mma &usual = selector.getUsualMma(op.getContext(), kernel);
  Factors factors = chooseFactors(op, usual, usual);
  AttentionProblem problem = describe(op, factors);
  problem.swappable = isSwappable(op, chip);
  // Only the built-in tables agree among themselves on how they round, and know
  // that a tile of keys must be a group.
  FailureOr<tile::Schedule> schedule = selector.select(
      op, kernel, problem,
      /*isTuned=*/!op.getBatchInvariant() && !problem.groupedPv);
  if (failed(schedule))
    return failure();
  if (needsDividing(op))
    divideByDefault(op, *schedule);
  applyHints(op, *schedule);

  factors = chooseFactors(op, tile::getMma(*schedule, "qk", chip),
                          tile::getMma(*schedule, "pv", chip));
  Builder b(op.getContext());
  if (narrowsQuery(op, *schedule, chip))
    factors.q = factors.k = factors.p = factors.v = b.getF16Type();
  op.setFactorsAttr(
      b.getTypeArrayAttr({factors.q, factors.k, factors.p, factors.v}));
  op.setScheduleAttr(schedule->toAttr(op.getContext()));
  op->removeAttr(kernel.attribute);
  return success();
}

LogicalResult rewriteWithSelector(
    ModuleOp module, StringRef chip, StringRef tuningTable, bool listChoices,
    function_ref<LogicalResult(PartialAttentionOp, const ScheduleSelector &)>
        rewrite) {
  FailureOr<ScheduleSelector> selector =
      ScheduleSelector::create(module.getLoc(), chip, tuningTable, listChoices);
  if (failed(selector))
    return failure();
  SmallVector<PartialAttentionOp> ops;
  module.walk([&](PartialAttentionOp op) { ops.push_back(op); });
  return success(llvm::all_of(ops, [&](PartialAttentionOp op) {
    return succeeded(rewrite(op, *selector));
  }));
}

} // namespace mlir::fa4::work
