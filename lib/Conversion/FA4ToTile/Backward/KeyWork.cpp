#include "Backward/KeyWork.h"

#include "Backward/Slab.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// In steps of the loop: what an item costs beyond those, whole and as a part,
/// and the launch of the sum.
constexpr int64_t kItemCost = 2, kSplitItemCost = 6, kSumCost = 3;
/// So many waves of items may leave parts.
constexpr int64_t kSplitWaves = 4;

/// For `interleaveStreams`, in items for each query of a step. A wider window
/// loses the queries from L2. Causal items need it, as the short ones would
/// otherwise wait for as long as they run.
constexpr int64_t kLevelWindow = 4, kCausalWindow = 16;

/// Each of so many threads of the sum takes a run of so many channels.
constexpr int64_t kSumThreads = 256, kRun = 8;

KeyWork::KeyWork(const Backward &backward, const SequenceOperands &transposed,
                 const Mask &mask, Longest longest, const PlannedKernel &kernel,
                 int64_t together)
    : op(backward.op), sequences(transposed), longest(longest), kernel(kernel),
      together(together), kernels(backward.kernels), when(backward.when) {
  sequences.heads /= kernel.passes;
  if (sequences.index.queryOffsets) {
    makePlan(mask);
    return;
  }
  HostBuilder host(op);
  Value whole = host.mul(
      countOwnTiles(host, sequences, kernel.rows, sequences.heads), together);
  splits = kernel.isBalanced ? chooseSplits(host, whole) : host.index(1);
  items = host.mul(whole, splits);
  Value tokens = host.mul(sequences.batch.value, sequences.queries.value);
  room = host.select(host.less(host.index(1), splits), host.mul(tokens, splits),
                     host.index(0));
}

int64_t KeyWork::countRunsPerToken() const {
  AttentionBackwardOp backward = op;
  int64_t dim = std::max(backward.getKey().getType().getShape().back(),
                         backward.getValue().getType().getShape().back());
  return sequences.heads * dim / kRun;
}

void KeyWork::makePlan(const Mask &mask) {
  Planning planning{sequences,
                    {kernel},
                    /*shortQueries=*/0,
                    /*isChunked=*/false,
                    when};
  PlanLimits limits(op, planning);
  auto countSumItems = [&](ScalarBuilder &b, Value tokens, Value) {
    return b.ceilDiv(b.mul(tokens, countRunsPerToken()), kSumThreads);
  };
  plan = launchPlanner(op, planning, limits, mask, countSumItems, kernels);
  items = limits.items.front();
  room = limits.parts.front();
}

Value KeyWork::chooseSplits(HostBuilder &host, Value wholeItems) const {
  Value sms = host::SmCountOp::create(host), queries = sequences.capacity.value;
  if (sequences.index.keyOffsets)
    queries = host.ceilDiv(queries, host.atLeastOne(sequences.batch.value));
  Value steps = host.mul(host.ceilDiv(queries, kernel.keys), kernel.passes);
  // Under a causal mask, an item has half as many on average.
  Value seen = host.min(queries, sequences.queries.value);
  Value mean = host.createOrFold<arith::SubIOp>(
      steps,
      host.mul(host.div(seen, host.index(2 * kernel.keys)), kernel.passes));
  auto estimate = [&](int64_t count) {
    Value cost = host.index(count > 1 ? kSplitItemCost : kItemCost);
    Value all = host.mul(wholeItems, count);
    Value most = host.add(host.ceilDiv(steps, count), cost);
    if (longest == Longest::None)
      return host.mul(host.ceilDiv(all, sms), most);
    // Short items fill the gaps.
    Value work = host.add(host.mul(wholeItems, mean), host.mul(all, cost));
    return host.max(host.div(work, sms), most);
  };

  Value best = host.index(1), least = estimate(1);
  Value limit = host.add(host.mul(sms, kSplitWaves), host.index(1));
  for (int64_t count : {2, 3, 4, 6, 8, 16, 32, 64}) {
    Value time = host.add(estimate(count), host.index(kSumCost));
    time =
        host.select(host.less(host.mul(wholeItems, count), limit), time, least);
    best = host.select(host.less(time, least), host.index(count), best);
    least = host.min(least, time);
  }
  return best;
}

