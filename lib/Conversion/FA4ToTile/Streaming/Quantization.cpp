// The kernels of `fa4.quantize` and of an `fa4.dequantize` that stands alone.

#include "Kernel/Functions.h"
#include "Sequences/Offsets.h"
#include "Streaming/Streaming.h"
#include "Streaming/ValidTokens.h"
#include "fa4/Target/Chip.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;

/// The search for the largest magnitude ends in an atomic for each warp, so its
/// threads take several runs each.
constexpr int64_t kSearchRows = 2 * Runs::kThreads;

/// A run is a whole number of blocks, and of 16 bytes of codes.
template <typename Op>
static int64_t getRunColumns(Op op) {
  return getInfo(op.getFormat()).getDimMultiple();
}

template <typename Op>
static int64_t countRuns(Op op, Type values) {
  return cast<ShapedType>(values).getShape().back() / getRunColumns(op);
}

/// Whether each work item has one of several global scales.
static bool isPerHead(Value globalScale, Value values) {
  return tile::getTileType(globalScale).getRank() != 0 &&
         !isScalePerToken(globalScale, values);
}

/// What `all` has for each axis of the global scale.
template <typename T>
static SmallVector<T> selectAxes(const SmallVector<T> &all, Value globalScale,
                                 Value values) {
  return llvm::map_to_vector(getScaledAxes(globalScale, values),
                             [&](unsigned axis) { return all[axis]; });
}

/// Where a work item's global scale is in `view`.
static ArrayRef<Value> locateGroup(const Runs &runs, Value view) {
  return ArrayRef(runs.group).take_back(tile::getViewType(view).getRank());
}

namespace {
/// What both kernels of a quantize op start with.
class SourceReader {
public:
  SourceReader(QuantizeOp op, Launch &launch)
      : op(op), launch(launch),
        outer(launch.host.getOuterSizes(op.getSource(), "the source")),
        groups(selectAxes(outer, op.getGlobalScale(), op.getSource())),
        source(launch.addInput(op.getSource())),
        offset(launch.addInput(op.getOffset())),
        valid(launch, op.getLengths(), op.getCuSeqlens(), outer) {
    if (!offset)
      return;
    Size sizes[] = {outer.front(), outer.back()};
    int64_t rank = tile::getTileType(op.getOffset()).getRank();
    launch.host.require(op.getOffset(), "the offset",
                        ArrayRef(sizes).take_back(rank - 1));
  }

  Runs divide(int64_t rows, int64_t runsPerRow) {
    return Runs(
        launch,
        {outer, runsPerRow, isPerHead(op.getGlobalScale(), op.getSource())},
        Runs::getOuterExtents(launch.b, source), rows);
  }

  /// The source less the offset. Rows out of range or in no sequence are zeros.
  Value read(Runs &runs) {
    ScalarBuilder &b = launch.b;
    SmallVector<Value> at = runs.indices;
    if (valid)
      at.back() = runs.keepIf(valid.contains(runs), at.back());
    Value values = runs.gatherValues("source", source, getRunColumns(op), at);
    if (!offset)
      return values;
    // Such rows miss the offset too, by a run that does not exist.
    for (int64_t axis : llvm::seq<int64_t>(at.size() - 2)) {
      Value extent = runs.splat(tile::ExtentOp::create(b, source, axis));
      at.back() = runs.keepIf(b.below(at[axis], extent), at.back());
    }
    return arith::SubFOp::create(
        b, values,
        runs.gatherValues("offset", offset, getRunColumns(op),
                          {at[0], at.end()[-2], at.back()}));
  }

  QuantizeOp op;
  Launch &launch;
  SmallVector<Size> outer, groups;
  Value source, offset;
  ValidTokens valid;
};
} // namespace

/// The largest finite magnitude of each row.
static Value findLargestInRows(ScalarBuilder &b, Runs &runs, Value values) {
  // Infinity becomes NaN, which a maximum ignores.
  Value magnitudes = math::FmaOp::create(
      b, values, runs.splat(b.f32(0), values), math::AbsFOp::create(b, values));
  Value zeros = runs.splat(b.f32(0));
  Value maxima = tile::ReduceOp::create(b, zeros.getType(), nullptr,
                                        tile::ReduceKind::Max, magnitudes);
  return arith::MaxNumFOp::create(b, maxima, zeros);
}

