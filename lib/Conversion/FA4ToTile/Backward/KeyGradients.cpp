// The kernel of dK and dV. Keys are its rows, so the scores are transposed, and
// P and dS are left factors as they stand. It may also add each tile's share of
// dQ to a sum in device memory.

#include "Backward/GradientKernel.h"

#include "Backward/KeyWork.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

namespace {
class KeyGradients : GradientKernel {
public:
  KeyGradients(const Backward &backward, const Schedule &given)
      : GradientKernel(backward, given.findRole("dk") ? "dkv" : "dv",
                       RowsAre::Keys, given),
        work(backward, sequences, mask, findLongest(),
             {rows * together, columns, /*rowsPerQuery=*/1, /*resident=*/1,
              schedule.persistent && schedule.persistent.getValue(),
              /*isBalanced=*/maySplit(), /*splits=*/nullptr, /*passes=*/group},
             together),
        dqSums(given.findRole("dq") ? backward.dqSums : std::nullopt) {
    for (int64_t which : {0, 1})
      if (given.findRole(which == 0 ? "dk" : "dv"))
        wanted.push_back(which);
    // As the rows of the transposed dQ, channels fill a whole tile.
    if (dqSums && dqSums->isByChannel)
      widths[0] = rows;
    // dQ sums over rows, and the weight of a key that is not there may
    // overflow. Keys past a length have their gradients stored.
    hidesRows = dqSums || keys.lengths;
    descends = dqSums && dqSums->isOrdered;
  }

  void build(Backward &results) {
    addViews();
    begin(work.findItem(launch, keys.views[0], keys.offsets, descends));
    place = work.findPlace(b, tile);
    ValueRange sums =
        buildLoop(llvm::map_to_vector(
                      wanted, [&](int64_t i) { return zeros(widths[i]); }),
                  [&](ValueRange sums, const ScoreTiles &scores) {
                    return visit(sums, scores);
                  });
    for (auto [which, sum] : llvm::zip(wanted, sums))
      storeWholeOrPart(which, scaleSum(which, sum));

    host::LaunchOp launched = finish(work.countItems());
    if (counters) {
      launched.setCleared(true);
      launched.setClears(1);
    }
    ValueRange outputs = launched.getResults().drop_front(counters ? 1 : 0);
    size_t count = wanted.size();
    if (dqSums)
      results.sums = outputs[2 * count];
    for (auto [which, gradient] :
         llvm::zip(wanted, work.sumParts(outputs.take_front(count),
                                         outputs.slice(count, count))))
      results.gradients[1 + which] = gradient;
  }

private:
  /// The CTAs of a cluster go in step, so they cannot be different splits.
  bool maySplit() const { return together == schedule.cluster.value_or(1); }

  void addViews() {
    work.addInputs(launch);
    if (descends)
      counters = launch.addOutput(
          RankedTensorType::get(ShapedType::kDynamic, b.getI32Type()), "",
          Size{work.countItems(), ""});
    Value primals[] = {op.getKey(), op.getValue()};
    for (int64_t which : wanted)
      gradients[which] = addGradient(primals[which], 1 + which);
    for (int64_t which : wanted)
      parts[which] = work.addParts(launch, primals[which]);
    if (dqSums)
      dqView = launch.addUpdated(backward.sums);
  }

  SmallVector<Value> visit(ValueRange sums, const ScoreTiles &scores) {
    Value factors[] = {
        narrow("ds", differentiate(scores, backward.function.byScore)),
        narrow("p", getKeptWeights(scores))};
    SmallVector<Value> next;
    for (auto [which, sum] : llvm::zip(wanted, sums))
      next.push_back(accumulate(which == 0 ? "dk" : "dv", factors[which],
                                revisit(which), sum));
    if (dqSums)
      addToDq(factors[0], *dqSums);
    return next;
  }

  void addToDq(Value byDot, DqSums layout) {
    // Keys in no sequence add zeros, and TMA faults on a store below index 0.
    Value zero = b.i32(0);
    Value indices[] = {
        queries.offsets ? zero : b.max(tile.batch, 0), head,
        numberRowTile(b, queries.span, tile.batch, firstColumn, columns), zero,
        zero};
    Value factors[] = {byDot, held[0]};
    if (layout.isByChannel)
      std::swap(factors[0], factors[1]);
    Value part = DotOp::create(
        b,
        RankedTensorType::get({rows, getTileType(factors[1]).getDimSize(1)},
                              b.getF32Type()),
        "dq", factors[0], factors[1], /*transposed=*/false, /*acc=*/Value(),
        ValueRange(), /*lhs_transposed=*/true);
    // This step only brings the tile to registers. The sums are scaled once.
    auto store = StoreOp::create(
        b, "add_dq", UnzipOp::create(b, "dq_scaled", part), dqView, indices,
        /*axis=*/3, /*valid=*/nullptr, /*aligned=*/false,
        /*accumulates=*/true);
    if (!counters)
      return;
    store.getCountersMutable().assign(counters);
    store.getOwnMutable().assign(place.own);
    store.getPreviousMutable().assign(place.previous);
  }

  void storeWholeOrPart(int64_t which, Value gradient) {
    Value isPart = b.less(1, tile.splits);
    Value indices[] = {work.locatePart(b, tile), tile.head, b.i32(0)};
    StoreOp::create(b, ("store_d" + keys.names[which] + "_part").str(),
                    gradient, parts[which], indices, /*axis=*/0,
                    b.select(isPart, b.sub(tile.span.count, tile.first), 0),
                    /*aligned=*/true);
    store(which, gradient, gradients[which], /*skips=*/isPart);
  }

  KeyWork work;
  /// None unless this kernel sums dQ.
  std::optional<DqSums> dqSums;
  /// 0 for dK, and 1 for dV.
  SmallVector<int64_t> wanted;
  Value gradients[2], parts[2], dqView;
  /// Null unless the additions to dQ are ordered.
  Value counters;
  KeyWork::Place place;
};
} // namespace

void fa4::launchKeyGradients(Backward &backward, const Schedule &schedule) {
  KeyGradients(backward, schedule).build(backward);
}