void KeyWork::addInputs(Launch &launch) { planViews = plan.addInputs(launch); }

Value KeyWork::addParts(Launch &launch, Value primal) const {
  auto type = RankedTensorType::get({ShapedType::kDynamic, sequences.heads,
                                     getTileType(primal).getShape().back()},
                                    launch.b.getF32Type());
  return launch.addOutput(type, "", Size{room, ""});
}

OwnTile KeyWork::describe(ScalarBuilder &b, const OrderedItem &item,
                          Value batch, Span keys, Value shares) const {
  return {batch,
          b.div(item.stream, shares),
          b.mul(item.tile, kernel.rows),
          keys,
          item.tile,
          b.rem(item.stream, shares),
          shares,
          item.ascends};
}

int64_t KeyWork::getWindow() const {
  return kernel.keys *
         (longest == Longest::None ? kLevelWindow : kCausalWindow);
}

OwnTile KeyWork::findPlannedItem(ScalarBuilder &b, bool inTurns) {
  LastPasses passes(
      b, WorkItemOp::create(b),
      LoadScalarOp::create(b, planViews.totals, b.i32(kFirstItem)));
  PlannedItem planned(b, planViews, kFirstItem, passes.getPlanned(),
                      /*hasQueryOffsets=*/true, /*hasKeyOffsets=*/false);
  Value steps =
      b.mul(b.ceilDiv(planned.keys.count, kernel.keys), kernel.passes);
  Streams streams{b.mul(planned.splits, sequences.heads),
                  b.ceilDiv(planned.queries.count, kernel.rows),
                  longest == Longest::First ? b.div(steps, planned.splits)
                                            : b.i32(0)};
  firstPart = planned.firstPart;
  OrderedItem item =
      inTurns ? interleaveStreams(
                    b,
                    passes.findRank(planned.index,
                                    b.mul(streams.tiles, streams.count)),
                    streams.tiles, streams.count, getWindow())
              : passes.find(planned.index, streams);
  firstOfStream = b.add(b.sub(passes.getPlanned(), planned.index),
                        b.mul(item.stream, streams.tiles));
  return describe(b, item, planned.batch, planned.queries, planned.splits);
}

OwnTile KeyWork::findItem(Launch &launch, Value keys, Value offsets,
                          bool inTurns) {
  ScalarBuilder &b = launch.b;
  if (offsets)
    return findPlannedItem(b, inTurns);
  Value count = kernel.isBalanced ? launch.addSizes(splits).front() : b.i32(1);
  Value number = b.div(Value(WorkItemOp::create(b)), together);
  Span span{nullptr, ExtentOp::create(b, keys, 1)};
  Value tiles = b.ceilDiv(span.count, kernel.rows),
        perSequence = b.mul(count, sequences.heads);
  OrderedItem item{b.div(number, tiles), b.rem(number, tiles), nullptr};
  Value streams = b.mul(perSequence, Value(ExtentOp::create(b, keys, 0)));
  if (inTurns)
    item = interleaveStreams(b, number, tiles, streams, getWindow());
  else if (longest == Longest::First)
    item = foldStreams(b, number, tiles, streams, together);
  firstOfStream = b.mul(item.stream, tiles);
  Value batch = b.div(item.stream, perSequence);
  item.stream = b.rem(item.stream, perSequence);
  OwnTile tile = describe(b, item, batch, span, count);
  firstPart = b.mul(b.mul(tile.batch, count), tile.span.count);
  return tile;
}

Value KeyWork::locatePart(ScalarBuilder &b, const OwnTile &tile) const {
  return b.add(b.add(firstPart, b.mul(tile.split, tile.span.count)),
               tile.first);
}

KeyWork::Place KeyWork::findPlace(ScalarBuilder &b, const OwnTile &tile) const {
  Value own = b.add(firstOfStream, tile.number);
  return {own, b.select(b.equal(tile.number, 0), -1, b.sub(own, 1))};
}

namespace {
/// The runs that a work item of the sum takes.
struct SumItem {
  /// Its number among the items of its sequence.
  Value index, batch;
  Span keys;
  Value splits, firstPart;
};
} // namespace

