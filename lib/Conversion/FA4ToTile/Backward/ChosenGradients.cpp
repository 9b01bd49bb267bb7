// The gradients of attention with `key_indices`. Some heads of one query are
// the rows, and its list of keys gives the columns. Many queries list each key,
// so dK and dV are summed atomically.

#include "Backward/GradientKernel.h"
#include "Sequences/ChosenKeys.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

int64_t fa4::countChosenHeads(AttentionOp forward, int64_t rows) {
  int64_t group = forward.getHeads() / forward.getKvHeads(),
          heads = std::min(group, rows);
  while (group % heads != 0)
    --heads;
  return heads;
}

namespace {
class ChosenGradients : GradientKernel {
public:
  ChosenGradients(const Backward &backward, const Schedule &schedule)
      : GradientKernel(backward, "dq", RowsAre::Queries, schedule),
        heads(countChosenHeads(forward, rows)),
        indices(launch.addInput(forward.getKeyIndices())) {}

  void build(Backward &results) {
    Value primals[] = {op.getKey(), op.getValue()};
    for (int64_t which : {0, 1})
      sums[which] = addSums(primals[which]);
    Value dq = addGradient(op.getQuery(), 0);
    beginQuery();
    auto visit = [&](ValueRange ofQuery,
                     const ScoreTiles &scores) -> SmallVector<Value> {
      Value byDot =
          narrow("ds", differentiate(scores, backward.function.byScore));
      if (!op.getResult(1).use_empty())
        addToKeys(0, byDot);
      if (!op.getResult(2).use_empty())
        addToKeys(1, narrow("p", scores.weights));
      return {accumulate("dq", byDot, visited[0], ofQuery[0])};
    };
    Value ofQuery = scaleSum(0, buildLoop(zeros(widths[0]), visit)[0]);
    SmallVector<Value> at = locateRows();
    auto store = StoreOp::create(b, "store_dq", narrow("dq_out", ofQuery), dq,
                                 at, getTokenAxis(),
                                 /*valid=*/nullptr, /*aligned=*/true);
    store.setPacked(ArrayRef<int64_t>{1, heads});

    HostBuilder &host = launch.host;
    Value items = host.mul(sequences.queries.value, forward.getHeads() / heads);
    host::LaunchOp launched = finish(
        queries.offsets ? items : host.mul(items, sequences.batch.value));
    launched.setCleared(true);
    launched.setClears(2);
    results.gradients[0] = launched.getResult(2);
    for (int64_t which : {0, 1})
      if (!op.getResult(1 + which).use_empty())
        results.gradients[1 + which] =
            round(launched.getResult(which), primals[which]);
  }

private:
  /// The places of the additions are counted in 32 bits.
  Value addSums(Value primal) {
    HostBuilder &host = launch.host;
    Value elements = host.index(1);
    for (const Size &size : getSizes(host, primal))
      elements = host.mul(elements, size.value);
    host.require({elements, "the number of elements in k and in v"},
                 {host.min(elements, INT32_MAX),
                  "at most the limit for the gradients of key_indices"});
    return launch.addOutput(getTileType(primal).clone(b.getF32Type()), "",
                            host.getOuterSizes(primal, ""));
  }

  Value round(Value sum, Value like) {
    auto axes = llvm::to_vector_of<std::optional<int64_t>>(
        llvm::seq(getTileType(like).getRank()));
    return launchSum(op, sum, like, axes, backward.kernels);
  }

  int64_t getTokenAxis() const { return queries.offsets ? 0 : 1; }
  SmallVector<Value> locateRows() {
    SmallVector<Value> at = own.locate(b);
    at.append({tile.first, b.i32(0)});
    return at;
  }

  void beginQuery() {
    Value item = WorkItemOp::create(b);
    int64_t perQuery = forward.getHeads() / heads;
    own = OneQuery::find(
        b, {keys.lengths, nullptr, queries.offsets, keys.offsets},
        queries.views[0], keys.views[0], b.div(item, perQuery));
    chosen.emplace(b, indices, /*table=*/nullptr, keys.views[0], own);
    queries.span = own.queries;
    keys.span = own.keys;
    tile.batch = own.batch;
    tile.head = tile.first = b.mul(b.rem(item, perQuery), heads);
    kvHead = b.div(tile.first, forward.getHeads() / forward.getKvHeads());
    hasCenters = isAnyCoarse(b, coarse);
    Value all = b.ceilDiv(chosen->count(), columns);
    tiles = {all, TripCountOp::create(b, all),
             [](ScalarBuilder &, Value position) { return position; }};

    // A query that is in no sequence may hold anything, so it is read as zeros.
    SmallVector<Value> at = locateRows();
    at.front() = b.select(b.less(own.batch, 0), -1, at.front());
    for (int64_t which : {0, 1}) {
      auto load = LoadOp::create(
          b, RankedTensorType::get({rows, widths[which]}, element),
          queries.names[which], queries.views[which], at, getTokenAxis(),
          /*valid=*/nullptr, /*aligned=*/true);
      load.setPacked(ArrayRef<int64_t>{1, heads});
      relayed[which] = held[which] = load;
    }
    loadStatistic(kLse, b.i1(true));
    loadStatistic(kDelta, b.i1(true));
    if (forward.getScoreMod())
      loadStatistic(kCenter, hasCenters);
  }

