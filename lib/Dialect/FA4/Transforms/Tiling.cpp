// Tiles `fa4.attention` over its batch, its heads and its queries.

#include "fa4/Dialect/FA4/Transforms/Interfaces.h"

#include "Decompositions.h"
#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"
#include "fa4/Dialect/FA4/Transforms/Passes.h"
#include "fa4/Dialect/FA4/Transforms/Strides.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/TilingInterface.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {
/// The loops, and what else an axis of an operand can follow.
enum Loop : uint8_t { kBatch, kHeads, kQueries, kKvHeads, kWhole };
using Loops = SmallVector<Loop, 4>;
} // namespace

constexpr size_t kLoops = 3;

/// What each axis of a result follows. Packed queries have no batch axis.
static Loops getResultLoops(AttentionOp op, unsigned result) {
  Loops loops = result == 0 ? Loops{kBatch, kQueries, kHeads, kWhole}
                            : Loops{kBatch, kHeads, kQueries};
  if (op.getCuSeqlensQ())
    loops.erase(loops.begin());
  return loops;
}

static MixedSizes getLoopSizes(OpBuilder &b, AttentionOp op) {
  MixedSizes sizes(kLoops, b.getIndexAttr(1));
  for (auto [axis, loop] : llvm::enumerate(getResultLoops(op, 0)))
    if (loop != kWhole)
      sizes[loop] = tensor::getMixedSize(b, op.getLoc(), op.getQuery(),
                                         static_cast<int64_t>(axis));
  return sizes;
}

static bool isMultipleOf(OpFoldResult offset, int64_t factor) {
  if (std::optional<int64_t> constant = getConstantIntValue(offset))
    return *constant % factor == 0;
  auto value = cast<Value>(offset);
  if (auto apply = value.getDefiningOp<affine::AffineApplyOp>())
    return apply.getAffineMap().getResult(0).isMultipleOf(factor);
  if (auto product = value.getDefiningOp<arith::MulIOp>())
    return isMultipleOf(product.getLhs(), factor) ||
           isMultipleOf(product.getRhs(), factor);
  auto loop =
      dyn_cast<LoopLikeOpInterface>(value.getParentBlock()->getParentOp());
  auto counters = loop ? loop.getLoopInductionVars() : std::nullopt;
  auto firsts = loop ? loop.getLoopLowerBounds() : std::nullopt;
  auto steps = loop ? loop.getLoopSteps() : std::nullopt;
  if (counters && firsts && steps)
    for (auto [counter, first, step] : llvm::zip(*counters, *firsts, *steps))
      if (counter == value)
        return isMultipleOf(first, factor) && isMultipleOf(step, factor);
  return factor == 1;
}

namespace {
class Tiler {
public:
  Tiler(OpBuilder &builder, AttentionOp op, ArrayRef<OpFoldResult> offsets,
        ArrayRef<OpFoldResult> sizes)
      : b(op.getLoc(), builder), op(op), offsets(offsets), sizes(sizes),
        totals(getLoopSizes(b, op)), group(op.getHeads() / op.getKvHeads()) {}

  /// Empty if the tile is an attention of its own.
  StringRef findObstacle() const {
    std::optional<int64_t> heads = getConstantIntValue(sizes[kHeads]);
    if (!heads || *heads < 1)
      return "the number of heads in a tile must be static; choose one that "
             "divides them";
    if ((*heads % group != 0 && group % *heads != 0) ||
        !isMultipleOf(offsets[kHeads], std::min(*heads, group)))
      return "a tile must hold whole groups of heads, or an equal part of one";
    if ((op.getCuSeqlensQ() || op.getCuSeqlensK()) &&
        (isCut(kBatch) || isCut(kQueries)))
      return "a packed batch can be tiled only by heads";
    if (op.getSeed() && (isCut(kBatch) || isCut(kHeads) || isCut(kQueries)))
      return "dropout counts from the start of the whole op";
    if (op.getQkFormat() && isCut(kQueries))
      return "a qk_format is calibrated over more than the tile";
    if (op.getPvFormat() && isCut(kQueries) &&
        (op.getCausal() || op.hasWindow()))
      return "a pv_format needs the mask's bounds, which a tile has only as a "
             "function";
    return "";
  }

