// Recomputes each row's maximum and sum where its f32 LSE is too coarse to give
// the weights, as under a mask of -1e9. This is the forward loop without V.

#include "Backward/Backward.h"

#include "Backward/OwnTile.h"
#include "Forward/Epilogues.h"
#include "fa4/Dialect/FA4/Transforms/CoarseLse.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

namespace {
class StatisticsBuilder {
public:
  StatisticsBuilder(Backward &backward, AttentionOp forward,
                    const Tiling &tiling)
      : backward(backward), forward(forward), mask(forward.getMaskMod()),
        tiling(tiling), launch(backward.op, "statistics", backward.kernels),
        b(launch.b),
        inputs{forward.getHeads(), forward.getKvHeads(),
               forward.getSoftmaxScale(), forward.getScoreMod(), &mask} {}

  void build(const Schedule &schedule) {
    addViews();
    SkipUnlessOp::create(b, isAnyCoarse(b, coarse));
    if (inputs.keyIndices) {
      findQuery();
    } else {
      findItem();
      skipKeysUnlessFlagged();
    }
    queryRows = QueryRows::inWindows(b, tiling, item);
    OperandLoader loader(b, inputs, tiling, item, *queryRows);
    Scores source(b, inputs, tiling, item, *queryRows, loader);
    OnlineSoftmax softmax(b, tiling.rows, source.getFactor(), {b.getF32Type()});
    OnlineSoftmax::State state = visitKeys(source, softmax);
    Value sinks = sinksView
                      ? loadSinks(b, sinksView, item, *queryRows, tiling.rows)
                      : nullptr;
    OnlineSoftmax::Result result = softmax.finish(state);
    if (sinks)
      result = addSinks(b, result, sinks);
    storeCenters(state.max);
    storeShares(result, softmax.getLse(result), sinks);

    host::LaunchOp launched = launch.finish(countItems(), schedule);
    backward.centers = launched.getResult(0);
    backward.lses = launched.getResult(1);
    if (sinkTerms)
      backward.sinkTerms = launched.getResult(2);
  }

private:
  void addViews() {
    inputs.query.data = launch.addInput(backward.op.getQuery());
    inputs.key.data = launch.addInput(backward.op.getKey());
    inputs.index = addIndexInputs(launch, backward.sizes.sequences.index);
    inputs.keyIndices = launch.addInput(forward.getKeyIndices());
    sinksView = launch.addInput(forward.getSinks());
    addCaptures(launch, forward.getScoreMod(), inputs.captures);
    addCaptures(launch, mask.function, inputs.captures);
    givenLses = launch.addInput(backward.op.getLse());
    coarse = launch.addInput(backward.coarse);
    deltas = launch.addInput(backward.sinkTerms ? backward.deltas : nullptr);

    auto lse = cast<OpResult>(backward.lses);
    Value like = cast<host::LaunchOp>(lse.getOwner())
                     .getOutputs()[lse.getResultNumber()];
    centers = launch.addOutput(like.getType(), "", getSizes(launch.host, like));
    lses = launch.addUpdated(backward.lses);
    if (backward.sinkTerms)
      sinkTerms = launch.addUpdated(backward.sinkTerms);
  }

  Value countItems() {
    const SequenceOperands &sequences = backward.sizes.sequences;
    if (inputs.keyIndices)
      return orderByQuery({sequences, inputs, tiling})->countItems(launch.host);
    return countOwnTiles(launch.host, sequences, kPaddedRows, inputs.heads);
  }

  /// Its rows are in the tiles of several heads, so all count as flagged.
  void findQuery() {
    item =
        orderByQuery({backward.sizes.sequences, inputs, tiling})->findItem(b);
    padded = locatePadded(b, item.queries, item.batch, item.head,
                          b.div(item.firstRow, tiling.rowsPerQuery));
    rows = b.select(b.less(item.batch, 0), 0, tiling.rowsPerQuery);
    isFlagged = b.i1(true);
  }

  void findItem() {
    OwnTile own = findOwnTile(b, inputs.query.data, inputs.index.queryOffsets,
                              kPaddedRows, inputs.heads);
    item.batch = own.batch;
    item.head = own.head;
    item.kvHead = b.div(own.head, inputs.heads / inputs.kvHeads);
    item.firstOfAll = item.firstRow = own.first;
    item.queries = own.span;
    item.keys = findKeys(b, inputs.index, inputs.key.data, own.batch);
    Value hasWork =
        b.bitAnd(b.less(-1, own.batch), b.less(own.first, own.span.count));
    item.keys.count = b.select(hasWork, item.keys.count, 0);
  }

  /// A tile with no coarse LSE visits no keys.
  void skipKeysUnlessFlagged() {
    padded =
        locatePadded(b, item.queries, item.batch, item.head, item.firstRow);
    // Rows in no sequence have no keys, and their centers are never read.
    Value remaining = b.sub(item.queries.count, item.firstRow);
    rows = b.select(b.less(item.batch, 0), 0, remaining);
    Value tile = b.add(b.div(padded[2], kPaddedRows), 1), none = b.f32(0);
    Value flag = LoadScalarOp::create(
        b, coarse, ValueRange{padded[0], padded[1], tile}, none);
    isFlagged = arith::CmpFOp::create(b, arith::CmpFPredicate::ONE, flag, none);
    item.keys.count = b.select(isFlagged, item.keys.count, 0);
  }

