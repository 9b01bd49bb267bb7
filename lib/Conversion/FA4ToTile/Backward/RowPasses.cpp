// The passes before and after the gradients' kernel. A work item has a tile of
// queries of one head. Each thread takes runs of channels, and neighbouring
// threads take neighbouring memory.

#include "Backward/Backward.h"

#include "Backward/OwnTile.h"
#include "Backward/Slab.h"
#include "fa4/Dialect/FA4/Transforms/CoarseLse.h"
#include "fa4/Target/Chip.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

constexpr int64_t kThreads = 256, kRun = 8;
/// The queries of a work item, where no sums of dQ settle that.
constexpr int64_t kUsualQueries = 32;

namespace {
class RowKernel {
protected:
  RowKernel(const Backward &backward, StringRef job)
      : backward(backward), op(backward.op), launch(op, job, backward.kernels),
        b(launch.b), sequences(backward.sizes.sequences),
        queries(backward.dqSums ? backward.dqSums->queries : kUsualQueries),
        offsets(launch.addInput(sequences.index.queryOffsets)) {}

  void findRows(Value tokens) {
    own = findOwnTile(b, tokens, offsets, queries, sequences.heads);
    valid = b.sub(own.span.count, own.first);
  }

  /// Covers at least so many runs.
  std::vector<Slab> cut(int64_t runs) {
    std::vector<Slab> slabs;
    for (int64_t first = 0; first < runs; first += kMaxTileExtent) {
      auto rows = static_cast<int64_t>(
          llvm::alignTo(std::min(kMaxTileExtent, runs - first), kThreads));
      Value numbers = IotaOp::create(
          b, RankedTensorType::get(rows, b.getI32Type()), b.i32(first));
      slabs.push_back({b, rows, numbers, std::to_string(first)});
    }
    return slabs;
  }

  /// `first` plus a query of the tile, or -1 if there is no such query.
  Value indexQuery(Value first, Value query) {
    return b.select(b.less(query, b.min(valid, queries)), b.add(first, query),
                    -1);
  }

  using Digit = function_ref<Value(Value number)>;

  /// For a tensor like the queries.
  SmallVector<Value> locateTokens(const Slab &slab, Digit query, Digit run) {
    TokenRows where =
        fa4::locateTokens(b, own.span, own.batch, own.first, own.head);
    SmallVector<Value> at = {slab.map([&](Value number) {
                               return indexQuery(where.indices[where.axis],
                                                 query(number));
                             }),
                             slab.splat(own.head), slab.map(run)};
    if (!offsets)
      at.insert(at.begin(), slab.splat(own.batch));
    return at;
  }

  /// The item's tile in the sums of dQ.
  SmallVector<Value> locateSums() {
    return {offsets ? b.i32(0) : own.batch, own.head, own.number};
  }

  host::LaunchOp finish(int64_t registers) {
    Schedule schedule;
    schedule.roles = launch.makeSoleRole("rows", kThreads, registers);
    return launch.finish(
        countOwnTiles(launch.host, sequences, queries, sequences.heads),
        schedule);
  }

  const Backward &backward;
  AttentionBackwardOp op;
  Launch launch;
  ScalarBuilder &b;
  const SequenceOperands &sequences;
  int64_t queries;
  Value offsets, valid;
  OwnTile own;
};

class PrePass : RowKernel {
public:
  explicit PrePass(const Backward &backward)
      : RowKernel(backward, "prepare"),
        runs(std::min<int64_t>(
            kWarpThreads,
            static_cast<int64_t>(llvm::PowerOf2Ceil(countAllRuns())))) {}

  void build(Backward &results) {
    addViews();
    findRows(dout);
    // Rows in no sequence may hold anything, and nothing reads their results.
    valid = b.select(b.less(own.batch, 0), 0, valid);
    padded = locatePadded(b, own.span, own.batch, own.head, own.first);
    for (const Slab &slab : cut(queries * runs))
      prepare(slab);
    if (backward.dqSums)
      clearSums();

    host::LaunchOp launched = finish(/*registers=*/80);
    launched.setCleared(true);
    launched.setClears(sinks ? 2 : 1);
    auto next = launched.result_begin();
    results.coarse = *next++;
    if (sinks)
      results.sinkTerms = *next++;
    results.lses = *next++;
    results.deltas = *next++;
    if (backward.dqSums)
      results.sums = *next;
  }

private:
  /// Adds an f32 output of `[batch or 1, heads, size]`, and then of `inner`.
  Value addOutput(Value size, ArrayRef<int64_t> inner = {}) {
    HostBuilder &host = launch.host;
    SmallVector<int64_t> shape(3, ShapedType::kDynamic);
    llvm::append_range(shape, inner);
    return launch.addOutput(
        RankedTensorType::get(shape, b.getF32Type()), "",
        {{offsets ? host.index(1) : sequences.batch.value, ""},
         {host.index(sequences.heads), ""},
         {size, ""}});
  }