  /// Inside a map: whether a row is one of the item's heads.
  Value isUsed(Value row) { return b.less(row, b.add(tile.first, heads)); }

  void loadStatistic(Statistic which, Value isWritten) {
    auto load = [&](ArrayRef<Value> x, Value) -> Value {
      Value exists =
          b.bitAnd(b.bitAnd(isUsed(x[0]), b.less(-1, own.batch)), isWritten);
      return LoadScalarOp::create(b, statisticViews[which],
                                  locatePadded(b, own.queries, own.batch,
                                               b.select(exists, x[0], -1),
                                               own.query),
                                  b.f32(0));
    };
    statistics[which] =
        buildMap(b, rows, countRows(), load, kStatisticNames[which]);
  }

  Point locate(Value row, Value column) override {
    Value key = chosen->findKey(b.add(firstColumn, column));
    return {own.batch,     b.min(row, forward.getHeads() - 1),       own.query,
            b.max(key, 0), b.sub(own.keys.count, own.queries.count), nullptr};
  }

  Value buildMask() override {
    auto keeps = [&](ArrayRef<Value> x, Value column) {
      Value exists =
          b.bitAnd(isUsed(x[0]),
                   b.less(-1, chosen->findKey(b.add(firstColumn, column))));
      if (!mask)
        return exists;
      return b.bitAnd(exists,
                      evaluate(b, mask.function, mask.function.getResult(),
                               locate(x[0], column), captures));
    };
    return buildMap(b, {rows, columns}, countRows(), keeps);
  }

  Value loadVisited(int64_t which, StringRef) override {
    if (which == 0)
      places = chosen->locate(firstColumn, columns, kvHead).indices;
    return GatherOp::create(
        b, RankedTensorType::get({columns, widths[which]}, element),
        keys.names[which], keys.views[which], places, /*aligned=*/true);
  }

  /// Adds `factor`, transposed, times Q to dK, or times dO to dV.
  void addToKeys(int64_t which, Value factor) {
    std::string name = ("d" + keys.names[which]).str();
    auto type = RankedTensorType::get({columns, widths[which]}, b.getF32Type());
    Value part =
        DotOp::create(b, type, name, factor, held[which], /*transposed=*/false,
                      /*acc=*/Value(), ValueRange(), /*lhs_transposed=*/true);
    if (which == 0)
      part = ScaleRowsOp::create(
          b, nullptr, part,
          BroadcastOp::create(b, type.clone(columns),
                              loadScale(b, backward, scale)));

    int64_t dim = getViewType(sums[which]).getShape().back();
    Value start =
        own.keys.start
            ? own.keys.start
            : b.mul(own.batch, Value(ExtentOp::create(b, sums[which], 1)));
    auto findPlace = [&](ArrayRef<Value> x, Value column) {
      Value key = chosen->findKey(x[0]);
      Value row = b.add(b.mul(b.add(start, key), forward.getKvHeads()), kvHead);
      return b.select(b.bitAnd(b.less(-1, key), b.less(column, dim)),
                      b.add(b.mul(row, dim), column), -1);
    };
    Value entries = IotaOp::create(
        b, RankedTensorType::get(columns, b.getI32Type()), firstColumn);
    ScatterAddOp::create(b, "add_" + name, part, sums[which],
                         buildMap(b, type.getShape(), entries, findPlace));
  }

  int64_t heads;
  /// Views: the lists, and the sums of dK and dV.
  Value indices, sums[2];
  OneQuery own;
  std::optional<ChosenKeys> chosen;
  Value kvHead;
  /// Where this iteration's keys lie.
  SmallVector<Value> places;
};
} // namespace

void fa4::launchChosenGradients(Backward &backward, const Schedule &schedule) {
  ChosenGradients(backward, schedule).build(backward);
}