  OnlineSoftmax::State visitKeys(Scores &source, OnlineSoftmax &softmax) {
    OnlineSoftmax::State state = softmax.begin();
    Value tiles = TripCountOp::create(b, source.countTiles());
    Value zero = b.i32(0), one = b.i32(1);
    auto loop = scf::ForOp::create(b, zero, tiles, one, state.getValues());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    Value iteration = loop.getInductionVar();
    Value scores = source.compute(iteration, source.findFirstKey(iteration));
    state = OnlineSoftmax::State::of(loop.getRegionIterArgs());
    state = softmax.update(state, scores).next;
    scf::YieldOp::create(b, state.getValues());
    return OnlineSoftmax::State::of(loop.getResults());
  }

  void store(StringRef anchor, Value values, Value view, Value valid) {
    if (!inputs.keyIndices) {
      StoreOp::create(b, anchor, values, view, padded, /*axis=*/2, valid);
      return;
    }
    Value heads =
        IotaOp::create(b, getTileType(values).clone(b.getI32Type()), item.head);
    Value isUsed = b.less(heads, queryRows->inEachRow(b.add(item.head, valid)));
    heads = b.select(isUsed, heads, queryRows->inEachRow(b.i32(-1)));
    ScatterOp::create(b, anchor, values, view,
                      ValueRange{queryRows->inEachRow(padded[0]), heads,
                                 queryRows->inEachRow(padded[2])});
  }

  void storeCenters(Value maxima) {
    // The softmax has seen the scores negated if their scale is.
    bool isNegated = !inputs.modifiesScores() && forward.getSoftmaxScale() < 0;
    auto center = [&](ArrayRef<Value> x, Value) {
      Value own = isNegated ? x[0] : arith::NegFOp::create(b, x[0]);
      return b.select(isFlagged, own, b.f32(0));
    };
    store("store_center", buildMap(b, tiling.rows, maxima, center), centers,
          rows);
  }

  /// In powers of two, the share of a row's softmax that a term of its total
  /// has. That is minus infinity in a row that sees nothing.
  Value findLogShare(Value term, Value total, Value lse, Value head,
                     Value query) {
    Value given = LoadScalarOp::create(
        b, givenLses, locatePerQuery(b, item, head, query), b.f32(0));
    Value own = math::Log2Op::create(b, term);
    own = arith::SubFOp::create(b, own, math::Log2Op::create(b, total));
    own = math::FmaOp::create(b, findExcess(b, backward.op, given, lse),
                              b.f32(-llvm::numbers::log2e), own);
    Value nothing = b.f32(-INFINITY);
    Value isEmpty =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, lse, nothing);
    return b.select(isEmpty, nothing, own);
  }

  /// `sinks` may be null.
  void storeShares(const OnlineSoftmax::Result &result, Value lse,
                   Value sinks) {
    Value heads = queryRows->getHeads(),
          queries = queryRows->countQueries(b.i32(0));
    auto findShares = [&](Value terms) {
      return buildMap(b, tiling.rows,
                      {terms, result.total, lse, heads, queries},
                      [&](ArrayRef<Value> x, Value) {
                        return findLogShare(x[0], x[1], x[2], x[3], x[4]);
                      });
    };
    Value valid = b.select(isFlagged, rows, 0);
    store("store_lse", findShares(result.decay), lses, valid);
    if (!sinkTerms)
      return;
    Value shares = findShares(weighAgainst(b, sinks, result.max));
    auto weighDelta = [&](ArrayRef<Value> x, Value) -> Value {
      Value delta = LoadScalarOp::create(
          b, deltas, locatePadded(b, item.queries, item.batch, x[1], x[2]),
          b.f32(0));
      return arith::MulFOp::create(b, math::Exp2Op::create(b, x[0]), delta);
    };
    store("store_sink",
          buildMap(b, tiling.rows, {shares, heads, queries}, weighDelta),
          sinkTerms, valid);
  }

  Backward &backward;
  AttentionOp forward;
  Mask mask;
  Tiling tiling;
  Launch launch;
  ScalarBuilder &b;

  AttentionInputs inputs;
  /// Null if the op has no sinks.
  Value sinksView;
  /// `deltas` and `sinkTerms` are null unless the sinks' gradient is wanted.
  Value givenLses, coarse, deltas, centers, lses, sinkTerms;

  WorkItem item;
  std::unique_ptr<QueryRows> queryRows;
  /// The item's first row in a padded tensor, and how many rows follow from
  /// there in its sequence.
  SmallVector<Value> padded;
  Value rows, isFlagged;
};
} // namespace

void fa4::launchStatistics(Backward &backward, Schedule schedule) {
  OwningOpRef<AttentionOp> forward = copyForward(backward);
  Tiling tiling{std::exchange(schedule.rows, std::nullopt).value_or(0),
                std::exchange(schedule.keys, std::nullopt).value_or(0)};
  if (forward->getKeyIndices()) {
    tiling.rowsPerQuery = countChosenHeads(*forward, tiling.rows);
    tiling.spareRows = tiling.rows - tiling.rowsPerQuery;
  }
  StatisticsBuilder(backward, *forward, tiling).build(schedule);
}
