// The kernel of `fa4.append`, which can serve a K and a V cache at once.

#include "Streaming/Rotation.h"
#include "Streaming/Streaming.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;

namespace {
/// One op's share of the kernel. Its views are null where it lacks the operand.
struct Cache {
  Cache(AppendOp op, size_t number) : op(op), suffix(std::to_string(number)) {
    ArrayRef<int64_t> shape = op.getTokens().getType().getShape();
    heads = shape.end()[-2];
    const FormatInfo *format = op.getFormatInfo();
    columns = std::gcd(shape.back(), format ? format->getDimMultiple()
                                            : kQuantizedDimMultiple);
    runsPerRow = shape.back() / columns;
  }

  void addInputs(Launch &launch, ArrayRef<Size> slots);
  void write(Launch &launch, Runs &runs, Value slots, Value isKept);

  AppendOp op;
  /// Makes the names of anchors unique.
  std::string suffix;
  int64_t heads, columns, runsPerRow;
  /// Stands for `tokens` if those come from an `fa4.rotate`.
  std::optional<Rotation> rotation;
  Value tokens, globalScale, offset, codes, scales;
  /// The tokens, which all caches load before any is written.
  Value values;
};
} // namespace

void Cache::addInputs(Launch &launch, ArrayRef<Size> slots) {
  HostBuilder &host = launch.host;
  auto rotate = op.getTokens().getDefiningOp<RotateOp>();
  host.require(rotate ? rotate.getSource() : op.getTokens(), "the tokens",
               slots);
  if (op.getScales())
    host.require(op.getScales(), "the scales",
                 host.getOuterSizes(op.getCache(), "the cache"));
  Size pages = host.size(op.getCache(), 0, "the pages of the cache");
  auto requirePages = [&](Value tensor, StringRef name, int64_t rank) {
    if (tensor && tile::getTileType(tensor).getRank() == rank)
      host.require(tensor, name, pages);
  };
  requirePages(op.getGlobalScale(), "the global scale", 2);
  requirePages(op.getOffset(), "the offset", 3);
  if (rotate)
    rotation.emplace(launch, rotate);
  else
    tokens = launch.addInput(op.getTokens());
  globalScale = launch.addInput(op.getGlobalScale());
  offset = launch.addInput(op.getOffset());
}

void Cache::write(Launch &launch, Runs &runs, Value slots, Value isKept) {
  ScalarBuilder &b = launch.b;
  Value rows = tile::ExtentOp::create(b, codes, 1);
  Value pageSize = runs.splat(b.max(rows, 1));
  Value at[] = {runs.keepIf(isKept, arith::DivUIOp::create(b, slots, pageSize)),
                arith::RemUIOp::create(b, slots, pageSize),
                runs.indices.end()[-2], runs.indices.back()};
  if (!globalScale) {
    runs.scatter("cache" + suffix, values, codes, at);
    return;
  }

  values = runs.widen(values);
  if (offset)
    values = arith::SubFOp::create(b, values,
                                   runs.gatherValues("offset" + suffix, offset,
                                                     columns,
                                                     {at[0], at[2], at[3]}));
  int64_t rank = tile::getViewType(globalScale).getRank();
  Value global =
      rank == 0
          ? tile::LoadScalarOp::create(b, globalScale, ValueRange())
          : runs.gatherEach("global" + suffix, globalScale, {at[0], at[2]});
  auto rounded = tile::QuantizeOp::create(
      b, runs.getRunType(codes, runsPerRow),
      scales ? runs.getRunType(scales, runsPerRow) : nullptr,
      "quantize" + suffix, values, global, op.getSearch());
  runs.scatter("cache" + suffix, rounded.getCodes(), codes, at);
  if (scales)
    runs.scatter("scales" + suffix, rounded.getScales(), scales, at,
                 /*aligned=*/false)
        .setInterleaved(op.isInterleaved());
}