/// The same of each group.
static Value findLargest(QuantizeOp op, SymbolTable &kernels) {
  Launch launch(op, "amax", kernels);
  SourceReader reader(op, launch);
  Value largest = launch.addOutput(op.getGlobalScale().getType(),
                                   "the global scale", reader.groups);
  Runs runs =
      reader.divide(kSearchRows, countRuns(op, op.getSource().getType()));
  ScalarBuilder &b = launch.b;
  tile::StoreMaxOp::create(b, "largest",
                           findLargestInRows(b, runs, reader.read(runs)),
                           largest, locateGroup(runs, largest));
  host::LaunchOp launched = runs.finish();
  launched.setCleared(true);
  return launched.getResult(0);
}

static Value scaleForRange(ScalarBuilder &b, Value largest, float range) {
  Value scale = arith::DivFOp::create(b, largest, b.f32(range));
  Value isZero =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, scale, b.f32(0));
  return arith::SelectOp::create(b, isZero, b.f32(1), scale);
}

/// The global scale of each row's token, whose `sharing` runs are adjacent.
static Value scaleEachToken(ScalarBuilder &b, Runs &runs, Value values,
                            int64_t sharing, float range) {
  if (range == 0)
    return runs.splat(b.f32(1));
  Value largest = tile::ReduceRowsOp::create(b, tile::ReduceKind::Max,
                                             findLargestInRows(b, runs, values),
                                             b.i32(sharing));
  // A map divides as IEEE does, and a division of tiles is approximate.
  return buildMap(
      b, tile::getTileType(largest).getShape(), largest,
      [&](ArrayRef<Value> x, Value) { return scaleForRange(b, x[0], range); });
}

static LogicalResult verifyLastAxis(Operation *op, Type values) {
  int64_t dim = cast<ShapedType>(values).getShape().back();
  if (dim == 0 || dim % kQuantizedDimMultiple != 0)
    return op->emitOpError("can be compiled only for a last axis that is a "
                           "positive multiple of ")
           << kQuantizedDimMultiple << ", but got " << dim
           << "; that holds for " << kFormatNames;
  return success();
}

LogicalResult fa4::tileQuantize(QuantizeOp op, SymbolTable &kernels) {
  if (failed(verifyLastAxis(op, op.getSource().getType())))
    return failure();
  if (Value offsets = op.getCuSeqlens())
    op.getCuSeqlensMutable().assign(launchOrdering(op, offsets, kernels));
  float range = op.getGivenScale() ? 0 : getInfo(op.getFormat()).range;
  bool isPerToken = isScalePerToken(op.getGlobalScale(), op.getSource());
  int64_t count = countRuns(op, op.getSource().getType());
  if (isPerToken && count > kWarpThreads)
    return op.emitOpError("can be compiled with a scale for each token only up "
                          "to a last axis of ")
           << kWarpThreads * getRunColumns(op);
  Value known =
      range != 0 && !isPerToken ? findLargest(op, kernels) : op.getGivenScale();

  Launch launch(op, "quantize", kernels);
  SourceReader reader(op, launch);
  if (op.getGivenScale())
    launch.host.require(known, "the global scale", reader.groups);
  Value knownView = launch.addInput(known);
  Value codes =
      launch.addOutput(op.getCodes().getType(), "the codes", reader.outer);
  Value scales = op.getScales() ? launch.addOutput(op.getScales().getType(),
                                                   "the scales", reader.outer)
                                : nullptr;
  Value globalView = launch.addOutput(op.getGlobalScale().getType(),
                                      "the global scale", reader.groups);

  // The runs of a token find its scale together, in groups of a power of two.
  int64_t padded =
      isPerToken ? static_cast<int64_t>(llvm::PowerOf2Ceil(count)) : count;
  Runs runs = reader.divide(Runs::kThreads, padded);
  ScalarBuilder &b = launch.b;
  Value values = reader.read(runs), global;
  if (isPerToken) {
    SmallVector<Value> at =
        selectAxes(runs.indices, op.getGlobalScale(), op.getSource());
    global = known ? runs.gatherEach("given", knownView, at)
                   : scaleEachToken(b, runs, values, padded, range);
    at[0] =
        runs.keepIf(b.equal(runs.indices.back(), runs.splat(b.i32(0))), at[0]);
    runs.scatter("global", global, globalView, at, /*aligned=*/false);
  } else {
    global = known ? tile::LoadScalarOp::create(b, knownView,
                                                locateGroup(runs, knownView))
                   : b.f32(1);
    if (range != 0)
      global = scaleForRange(b, global, range);
    tile::StoreScalarOp::create(b, global, globalView,
                                locateGroup(runs, globalView),
                                b.equal(runs.first, 0));
  }
  auto rounded = tile::QuantizeOp::create(
      b, runs.getRunType(codes, count),
      scales ? runs.getRunType(scales, count) : nullptr, "quantize", values,
      global, op.getSearch());
  runs.scatter("codes", rounded.getCodes(), codes, runs.indices);
  if (scales)
    runs.scatter("scales", rounded.getScales(), scales, runs.indices,
                 /*aligned=*/false);
  op->replaceAllUsesWith(runs.finish(Runs::countRegisters(
      getRunColumns(op),
      op.getOffset() || op.getSearch() || isPerToken ? 96 : 64)));
  op.erase();
  return success();
}

