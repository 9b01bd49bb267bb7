// Each row of a tile takes 8 channels of one head of the work item's token.
// Many parts are shared among adjacent rows, so that few loads wait in turn.

#include "Merge/Merge.h"

#include "Sequences/ChosenKeys.h"
#include "Softmax/Softmax.h"
#include "fa4/Target/Chip.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <limits>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

constexpr int64_t kRows = kWarpGroupThreads, kChannels = kColumnGroup;

int64_t fa4::countMergeItems(Type output) {
  ArrayRef<int64_t> shape = cast<ShapedType>(output).getShape();
  return llvm::divideCeilSigned(shape.end()[-2] * (shape.back() / kChannels),
                                kRows);
}

namespace {
/// A weighted sum of some of the parts.
struct Sum {
  /// The weights are `exp(lse - max)`.
  Value max, total, output;
};

class MergeBuilder {
public:
  MergeBuilder(Launch &launch, const Merging &merging, const Results &results)
      : launch(launch), b(launch.b), merging(merging), results(results),
        runs(cast<ShapedType>(results.types[0]).getShape().back() / kChannels),
        tilesPerToken(countMergeItems(results.types[0])),
        rowsType(RankedTensorType::get({kRows}, b.getF32Type())),
        tileType(rowsType.clone({kRows, kChannels})) {}