  TilingResult run() {
    int64_t heads = *getConstantIntValue(sizes[kHeads]);
    offsets.push_back(affine::makeComposedFoldedAffineApply(
        b, b.getLoc(), b.getAffineDimExpr(0).floorDiv(group), offsets[kHeads]));
    sizes.push_back(b.getIndexAttr(std::max<int64_t>(heads / group, 1)));
    totals.push_back(b.getIndexAttr(op.getKvHeads()));

    auto tile = cast<AttentionOp>(op->clone());
    sliceOperands(tile);
    // The queries that come after the tile no longer count towards its offset.
    Value first[kLoops], lost;
    for (Loop loop : {kBatch, kHeads, kQueries})
      first[loop] = isCut(loop) ? narrow(offsets[loop]) : nullptr;
    if (isCut(kQueries))
      lost = b.sub(narrow(sizes[kQueries]), narrow(totals[kQueries]));
    Value shift = lost && op.getAlign() != Align::TopLeft
                      ? b.add(first[kQueries], lost)
                      : first[kQueries];
    b.insert(tile);
    for (Region &region : tile.getFunctions())
      shiftIndices(ScalarFunction(&region.front()), first, lost);
    if (shift)
      tile = buildWindow(tile, shift);

    for (OpResult result : tile->getResults()) {
      auto type = cast<RankedTensorType>(result.getType());
      SmallVector<int64_t> shape(type.getShape());
      for (auto [size, loop] :
           llvm::zip(shape, getResultLoops(op, result.getResultNumber())))
        if (loop != kWhole)
          size =
              getConstantIntValue(sizes[loop]).value_or(ShapedType::kDynamic);
      result.setType(type.clone(shape));
    }
    return {{tile}, SmallVector<Value>(tile->getResults()), slices};
  }

private:
  bool isCut(Loop loop) const {
    if (loop == kWhole)
      return false;
    SymbolicSizes known(/*block=*/nullptr);
    return !isZeroInteger(offsets[loop]) ||
           known.get(sizes[loop]) != known.get(totals[loop]);
  }

  Value narrow(OpFoldResult index) {
    return b.createOrFold<arith::IndexCastOp>(
        b.getI32Type(), getValueOrCreateConstantIndexOp(b, b.getLoc(), index));
  }

  /// `loops` are those of the last axes, if `tensor` has fewer.
  Value slice(Value tensor, ArrayRef<Loop> loops, bool broadcasts = false) {
    auto type = cast<RankedTensorType>(tensor.getType());
    MixedSizes starts(type.getRank(), b.getIndexAttr(0)),
        steps(type.getRank(), b.getIndexAttr(1));
    MixedSizes lengths = tensor::getMixedSizes(b, b.getLoc(), tensor);
    bool isWhole = true;
    for (auto [axis, loop] : llvm::enumerate(loops.take_back(type.getRank()))) {
      if (!isCut(loop) || (broadcasts && type.getDimSize(axis) == 1))
        continue;
      isWhole = false;
      starts[axis] = offsets[loop];
      lengths[axis] = getAsOpFoldResult(
          getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[loop]));
    }
    if (isWhole)
      return tensor;
    slices.push_back(
        tensor::ExtractSliceOp::create(b, tensor, starts, lengths, steps));
    return slices.back()->getResult(0);
  }