LogicalResult fa4::tileAppend(ArrayRef<AppendOp> ops, SymbolTable &kernels) {
  SmallVector<Cache, 2> caches;
  // Rows beyond a cache's own heads or runs are out of its range.
  int64_t heads = 0, runsPerRow = 0, columns = 0;
  for (AppendOp op : ops) {
    caches.emplace_back(op, caches.size());
    heads = std::max(heads, caches.back().heads);
    columns = std::max(columns, caches.back().columns);
    runsPerRow = std::max(runsPerRow, caches.back().runsPerRow);
  }

  AppendOp last = ops.back();
  Launch launch(last, "append", kernels);
  ScalarBuilder &b = launch.b;
  Value slotView = launch.addInput(last.getSlots());
  SmallVector<Size> outer;
  SmallVector<Value> extents;
  for (int64_t axis : llvm::seq(last.getSlots().getType().getRank())) {
    outer.push_back(launch.host.size(last.getSlots(), axis,
                                     "axis " + Twine(axis) + " of the slots"));
    extents.push_back(tile::ExtentOp::create(b, slotView, axis));
  }
  for (Cache &cache : caches)
    cache.addInputs(launch, outer);
  for (Cache &cache : caches) {
    cache.codes = launch.addUpdated(cache.op.getCache());
    if (cache.op.getScales())
      cache.scales = launch.addUpdated(cache.op.getScales());
  }
  outer.push_back({launch.host.index(heads), "the heads"});
  extents.push_back(b.i32(heads));

  Runs runs(launch, {outer, runsPerRow, /*perHead=*/false}, extents,
            Runs::kThreads);
  ArrayRef<Value> token = ArrayRef(runs.indices).drop_back(2);
  Value slots = runs.gatherEach("slots", slotView, token);
  for (Cache &cache : caches)
    cache.values = cache.rotation
                       ? cache.rotation->gather(b, runs, cache.columns)
                       : runs.gather("tokens" + cache.suffix, cache.tokens,
                                     cache.columns, runs.indices);
  // A row past the end of any axis, as all are if one is empty, has read slot
  // 0.
  for (auto [index, extent] : llvm::zip(token, extents))
    slots = runs.keepIf(b.below(index, runs.splat(extent)), slots);
  // Of the tokens that share a slot, only the last is written.
  Value position = token.front();
  if (token.size() == 2)
    position = b.add(b.mul(position, runs.splat(extents[1])), token[1]);
  Value recurs =
      tile::RecursOp::create(b, tile::getTileType(slots).clone(b.getI1Type()),
                             slots, slotView, position);
  Value none = runs.splat(b.i32(-1));
  Value isKept = b.less(none, b.select(recurs, none, slots));
  for (Cache &cache : caches)
    cache.write(launch, runs, slots, isKept);

  ResultRange results =
      runs.finish(Runs::countRegisters(columns, 128)).getResults();
  for (AppendOp op : ops) {
    op->replaceAllUsesWith(results.take_front(op->getNumResults()));
    results = results.drop_front(op->getNumResults());
    op.erase();
  }
  return success();
}

/// Whether `op`, or an op within it, uses a result of one of `producers`.
static bool usesAny(Operation *op, ArrayRef<Operation *> producers) {
  return llvm::any_of(producers, [&](Operation *producer) {
    return llvm::any_of(producer->getUsers(),
                        [&](Operation *user) { return op->isAncestor(user); });
  });
}

bool fa4::canShareKernel(AppendOp first, AppendOp second) {
  return first->getNextNode() == second &&
         first.getSlots() == second.getSlots() && !first->use_empty() &&
         !usesAny(second, first.getOperation());
}

/// Moves `first` to just before `second`, and what needs it to after that.
static LogicalResult sinkTo(AppendOp first, AppendOp second) {
  SmallVector<Operation *> delayed = {first};
  for (Operation *op = first->getNextNode(); op != second;
       op = op->getNextNode())
    if (usesAny(op, delayed))
      delayed.push_back(op);
  if (usesAny(second, delayed) || !llvm::all_of(delayed, isMemoryEffectFree))
    return failure();
  for (Operation *op : llvm::reverse(llvm::drop_begin(delayed)))
    op->moveAfter(second);
  first->moveBefore(second);
  return success();
}

void fa4::pairAppends(Block *block) {
  // For each tensor of slots, the latest op that has no partner.
  DenseMap<Value, AppendOp> waiting;
  for (AppendOp op : llvm::to_vector(block->getOps<AppendOp>())) {
    AppendOp &first = waiting[op.getSlots()];
    bool isPaired =
        first && first->isBeforeInBlock(op) && succeeded(sinkTo(first, op));
    first = isPaired ? nullptr : op;
  }
}