static void buildSum(ScalarBuilder &b, const SumItem &item,
                     int64_t runsPerToken, ArrayRef<Value> gradients,
                     ArrayRef<Value> parts) {
  int64_t heads = getViewType(parts[0]).getShape()[1],
          runs = runsPerToken / heads;
  Value numbers =
      IotaOp::create(b, RankedTensorType::get(kSumThreads, b.getI32Type()),
                     b.mul(item.index, kSumThreads));
  Slab slab{b, kSumThreads, numbers, ""};
  auto locate = [&](Value first) -> SmallVector<Value> {
    return {slab.map([&](Value number) {
              Value token = b.div(number, runsPerToken);
              return b.select(b.less(token, item.keys.count),
                              b.add(first, token), -1);
            }),
            slab.map([&](Value number) {
              return b.rem(b.div(number, runs), heads);
            }),
            slab.map([&](Value number) { return b.rem(number, runs); })};
  };

  auto type = slab.getType(kRun, b.getF32Type());
  Value none = BroadcastOp::create(b, type, b.f32(0));
  Value trips = TripCountOp::create(b, item.splits), zero = b.i32(0),
        one = b.i32(1);
  auto loop = scf::ForOp::create(b, zero, trips, one,
                                 SmallVector<Value>(parts.size(), none));
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> at = locate(
      b.add(item.firstPart, b.mul(loop.getInductionVar(), item.keys.count)));
  SmallVector<Value> sums;
  for (auto [number, view] : llvm::enumerate(parts))
    sums.push_back(GatherOp::create(b, type, "part" + std::to_string(number),
                                    view, at, /*aligned=*/true));
  for (auto [sum, earlier] : llvm::zip(sums, loop.getRegionIterArgs()))
    sum = arith::AddFOp::create(b, earlier, sum);
  scf::YieldOp::create(b, sums);

  b.setInsertionPointAfter(loop);
  at = locate(item.keys.start ? item.keys.start : zero);
  if (!item.keys.start)
    at.insert(at.begin(), slab.splat(item.batch));
  for (auto [number, view] : llvm::enumerate(gradients)) {
    std::string name = std::to_string(number);
    Value rounded = ConvertOp::create(
        b, type.clone(getViewType(view).getElementType()),
        b.getStringAttr("round" + name), loop.getResult(number));
    ScatterOp::create(b, "store" + name, rounded, view, at, /*aligned=*/true);
  }
}

ValueRange KeyWork::sumParts(ValueRange gradients, ValueRange parts) {
  Launch launch(op, "sum_parts", kernels);
  launch.guard(when);
  ScalarBuilder &b = launch.b;
  HostBuilder &host = launch.host;
  WorkPlan views = plan.addInputs(launch);
  auto sources =
      llvm::map_to_vector(parts, [&](Value x) { return launch.addInput(x); });
  auto targets = llvm::map_to_vector(
      gradients, [&](Value x) { return launch.addUpdated(x); });

  int64_t runs = countRunsPerToken();
  Value number = WorkItemOp::create(b), count, batch = sequences.batch.value;
  SumItem item;
  if (plan.records) {
    PlannedItem planned(b, views, kFirstMergeItem, number,
                        /*hasQueryOffsets=*/true, /*hasKeyOffsets=*/false);
    item = {planned.index, planned.batch, planned.queries, planned.splits,
            planned.firstPart};
    // A token has at least two parts, and each sequence may end within an item.
    count = host.add(host.ceilDiv(host.mul(room, runs), 2 * kSumThreads),
                     host.min(batch, room));
  } else {
    Value keys = ExtentOp::create(b, targets[0], 1);
    Value perSequence = b.ceilDiv(b.mul(keys, runs), kSumThreads);
    item = {b.rem(number, perSequence),
            b.div(number, perSequence),
            {nullptr, keys},
            launch.addSizes(splits).front(),
            nullptr};
    item.firstPart = b.mul(b.mul(item.batch, item.splits), keys);
    count = host.ceilDiv(host.mul(sequences.queries.value, runs), kSumThreads);
    count = host.mul(host.mul(count, batch), host.min(room, 1));
  }
  buildSum(b, item, runs, targets, sources);
  Schedule schedule;
  schedule.roles = launch.makeSoleRole("sum", kSumThreads, /*registers=*/64);
  return launch.finish(count, schedule)
      .getResults()
      .take_front(gradients.size());
}
