#include "fa4/Dialect/Work/Transforms/Passes.h"

#include "Selection.h"
#include "fa4/Dialect/FA4/Analysis/Mask.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Sizes/SequenceOperands.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_WIDENONCEPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

/// From so many rows of a KV head on, writing and reading a copy takes less
/// time than widening in each work item.
constexpr int64_t kLeastRows = 1536;

/// A mask with several bounds may hide most keys from all the queries, unless
/// the keys are at most so many times as many.
constexpr int64_t kKeysPerQuery = 4;

namespace {
/// Which operands get a copy in 16 bits.
struct Copies {
  bool query, key, value;
};
} // namespace

static std::optional<Copies> chooseCopies(PartialAttentionOp op,
                                          const Mma &mma) {
  Factors factors = chooseFactors(op, mma, mma);
  Stored q = op.getStoredQuery(), k = op.getStoredKey(),
         v = op.getStoredValue();
  // A copy must be exact, and chosen keys are too few to pay for one.
  if (op.getKeyIndices() || op.getKeyTail() || q.hasF32Scales() ||
      k.hasF32Scales() || v.hasF32Scales())
    return std::nullopt;
  bool widensKey = k.format && factors.k != k.getType().getElementType();
  bool widensValue = v.format && factors.v != v.getType().getElementType();
  // No MMA takes the other codes beside a 16-bit key, and K and V share a page
  // table.
  if ((!widensKey && !widensValue) ||
      (op.getPageTable() && !(widensKey && v.format)) ||
      (!op.getElement().isBF16() && (q.isMx() || k.isMx() || v.isMx())))
    return std::nullopt;
  return Copies{widensKey && q.format, widensKey,
                v.format && !op.getValueInKey()};
}

/// Builds, on the host, whether the copies are worth making.
static Value decide(PartialAttentionOp op, Copies copies) {
  HostBuilder host(op);
  SequenceOperands sequences(op, op.getStoredQuery().data,
                             op.getStoredKey().data);
  Value batch = sequences.batch.value;
  auto countAll = [&](const Size &size, Value offsets) {
    return offsets ? size.value : host.mul(size.value, batch);
  };
  Value queries = countAll(sequences.queries, op.getCuSeqlensQ());
  Value keys = countAll(sequences.capacity, op.getCuSeqlensK());
  Value bytes = host.index(0);
  for (auto [isCopied, operand, tokens] :
       {std::tuple(copies.query, op.getStoredQuery(), queries),
        {copies.key, op.getStoredKey(), keys},
        {copies.value, op.getStoredValue(), keys}})
    if (isCopied)
      bytes =
          host.add(bytes, host.mul(host.min(tokens, kMaxWidenedBytes),
                                   2 * operand.getHeads() * operand.getDim()));

  auto atMost = [&](Value x, Value y) {
    return host.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ule, x, y);
  };
  Value pays = host.createOrFold<arith::AndIOp>(
      atMost(bytes, host.index(kMaxWidenedBytes)),
      atMost(host.mul(batch, kLeastRows), host.mul(queries, op.getGroup())));
  if (countBounds(op.getMaskMod()).value_or(2) <= 1)
    return pays;
  return host.createOrFold<arith::AndIOp>(
      pays, atMost(keys, host.mul(queries, kKeysPerQuery)));
}

/// Builds, before `op`, the copy of one operand, and lets `op` read that.
static WidenOp widen(PartialAttentionOp op, MutableOperandRange operand,
                     const Stored &stored, bool isCache, Value pays) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<int64_t> shape(stored.getType().getShape());
  shape.front() = ShapedType::kDynamic;
  shape.back() = stored.getDim();
  bool hasLengths = isCache && op.getKvLengths() && !op.getCuSeqlensK();
  Value table = isCache ? op.getPageTable() : Value();
  Value offsets =
      hasLengths && op.getMinQueries() ? op.getCuSeqlensQ() : Value();
  auto copy = WidenOp::create(
      b, RankedTensorType::get(shape, op.getElement()),
      table ? RankedTensorType::get(
                  {ShapedType::kDynamic, ShapedType::kDynamic}, b.getI32Type())
            : Type(),
      stored.data, stored.scales, pays,
      hasLengths ? op.getKvLengths() : Value(), table, offsets,
      stored.isInterleaved, offsets ? op.getMinQueriesAttr() : nullptr);
  operand.assign({copy.getResult(), stored.globalScale});
  return copy;
}

static void readCopies(PartialAttentionOp op, Copies copies, Value pays) {
  if (copies.query)
    widen(op, op.getQueryMutable(), op.getStoredQuery(), /*isCache=*/false,
          pays);
  if (copies.value)
    widen(op, op.getValueMutable(), op.getStoredValue(), /*isCache=*/true,
          pays);
  if (!copies.key)
    return;
  WidenOp key =
      widen(op, op.getKeyMutable(), op.getStoredKey(), /*isCache=*/true, pays);
  if (op.getValueInKey())
    op.getValueMutable().assign(llvm::to_vector(op.getKey()));
  if (key.getNewTable())
    op.getPageTableMutable().assign(key.getNewTable());
}

static void widenOnce(FinishOp finish, const Mma &mma) {
  SmallVector<PartialAttentionOp> ops = finish.getPartials();
  PartialAttentionOp prefill = ops.back();
  bool isPrefill = prefill.getKernel() == KernelKind::Wide ||
                   (prefill.getKernel() == KernelKind::Forward &&
                    !prefill.getUsualQueries());
  // A row's bits would depend on which way its call takes.
  if (!isPrefill || prefill.getWhen() || prefill.getSchedule() ||
      prefill->hasAttr(kForward.attribute) || prefill.getBatchInvariant() ||
      prefill.findQueryBound().value_or(kLeastRows) <
          llvm::divideCeilSigned(kLeastRows, prefill.getGroup()))
    return;
  std::optional<Copies> copies = chooseCopies(prefill, mma);
  if (!copies)
    return;
  Value pays = decide(prefill, *copies);
  if (matchPattern(pays, m_Zero()))
    return;
  if (matchPattern(pays, m_One()) && ops.size() == 1)
    return readCopies(prefill, *copies, pays);

  // Any kernel for short sequences shares a plan with either alternative.
  ImplicitLocOpBuilder b(finish.getLoc(), prefill);
  Value otherwise =
      arith::XOrIOp::create(b, pays, arith::ConstantIntOp::create(b, 1, 1));
  for (PartialAttentionOp op : ops) {
    op->moveBefore(finish);
    op.getWhenMutable().assign(otherwise);
  }
  for (PartialAttentionOp op : ops)
    op.addSibling().getWhenMutable().assign(pays);
  readCopies(finish.getPartials().back(), *copies, pays);
}

namespace {
struct WidenOnce : impl::WidenOncePassBase<WidenOnce> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ScheduleSelector> selector =
        ScheduleSelector::create(getOperation().getLoc(), chip,
                                 /*tuningTable=*/"", /*listChoices=*/false);
    if (failed(selector))
      return signalPassFailure();
    getOperation().walk([&](FinishOp finish) {
      widenOnce(finish, selector->getUsualMma(&getContext(), kForward));
    });
  }
};
} // namespace
} // namespace mlir::fa4::work