  /// Attention sees the codes of what is dequantized, so those are sliced.
  Value sliceStored(Value tensor, ArrayRef<Loop> loops) {
    auto dequantize = tensor.getDefiningOp<DequantizeOp>();
    if (!dequantize)
      return slice(tensor, loops);
    SmallVector<Value> parts;
    for (Value part : dequantize->getOperands().drop_back())
      parts.push_back(slice(part, loops));
    Value global = dequantize.getGlobalScale();
    auto follow = [&](unsigned axis) {
      return loops.take_back(dequantize.getType().getRank())[axis];
    };
    parts.push_back(slice(
        global, llvm::map_to_vector(getScaledAxes(global, tensor), follow)));
    SmallVector<int64_t> shape(cast<ShapedType>(parts[0].getType()).getShape());
    shape.back() = dequantize.getType().getShape().back();
    return DequantizeOp::create(b, TypeRange(dequantize.getType().clone(shape)),
                                parts, dequantize->getAttrs());
  }

  /// A value that lies in the key stays there.
  Value takeValue(Value key) {
    if (op.getValue() == op.getKey())
      return key;
    return sliceChannels(b, key, op.getDimV());
  }

  void sliceOperands(AttentionOp tile) {
    Loops ofKeys = {op.getPageTable() ? kWhole : kBatch, kWhole, kKvHeads,
                    kWhole};
    tile.getQueryMutable().assign(
        sliceStored(op.getQuery(), getResultLoops(op, 0)));
    tile.getKeyMutable().assign(sliceStored(op.getKey(), ofKeys));
    tile.getValueMutable().assign(op.hasValueInKey()
                                      ? takeValue(tile.getKey())
                                      : sliceStored(op.getValue(), ofKeys));
    auto cut = [&](MutableOperandRange operand, ArrayRef<Loop> loops,
                   bool broadcasts = false) {
      for (OpOperand &use : operand)
        use.set(slice(use.get(), loops, broadcasts));
    };
    cut(tile.getQueryTermMutable(), getResultLoops(op, 1));
    cut(tile.getKeyTermMutable(), {kBatch, kHeads, kWhole});
    cut(tile.getKeyTailMutable(), ofKeys);
    cut(tile.getKeyIndicesMutable(), {kBatch, kQueries, kWhole});
    cut(tile.getKvLengthsMutable(), kBatch);
    cut(tile.getPageTableMutable(), {kBatch, kWhole});
    for (const MutableOperandRange &operand :
         {tile.getQDescaleMutable(), tile.getKDescaleMutable(),
          tile.getVDescaleMutable()})
      cut(operand, {kBatch, kKvHeads});
    cut(tile.getSinksMutable(), kHeads);
    for (const MutableOperandRange &operand :
         {tile.getBiasMutable(), tile.getMaskMutable()})
      cut(operand, {kBatch, kHeads, kQueries, kWhole}, /*broadcasts=*/true);
    tile.getTileMapMutable().clear();
  }

  /// Lets `function` go on counting from the start of the whole op. Each of
  /// `first`, and `lost`, may be null.
  static void shiftIndices(ScalarFunction function, ArrayRef<Value> first,
                           Value lost) {
    ScalarBuilder inner(function.getResult().getLoc(),
                        &function.getBody().front());
    auto replace = [&](Value old, function_ref<Value()> build) {
      auto uses = llvm::to_vector(llvm::make_pointer_range(old.getUses()));
      llvm::erase_if(uses, [](OpOperand *use) {
        return isa<QueryOffsetOp>(use->getOwner());
      });
      Value shifted = uses.empty() ? nullptr : build();
      for (OpOperand *use : uses)
        use->set(shifted);
    };
    for (auto [index, start] : llvm::zip(function.getIndices(), first))
      if (start)
        replace(index, [&, index = index, start = start] {
          return inner.add(index, inner.max(boundOffset(inner, start), 0));
        });
    for (QueryOffsetOp offset :
         llvm::to_vector(function.getBody().getOps<QueryOffsetOp>())) {
      inner.setInsertionPointAfter(offset);
      if (lost)
        replace(offset, [&] {
          return boundOffset(inner, inner.add(Value(offset), lost));
        });
    }
  }