  void addViews() {
    HostBuilder &host = launch.host;
    dout = launch.addInput(op.getDout());
    output = launch.addInput(op.getOutput());
    givenLses = launch.addInput(op.getLse());
    dlses = launch.addInput(op.getDlse());
    if (Value dsinks = op.getDsinks(); dsinks && !dsinks.use_empty())
      sinks = launch.addInput(op.getSinks());

    Value tiles = sequences.countRowTiles(host, kPaddedRows);
    Value rows = host.mul(tiles, kPaddedRows);
    coarse = addOutput(host.add(tiles, host.index(1)));
    if (sinks)
      sinkTerms = addOutput(rows);
    lses = addOutput(rows);
    deltas = addOutput(rows);
    if (!backward.dqSums)
      return;
    int64_t inner[] = {queries, op.getQuery().getType().getShape().back()};
    if (backward.dqSums->isByChannel)
      std::swap(inner[0], inner[1]);
    tiles = sequences.countRowTiles(host, queries);
    sums = addOutput(backward.when
                         ? host.select(backward.when, tiles, host.index(0))
                         : tiles,
                     inner);
  }

  int64_t countAllRuns() {
    return op.getDout().getType().getShape().back() / kRun;
  }

  /// A query's threads are in one warp, so they take a wide head in several
  /// turns.
  Value findDeltas(const Slab &slab) {
    Value sums = multiplyRuns(slab, 0);
    for (int64_t first = runs; first < countAllRuns(); first += runs)
      sums = arith::AddFOp::create(b, sums, multiplyRuns(slab, first));
    return ReduceRowsOp::create(b, ReduceKind::Add, sums, b.i32(runs));
  }

  Value multiplyRuns(const Slab &slab, int64_t first) {
    SmallVector<Value> at = locateTokens(
        slab, [&](Value number) { return b.div(number, runs); },
        [&](Value number) { return b.add(b.rem(number, runs), first); });
    std::string suffix =
        slab.suffix + (first ? "_" + std::to_string(first) : "");
    auto load = [&](StringRef name, Value view) -> Value {
      Type element = getViewType(view).getElementType();
      Value values = GatherOp::create(b, slab.getType(kRun, element),
                                      name.str() + suffix, view, at,
                                      /*aligned=*/true);
      if (element.isF32())
        return values;
      return ConvertOp::create(b, slab.getType(kRun, b.getF32Type()), nullptr,
                               values);
    };
    Value lhs = load("dout", dout);
    return ReduceOp::create(b, RankedTensorType::get(slab.rows, b.getF32Type()),
                            nullptr, ReduceKind::Add,
                            arith::MulFOp::create(b, lhs, load("out", output)));
  }

  /// The first thread of each query has that query's index from `first`.
  Value indexLeaders(const Slab &slab, Value first) {
    return slab.map([&](Value number) {
      return b.select(b.equal(b.rem(number, runs), 0),
                      indexQuery(first, b.div(number, runs)), -1);
    });
  }

  Value loadPerQuery(const Slab &slab, StringRef name, Value view) {
    SmallVector<Value> at = {
        slab.splat(own.head),
        indexLeaders(slab,
                     offsets ? b.add(own.span.start, own.first) : own.first)};
    if (!offsets)
      at.insert(at.begin(), slab.splat(own.batch));
    return GatherOp::create(b, RankedTensorType::get(slab.rows, b.getF32Type()),
                            name.str() + slab.suffix, view, at,
                            /*aligned=*/false);
  }

  void prepare(const Slab &slab) {
    Value lse = loadPerQuery(slab, "lse", givenLses), delta = findDeltas(slab);
    if (dlses)
      delta =
          arith::SubFOp::create(b, delta, loadPerQuery(slab, "dlse", dlses));

    Value at[] = {slab.splat(padded[0]), slab.splat(padded[1]),
                  indexLeaders(slab, padded[2])};
    auto store = [&](StringRef name, Value view, double ofEmptyRow,
                     function_ref<Value(Value lse, Value delta)> ofLiveRow) {
      auto body = [&](ArrayRef<Value> x, Value) {
        Value isEmpty = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ,
                                              x[0], b.f32(-INFINITY));
        Value value = arith::NegFOp::create(b, ofLiveRow(x[0], x[1]));
        return b.select(isEmpty, b.f32(ofEmptyRow), value);
      };
      ScatterOp::create(b, name.str() + slab.suffix,
                        buildMap(b, slab.rows, {lse, delta}, body), view, at);
    };
    store("store_lse", lses, -INFINITY, [&](Value given, Value) {
      return b.createOrFold<arith::MulFOp>(given, b.f32(llvm::numbers::log2e));
    });
    store("store_delta", deltas, 0, [](Value, Value given) { return given; });
    if (sinks)
      store("store_sink", sinkTerms, 0,
            [&](Value given, Value factor) -> Value {
              Value sink = LoadScalarOp::create(b, sinks, own.head);
              Value gap = arith::SubFOp::create(b, sink, given);
              return arith::MulFOp::create(b, math::ExpOp::create(b, gap),
                                           factor);
            });
    flagCoarse(slab, lse);
  }