LogicalResult fa4::tileDequantize(DequantizeOp op, SymbolTable &kernels) {
  if (failed(verifyLastAxis(op, op.getType())))
    return failure();
  Launch launch(op, "dequantize", kernels);
  SmallVector<Size> outer =
      launch.host.getOuterSizes(op.getCodes(), "the codes");
  if (op.getScales())
    launch.host.require(op.getScales(), "the scales", outer);
  launch.host.require(op.getGlobalScale(), "the global scale",
                      selectAxes(outer, op.getGlobalScale(), op.getCodes()));
  Value codes = launch.addInput(op.getCodes());
  Value scales = launch.addInput(op.getScales());
  Value global = launch.addInput(op.getGlobalScale());
  Value result = launch.addOutput(op.getType(), "the result", outer);

  ScalarBuilder &b = launch.b;
  int64_t rows = Runs::kThreads, count = countRuns(op, op.getType());
  Runs runs(launch,
            {outer, count, isPerHead(op.getGlobalScale(), op.getCodes())},
            Runs::getOuterExtents(b, codes), rows);
  auto gather = [&](StringRef anchor, Value view) {
    return runs.gather(anchor, view, runs.getRunType(view, count).getDimSize(1),
                       runs.indices, /*aligned=*/view == codes);
  };
  RankedTensorType type = runs.getRunType(result, count);
  Value codeTile = gather("codes", codes);
  Value scaleTile = scales ? gather("scales", scales) : nullptr;
  if (op.isInterleaved())
    scaleTile.getDefiningOp<tile::GatherOp>().setInterleaved(true);
  Value values =
      tile::DequantizeOp::create(b, type.clone(b.getF32Type()), "dequantize",
                                 codeTile, scaleTile, /*factor=*/nullptr);
  Value factor =
      isScalePerToken(op.getGlobalScale(), op.getCodes())
          ? runs.gatherEach(
                "global", global,
                selectAxes(runs.indices, op.getGlobalScale(), op.getCodes()))
          : tile::LoadScalarOp::create(b, global, locateGroup(runs, global));
  values = arith::MulFOp::create(b, values, runs.splat(factor, values));
  if (!type.getElementType().isF32())
    values = tile::ConvertOp::create(b, type, nullptr, values);
  runs.scatter("result", values, result, runs.indices);
  op->replaceAllUsesWith(
      runs.finish(Runs::countRegisters(getRunColumns(op), 64)));
  op.erase();
  return success();
}
