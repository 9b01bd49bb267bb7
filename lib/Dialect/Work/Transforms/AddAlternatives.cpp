#include "fa4/Dialect/Work/Transforms/Passes.h"

#include "Selection.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Sizes/SequenceOperands.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_ADDALTERNATIVESPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

/// With more tokens on both sides, one shape of tile serves all lengths.
constexpr int64_t kShortTokens = 4096;
/// Fewer scores take a few microseconds with any kernel.
constexpr double kManyScores = 0x1p22;

// Costs count the scores that an SM could compute in the same time.

/// Starting and ending an item takes as long as so many more keys.
constexpr int64_t kItemKeys = 96;
/// Making a plan and merging take as long as so many scores of one channel.
constexpr int64_t kPlanCost = 10 << 20;

/// Whether the op's types or hints say that its lengths will not suit one tile.
static bool expectsShortSide(PartialAttentionOp op) {
  auto isShort = [](std::optional<uint64_t> n) {
    return n && *n <= kShortTokens;
  };
  if (isShort(op.getMaxSeqlenQ()) || isShort(op.getMaxSeqlenK()))
    return true;
  RankedTensorType query = op.getStoredQuery().getType();
  int64_t keys = op.getStoredKey().getType().getDimSize(1);
  if (!query.hasStaticShape() || ShapedType::isDynamic(keys))
    return false;
  auto scores = static_cast<double>(keys);
  for (int64_t extent : query.getShape().drop_back())
    scores *= static_cast<double>(extent);
  return scores >= kManyScores &&
         std::min(query.getDimSize(1), keys) <= kShortTokens;
}

namespace {
/// Builds, on the host, an estimate of how long each alternative takes.
class Costs {
public:
  explicit Costs(PartialAttentionOp first)
      : host(first), sequences(first, first.getStoredQuery().data,
                               first.getStoredKey().data),
        sms(host::SmCountOp::create(host)) {}

  Value estimate(PartialAttentionOp op) {
    tile::Schedule schedule(op.getScheduleAttr());
    auto isOn = [](BoolAttr flag) { return flag && flag.getValue(); };
    int64_t packed = isOn(schedule.packHeads) ? op.getGroup() : 1;
    Value queries = sequences.queries.value, keys = sequences.capacity.value;
    Value tiles = host.ceilDiv(host.mul(queries, packed), *schedule.rows);
    Value items = host.mul(host.mul(sequences.batch.value, tiles),
                           op.getHeads() / packed);
    auto ofItem = [&](Value seen) {
      Value padded =
          host.mul(host.ceilDiv(seen, *schedule.keys), *schedule.keys);
      return host.mul(host.add(padded, host.index(kItemKeys)),
                      *schedule.rows * 100 / schedule.speed.value_or(100));
    };
    Value longest = ofItem(keys), mean = longest;
    // A mask is taken for causal.
    bool isMasked = op.getMaskMod() || op.getFiniteMask();
    if (isMasked) {
      Value rest =
          host.createOrFold<arith::SubIOp>(keys, host.min(queries, keys));
      mean = host.div(host.add(longest, ofItem(host.add(rest, host.index(1)))),
                      host.index(2));
    }
    Value even = host.div(host.mul(items, mean), sms);
    if (isOn(schedule.splitKeys))
      return host.add(host.add(even, host.div(even, host.index(8))),
                      host.index(kPlanCost / op.getStoredQuery().getDim()));
    if (isMasked)
      return host.max(even, longest);
    return host.mul(host.ceilDiv(items, sms), longest);
  }

  /// Makes each op run only when it is the first of the cheapest.
  void guard(ArrayRef<PartialAttentionOp> ops) {
    Value least, best = host.index(0);
    for (auto [number, op] : llvm::enumerate(ops)) {
      Value cost = estimate(op);
      if (least)
        best = host.select(host.less(cost, least),
                           host.index(static_cast<int64_t>(number)), best);
      least = least ? host.min(least, cost) : cost;
    }
    for (auto [number, op] : llvm::enumerate(ops))
      PartialAttentionOp(op).getWhenMutable().assign(
          arith::CmpIOp::create(host, arith::CmpIPredicate::eq, best,
                                host.index(static_cast<int64_t>(number))));
  }

private:
  HostBuilder host;
  SequenceOperands sequences;
  Value sms;
};
} // namespace

/// Removes the list from the op's schedule.
static ArrayAttr takeAlternatives(PartialAttentionOp op) {
  tile::Schedule schedule(op.getScheduleAttr());
  ArrayAttr names = std::exchange(schedule.alternatives, nullptr);
  if (names)
    op.setScheduleAttr(schedule.toAttr(op.getContext()));
  return names;
}

static LogicalResult addAlternatives(PartialAttentionOp op,
                                     const ScheduleSelector &selector) {
  ArrayAttr names = takeAlternatives(op);
  if (!names || !allowsAlternatives(op) || !expectsShortSide(op))
    return success();

  SmallVector<PartialAttentionOp> ops = {op};
  for (auto name : names.getAsRange<StringAttr>()) {
    tile::Schedule named;
    named.name = name;
    ops.push_back(op.addSibling());
    ops.back()->setAttr(kForward.attribute, named.toAttr(op.getContext()));
  }
  ops.push_back(op.addSibling());
  ops.back().setUsualQueries(kShortTokens);
  for (PartialAttentionOp sibling : llvm::drop_begin(ops)) {
    if (failed(selectSchedule(sibling, selector)))
      return failure();
    takeAlternatives(sibling);
  }
  Costs(op).guard(ops);
  return success();
}

namespace {
struct AddAlternatives : impl::AddAlternativesPassBase<AddAlternatives> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(rewriteWithSelector(getOperation(), chip, tuningTable,
                                   listChoices, addAlternatives)))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4::work