  void flagCoarse(const Slab &slab, Value lse) {
    Value flags = buildMap(b, slab.rows, lse, [&](ArrayRef<Value> x, Value) {
      return b.select(isCoarse(b, op, x[0]), b.f32(1), b.f32(0));
    });
    Value zero = b.i32(0);
    StoreMaxOp::create(b, "flag_any" + slab.suffix, flags, coarse,
                       ValueRange{zero, zero, zero});
    auto flagTile = [&](StringRef name, Value row) {
      Value tile = b.add(b.div(b.add(padded[2], row), kPaddedRows), 1);
      StoreMaxOp::create(b, name.str() + slab.suffix, flags, coarse,
                         ValueRange{padded[0], padded[1], tile});
    };
    flagTile("flag_first", zero);
    if (kPaddedRows % queries != 0)
      flagTile("flag_last", b.sub(b.min(valid, queries), 1));
  }

  void clearSums() {
    constexpr int64_t kFloats = 4;
    ArrayRef<int64_t> shape = getViewType(sums).getShape().take_back(2);
    int64_t perRow = shape[1] / kFloats;
    for (const Slab &slab : cut(shape[0] * perRow)) {
      auto at = llvm::map_to_vector(locateSums(),
                                    [&](Value x) { return slab.splat(x); });
      at.push_back(
          slab.map([&](Value number) { return b.div(number, perRow); }));
      at.push_back(
          slab.map([&](Value number) { return b.rem(number, perRow); }));
      Value zeros = BroadcastOp::create(
          b, slab.getType(kFloats, b.getF32Type()), b.f32(0));
      ScatterOp::create(b, "clear" + slab.suffix, zeros, sums, at,
                        /*aligned=*/true);
    }
  }

  /// Of a query, rounded up to a power of two.
  int64_t runs;
  Value dout, output, givenLses, dlses, sinks;
  Value coarse, sinkTerms, lses, deltas, sums;
  /// The first query's indices in a padded tensor.
  SmallVector<Value> padded;
};

class PostPass : RowKernel {
public:
  explicit PostPass(const Backward &backward) : RowKernel(backward, "round") {}

  Value build(DqSums layout) {
    launch.guard(backward.when);
    sums = launch.addInput(backward.sums);
    Value scale =
        loadScale(b, backward, launch.addInput(backward.function.scale));
    RankedTensorType type = op.getQuery().getType();
    Value dq = launch.addOutput(type, "dq", backward.sizes.tokens);
    findRows(dq);

    // A warp takes a few runs of adjacent queries. Its loads and stores then
    // fill whole sectors, whichever way the sums lie.
    int64_t warpRuns = layout.isByChannel ? 2 : 4,
            warpQueries = kWarpThreads / warpRuns;
    int64_t across =
        llvm::divideCeilSigned(type.getShape().back(), warpRuns * kRun);
    auto query = [&](Value number) {
      return b.add(b.mul(b.div(number, kWarpThreads * across), warpQueries),
                   b.rem(b.div(number, warpRuns), warpQueries));
    };
    auto run = [&](Value number) {
      return b.add(b.mul(b.rem(b.div(number, kWarpThreads), across), warpRuns),
                   b.rem(number, warpRuns));
    };
    for (const Slab &slab : cut(queries * across * warpRuns)) {
      Value values = load(slab, layout, slab.map(query), slab.map(run));
      values = arith::MulFOp::create(
          b, values, BroadcastOp::create(b, values.getType(), scale));
      values = ConvertOp::create(b, slab.getType(kRun, type.getElementType()),
                                 nullptr, values);
      ScatterOp::create(b, "store" + slab.suffix, values, dq,
                        locateTokens(slab, query, run), /*aligned=*/true);
    }
    return finish(/*registers=*/64).getResult(0);
  }

private:
  Value load(const Slab &slab, DqSums layout, Value query, Value run) {
    SmallVector<Value> tile = locateSums();
    std::string anchor = "load" + slab.suffix;
    if (!layout.isByChannel) {
      auto at =
          llvm::map_to_vector(tile, [&](Value x) { return slab.splat(x); });
      at.append({query, run});
      Value values = GatherOp::create(b, slab.getType(kRun, b.getF32Type()),
                                      anchor, sums, at, /*aligned=*/true);
      return UnzipOp::create(b, "zip" + slab.suffix, values, /*inverse=*/true);
    }
    auto readAcross = [&](ArrayRef<Value> x, Value column) -> Value {
      Value inGroup = b.rem(x[0], kColumnGroup);
      Value unzipped =
          b.add(b.mul(b.rem(inGroup, 2), kColumnGroup / 2), b.div(inGroup, 2));
      Value indices[] = {tile[0], tile[1], tile[2],
                         b.add(b.mul(x[1], kRun), column),
                         b.add(b.sub(x[0], inGroup), unzipped)};
      return LoadScalarOp::create(b, sums, indices, b.f32(0));
    };
    return buildMap(b, {slab.rows, kRun}, {query, run}, readAcross, anchor);
  }

  Value sums;
};
} // namespace

void fa4::launchPrePass(Backward &backward) {
  PrePass(backward).build(backward);
}

Value fa4::launchPostPass(const Backward &backward, DqSums layout) {
  return PostPass(backward).build(layout);
}