  ScalarBuilder b;
  mutable AttentionOp op;
  /// For each loop, and then for the KV heads.
  MixedSizes offsets, sizes, totals;
  int64_t group;
  SmallVector<Operation *> slices;
};

struct Model : TilingInterface::ExternalModel<Model, AttentionOp> {
  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *) const {
    return SmallVector<utils::IteratorType>(kLoops,
                                            utils::IteratorType::parallel);
  }

  SmallVector<Range> getIterationDomain(Operation *op, OpBuilder &b) const {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op);
    return llvm::map_to_vector(
        getLoopSizes(b, cast<AttentionOp>(op)), [&](OpFoldResult size) {
          return Range{b.getIndexAttr(0), size, b.getIndexAttr(1)};
        });
  }

  FailureOr<TilingResult>
  getTiledImplementation(Operation *op, OpBuilder &b,
                         ArrayRef<OpFoldResult> offsets,
                         ArrayRef<OpFoldResult> sizes) const {
    Tiler tiler(b, cast<AttentionOp>(op), offsets, sizes);
    if (StringRef obstacle = tiler.findObstacle(); !obstacle.empty())
      return op->emitOpError("cannot be tiled so: ") << obstacle;
    return tiler.run();
  }

  LogicalResult getResultTilePosition(Operation *op, OpBuilder &b,
                                      unsigned result,
                                      ArrayRef<OpFoldResult> offsets,
                                      ArrayRef<OpFoldResult> sizes,
                                      MixedSizes &resultOffsets,
                                      MixedSizes &resultSizes) const {
    auto attention = cast<AttentionOp>(op);
    for (Loop loop : getResultLoops(attention, result)) {
      resultOffsets.push_back(loop == kWhole ? b.getIndexAttr(0)
                                             : offsets[loop]);
      resultSizes.push_back(loop == kWhole ? b.getIndexAttr(attention.getDimV())
                                           : sizes[loop]);
    }
    return success();
  }

  LogicalResult getIterationDomainTileFromResultTile(
      Operation *op, OpBuilder &b, unsigned result,
      ArrayRef<OpFoldResult> offsets, ArrayRef<OpFoldResult> sizes,
      SmallVectorImpl<OpFoldResult> &loopOffsets,
      SmallVectorImpl<OpFoldResult> &loopSizes) const {
    auto attention = cast<AttentionOp>(op);
    loopOffsets.assign(kLoops, b.getIndexAttr(0));
    loopSizes.assign(kLoops, b.getIndexAttr(1));
    for (auto [loop, offset, size] :
         llvm::zip(getResultLoops(attention, result), offsets, sizes)) {
      if (loop != kWhole)
        std::tie(loopOffsets[loop], loopSizes[loop]) = std::pair(offset, size);
      else if (!isConstantIntValue(size, attention.getDimV()))
        return failure();
    }
    return success();
  }

  /// Fusing is optional, so a tile that cannot be had is no error here.
  FailureOr<TilingResult>
  generateResultTileValue(Operation *op, OpBuilder &b, unsigned result,
                          ArrayRef<OpFoldResult> offsets,
                          ArrayRef<OpFoldResult> sizes) const {
    MixedSizes loopOffsets, loopSizes;
    if (failed(getIterationDomainTileFromResultTile(
            op, b, result, offsets, sizes, loopOffsets, loopSizes)))
      return failure();
    Tiler tiler(b, cast<AttentionOp>(op), loopOffsets, loopSizes);
    if (!tiler.findObstacle().empty())
      return failure();
    TilingResult tiled = tiler.run();
    tiled.tiledValues = {tiled.tiledValues[result]};
    return tiled;
  }
};
} // namespace

void fa4::registerTilingModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FA4Dialect *) {
    context->loadDialect<affine::AffineDialect, arith::ArithDialect,
                         tensor::TensorDialect>();
    AttentionOp::attachInterface<Model>(*context);
  });
}
