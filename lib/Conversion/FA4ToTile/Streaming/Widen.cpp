// The kernel of `fa4_work.widen`.

#include "Streaming/Runs.h"
#include "Streaming/Streaming.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {
class WidenKernel {
public:
  WidenKernel(work::WidenOp op, SymbolTable &kernels)
      : op(op), launch(op, "widen", kernels), b(launch.b),
        codes(launch.addInput(op.getCodes())),
        scales(launch.addInput(op.getScales())),
        lengths(launch.addInput(op.getKvLengths())),
        table(launch.addInput(op.getPageTable())),
        offsets(launch.addInput(op.getCuSeqlensQ())) {}

  ValueRange build() {
    launch.guard(op.getWhen());
    SmallVector<Size> outer = addOutputs();
    int64_t count =
        op.getResult().getType().getShape().back() / kQuantizedDimMultiple;
    Runs runs(launch, {outer, count, /*perHead=*/false},
              Runs::getOuterExtents(b, result), Runs::kThreads);
    SmallVector<Value> from = runs.indices, to = runs.indices;
    if (lengths) {
      from[0] = findSource(runs);
      to[0] = runs.keepIf(b.less(runs.splat(b.i32(-1)), from[0]), to[0]);
    }
    auto gather = [&](StringRef anchor, Value view) {
      return runs.gather(anchor, view,
                         runs.getRunType(view, count).getDimSize(1), from,
                         /*aligned=*/view == codes);
    };
    Value codeTile = gather("codes", codes);
    Value scaleTile = scales ? gather("scales", scales) : nullptr;
    if (op.getInterleaved())
      scaleTile.getDefiningOp<tile::GatherOp>().setInterleaved(true);
    Value values =
        tile::DequantizeOp::create(b, runs.getRunType(result, count), "widen",
                                   codeTile, scaleTile, /*factor=*/nullptr);
    runs.scatter("result", values, result, to);
    return runs.finish(/*registers=*/40).getResults();
  }

private:
  /// Gives the sizes of the result's outer axes.
  SmallVector<Size> addOutputs() {
    HostBuilder &host = launch.host;
    SmallVector<Size> outer = host.getOuterSizes(op.getCodes(), "the codes");
    Value first = table ? op.getPageTable() : op.getCodes();
    outer[0].value =
        host.select(op.getWhen(), host.size(first, 0, "").value, host.index(0));
    SmallVector<Size> entries;
    if (table) {
      entries = {outer[0], host.size(first, 1, "")};
      outer[0].value = host.mul(entries[0].value, entries[1].value);
    }
    result = launch.addOutput(op.getResult().getType(), "the copy", outer);
    if (table)
      newTable =
          launch.addOutput(op.getNewTable().getType(), "its pages", entries);
    return outer;
  }

  /// Each row's place along the first axis of the codes, or -1 if no query will
  /// see its token. It also writes the new table.
  Value findSource(Runs &runs) {
    Value first = runs.indices[0], sequence = first, token = runs.indices[1];
    auto splat = [&](ScalarBuilder::Int x) { return runs.splat(b.i32(x)); };
    if (table) {
      Value width = splat(b.max(Value(tile::ExtentOp::create(b, table, 1)), 1));
      Value entry = b.rem(first, width);
      sequence = b.div(first, width);
      token = b.add(b.mul(entry, splat(tile::getViewType(codes).getShape()[1])),
                    token);
      Value page = runs.gatherEach("page", table, {sequence, entry});
      Value exists =
          b.below(page, splat(Value(tile::ExtentOp::create(b, codes, 0))));
      Value isFirstRun = b.equal(
          b.bitOr(b.bitOr(runs.indices[1], runs.indices[2]), runs.indices[3]),
          splat(0));
      runs.scatter("new_page", runs.keepIf(exists, first), newTable,
                   {runs.keepIf(isFirstRun, sequence), entry},
                   /*aligned=*/false);
      first = runs.keepIf(exists, page);
    }
    Value isSeen = b.less(token, runs.gatherEach("length", lengths, sequence));
    if (offsets) {
      Value start = runs.gatherEach("start", offsets, sequence);
      Value end = runs.gatherEach("end", offsets, b.add(sequence, splat(1)));
      // Offsets that are out of order or of range only make a sequence shorter.
      Value queries = b.sub(b.max(end, splat(0)), b.max(start, splat(0)));
      isSeen = b.bitAnd(
          isSeen,
          b.atMost(splat(static_cast<int64_t>(*op.getMinQueries())), queries));
    }
    return runs.keepIf(isSeen, first);
  }

  work::WidenOp op;
  Launch launch;
  ScalarBuilder &b;
  /// The kernel's views. Any but `codes` and `result` may be null.
  Value codes, scales, lengths, table, offsets, result, newTable;
};
} // namespace

LogicalResult fa4::tileWiden(work::WidenOp op, SymbolTable &kernels) {
  op->replaceAllUsesWith(WidenKernel(op, kernels).build());
  op.erase();
  return success();
}