  host::LaunchOp build() {
    addViews();
    findRows();
    // The plan was finished before the attention began, but the parts were not.
    if (totals)
      AwaitLaunchOp::create(b);
    Sum sum{splat(b.f32(std::numeric_limits<float>::lowest())), splat(b.f32(0)),
            BroadcastOp::create(b, tileType, b.f32(0))};
    Value perStep = b.mul(sharing, kPartsPerStep);
    Value steps =
        TripCountOp::create(b, b.div(b.add(parts, b.sub(perStep, 1)), perStep));
    Value zero = b.i32(0), one = b.i32(1);
    auto loop = scf::ForOp::create(b, zero, steps, one,
                                   ValueRange{sum.max, sum.total, sum.output});
    b.setInsertionPointToStart(loop.getBody());
    sum = addParts(unpack(loop.getRegionIterArgs()),
                   b.mul(loop.getInductionVar(), perStep));
    scf::YieldOp::create(b, ValueRange{sum.max, sum.total, sum.output});
    b.setInsertionPointAfter(loop);
    sum = joinRows(unpack(loop.getResults()));
    finish(sum);

    Schedule schedule;
    schedule.roles = launch.makeSoleRole("merge", kRows, /*registers=*/96);
    if (plan.records)
      schedule.persistent = b.getBoolAttr(true);
    launch.getKernel().setWaitsLast(static_cast<bool>(totals));
    return launch.finish(countItems(), schedule);
  }

private:
  static Sum unpack(ValueRange values) {
    return {values[0], values[1], values[2]};
  }
  bool isStacked() const { return merging.outs.size() == 1; }
  Value splat(Value scalar) {
    return BroadcastOp::create(b, rowsType.clone(scalar.getType()), scalar);
  }
  Value index(ScalarBuilder::Int scalar) { return splat(b.i32(scalar)); }
  template <typename Op>
  Value apply(Value x, Value y) {
    return Op::create(b, x, y);
  }
  Value isEqual(Value x, float y) {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x,
                                 splat(b.f32(y)));
  }
  /// `at` where `x < y`, and elsewhere an index that is in no view.
  Value onlyIfLess(Value x, Value y, Value at) {
    return arith::SelectOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::slt, x, y), at,
        index(-1));
  }

  void addViews() {
    for (auto [out, log] : llvm::zip(merging.outs, merging.lses)) {
      outs.push_back(launch.addInput(out));
      lses.push_back(launch.addInput(log));
    }
    totals = launch.addInput(merging.totals);
    plan = merging.plan.addInputs(launch);
    sinks = launch.addInput(merging.sinks);
    offsets = launch.addInput(sinks ? merging.queryOffsets : nullptr);
    queryTerm = launch.addInput(merging.queryTerm);
    SmallVector<Value> views = results.addViews(launch);
    output = views[0];
    lse = views.size() > 1 ? views[1] : nullptr;
  }

  Value countItems() {
    HostBuilder &host = launch.host;
    Value stored =
        isStacked() ? host.size(merging.outs[0], 0, "").value : host.index(1);
    // This only bounds the grid, since the plan has the number of items.
    if (merging.plan.records)
      return host.mul(host.min(stored, kMaxTileExtent), tilesPerToken);
    Value items = host.mul(
        countSharingRows(host, merging.splits ? merging.splits : stored),
        tilesPerToken);
    for (const Size &size : results.tokens)
      items = host.mul(size.value, items);
    return items;
  }

  /// Finds the item's token, and gives its number among that token's items.
  Value findPlannedToken() {
    PlannedItem item(b, plan, kFirstMergeItem, WorkItemOp::create(b),
                     /*hasQueryOffsets=*/results.tokens.size() == 1,
                     /*hasKeyOffsets=*/false);
    parts = item.splits;
    sharing = countSharingRows(b, parts);
    Value tiles = b.mul(sharing, tilesPerToken),
          query = b.div(item.index, tiles);
    token = {item.batch, query};
    if (item.queries.start)
      token = {b.add(item.queries.start, query)};
    firstPart = b.add(item.firstPart, query);
    partStride = item.queries.count;
    return b.rem(item.index, tiles);
  }

  /// The same where all tokens have equally many parts.
  Value findToken() {
    Value queries = ExtentOp::create(b, output, results.tokens.size() - 1);
    bool hasBatch = results.tokens.size() == 2;
    // Separate tensors are few enough for each row to take them all in one
    // step.
    parts = isStacked() ? ExtentOp::create(b, outs[0], 0) : b.i32(1);
    if (totals)
      parts =
          b.div(parts,
                hasBatch ? b.mul(queries, Value(ExtentOp::create(b, output, 0)))
                         : queries);
    sharing = countSharingRows(b, parts);
    Value tiles = b.mul(sharing, tilesPerToken), item = WorkItemOp::create(b);
    token = {b.div(item, tiles)};
    if (hasBatch)
      token = {b.div(token[0], queries), b.rem(token[0], queries)};
    if (totals)
      firstPart = hasBatch
                      ? b.add(b.mul(b.mul(token[0], parts), queries), token[1])
                      : token[0];
    partStride = queries;
    return b.rem(item, tiles);
  }

  void findRows() {
    Value tile = plan.records ? findPlannedToken() : findToken();
    Value row =
        IotaOp::create(b, rowsType.clone(b.getI32Type()), b.mul(tile, kRows));
    share = apply<arith::RemUIOp>(row, index(sharing));
    row = apply<arith::DivUIOp>(row, index(sharing));
    run = apply<arith::RemUIOp>(row, index(runs));
    head = apply<arith::DivUIOp>(row, index(runs));
  }

  /// The indices of each row in a tensor like the output, or like the LSE.
  SmallVector<Value> locate(ArrayRef<Value> token, Value head, bool isLse) {
    auto at = llvm::map_to_vector(token, [&](Value i) { return index(i); });
    at.insert(at.end() - (isLse ? 1 : 0), head);
    if (!isLse)
      at.push_back(run);
    return at;
  }

  /// The same for one part of the token. `part` is -1 in rows that have none.
  SmallVector<Value> locatePart(Value part, bool isLse) {
    if (!totals) {
      SmallVector<Value> at = locate(token, head, isLse);
      if (isStacked())
        at.insert(at.begin(), part);
      else
        at.front() = onlyIfLess(index(-1), part, at.front());
      return at;
    }
    Value own = apply<arith::AddIOp>(
        index(firstPart), apply<arith::MulIOp>(part, index(partStride)));
    own = onlyIfLess(index(-1), part, own);
    if (isLse)
      return {head, own};
    return {own, head, run};
  }

  Sum addParts(const Sum &old, Value first) {
    SmallVector<Value> numbers, logs, values;
    if (!isStacked())
      numbers.assign(outs.size(), index(0));
    for (int64_t i : llvm::seq(isStacked() ? kPartsPerStep : 0)) {
      Value part =
          apply<arith::AddIOp>(share, index(b.add(first, b.mul(sharing, i))));
      numbers.push_back(onlyIfLess(part, index(parts), part));
    }
    auto loadLogs = [&] {
      for (auto [i, part] : llvm::enumerate(numbers))
        logs.push_back(GatherOp::create(b, rowsType, "lse" + std::to_string(i),
                                        lses[i % lses.size()],
                                        locatePart(part, true)));
    };
    // Our own empty parts are zeros, so their loads need not wait to know.
    bool isOwn = static_cast<bool>(totals);
    if (!isOwn)
      loadLogs();
    for (auto [i, part] : llvm::enumerate(numbers)) {
      Value wanted =
          isOwn ? part
                : arith::SelectOp::create(b, isEqual(logs[i], -INFINITY),
                                          index(-1), part);
      Value view = outs[i % outs.size()];
      values.push_back(GatherOp::create(
          b, tileType.clone(getViewType(view).getElementType()),
          "part" + std::to_string(i), view, locatePart(wanted, false),
          /*aligned=*/true));
    }

    if (isOwn)
      loadLogs();

    Value max = old.max;
    for (auto [i, log] : llvm::enumerate(logs)) {
      Value isThere = arith::CmpIOp::create(b, arith::CmpIPredicate::sge,
                                            numbers[i], index(0));
      log = arith::SelectOp::create(b, isThere, log, splat(b.f32(-INFINITY)));
      max = apply<arith::MaxNumFOp>(max, log);
    }
    Sum sum = rebase(old, max);
    for (auto [i, value] : llvm::enumerate(values)) {
      if (value.getType() != tileType)
        value = ConvertOp::create(b, tileType,
                                  b.getStringAttr("widen" + Twine(i)), value);
      Value weight = weighAgainst(b, logs[i], sum.max);
      Value total = weight;
      if (totals)
        total = apply<arith::MulFOp>(
            weight, GatherOp::create(b, rowsType, "total" + std::to_string(i),
                                     totals, locatePart(numbers[i], true)));
      sum.total = apply<arith::AddFOp>(sum.total, total);
      sum.output = ScaleRowsOp::create(b, nullptr, value, weight,
                                       /*mostly_ones=*/nullptr, sum.output);
    }
    return sum;
  }

  Sum rebase(const Sum &sum, Value max) {
    Value decay = weighAgainst(b, sum.max, max);
    return {max, apply<arith::MulFOp>(sum.total, decay),
            ScaleRowsOp::create(b, nullptr, sum.output, decay)};
  }

  Sum joinRows(const Sum &own) {
    auto join = [&](ReduceKind kind, Value value) -> Value {
      return ReduceRowsOp::create(b, kind, value, sharing);
    };
    Sum sum = rebase(own, join(ReduceKind::Max, own.max));
    return {sum.max, join(ReduceKind::Add, sum.total),
            join(ReduceKind::Add, sum.output)};
  }

  void finish(Sum sum) {
    Value decay = splat(b.f32(1));
    if (sinks) {
      Value logits = GatherOp::create(b, rowsType, "sinks", sinks, head);
      if (offsets) {
        Value isOwned =
            isSequence(b, offsets, findSequence(b, offsets, token[0]));
        logits = arith::AddFOp::create(
            b, logits, splat(b.select(isOwned, b.f32(0), b.f32(-INFINITY))));
      }
      OnlineSoftmax::Result all =
          addSinks(b, {sum.max, sum.total, decay}, logits);
      sum = {all.max, all.total, sum.output};
      decay = all.decay;
    }
    Value isEmpty = isEqual(sum.total, 0);
    Value result =
        ScaleRowsOp::create(b, nullptr, sum.output,
                            b.select(isEmpty, splat(b.f32(0)),
                                     apply<arith::DivFOp>(decay, sum.total)));
    if (Type element = getViewType(output).getElementType(); !element.isF32())
      result = ConvertOp::create(b, tileType.clone(element), nullptr, result);
    Value writes = onlyIfLess(share, index(1), head);
    ScatterOp::create(b, "output", result, output, locate(token, writes, false),
                      /*aligned=*/true);
    if (!lse)
      return;

    SmallVector<Value> at =
        locate(token, onlyIfLess(run, index(1), writes), true);
    Value log = math::FmaOp::create(b, math::Log2Op::create(b, sum.total),
                                    splat(b.f32(llvm::numbers::ln2)), sum.max);
    if (queryTerm) {
      Value terms = GatherOp::create(b, rowsType, "query_term", queryTerm, at);
      log = arith::SelectOp::create(
          b, isEmpty, log,
          math::FmaOp::create(b, terms, splat(b.f32(merging.scale)), log));
    }
    ScatterOp::create(b, "lse", log, lse, at);
  }

  Launch &launch;
  ScalarBuilder &b;
  const Merging &merging;
  const Results &results;
  int64_t runs, tilesPerToken;
  RankedTensorType rowsType, tileType;

  SmallVector<Value> outs, lses;
  Value totals, sinks, offsets, queryTerm, output, lse;
  WorkPlan plan;
  /// Scalars. So many adjacent rows are `sharing` the parts.
  Value parts, sharing, firstPart, partStride;
  SmallVector<Value> token;
  /// Row vectors.
  Value share, run, head;
};
} // namespace

void fa4::launchMerge(Operation *op, const Merging &merging, Results &results,
                      SymbolTable &kernels) {
  Launch launch(op, "merge", kernels);
  launch.guard(merging.when);
  ValueRange launched =
      MergeBuilder(launch, merging, results).build().getResults();
  results.update(launched);
}

LogicalResult fa4::tileMerge(MergeOp op, SymbolTable &kernels) {
  HostBuilder host(op);
  SmallVector<Size> sizes = host.getOuterSizes(op.getOuts()[0], "outs");
  Merging merging;
  merging.outs = op.getOuts();
  merging.lses = op.getLses();
  Results results(op->getResultTypes(),
                  ArrayRef(sizes).drop_front(op.isStacked()).drop_back());
  for (Value out : op.getOuts().drop_front())
    host.require(out, "each of outs", sizes);
  std::swap(sizes.end()[-1], sizes.end()[-2]);
  for (Value lse : op.getLses())
    host.require(lse, "lses", sizes);
  launchMerge(op, merging, results, kernels);
  op->replaceAllUsesWith(results.tensors);
  op.erase();
  return success();
}
