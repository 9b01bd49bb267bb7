// Verifiers of the ops on tiles.

#include "fa4/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

#define GET_OP_CLASSES
#include "fa4/Dialect/Tile/IR/TileOps.cpp.inc"

bool tile::touchesTiles(Operation *op) {
  return llvm::any_of(op->getOperands(), isTile) ||
         llvm::any_of(op->getResults(), isTile);
}

StringAttr tile::getAnchor(Operation *op) {
  auto anchor = dyn_cast<AnchorOpInterface>(op);
  return anchor ? anchor.getAnchorAttr() : nullptr;
}

int64_t tile::countPieces(ValueRange pieces) {
  return 1 + static_cast<int64_t>(pieces.size()) / 2;
}

bool tile::needsAllRows(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto dot = dyn_cast<DotOp>(user))
    return &use == &dot.getRhsMutable() ||
           (dot.getLhsTransposed() && &use == &dot.getLhsMutable()) ||
           (!dot.getScales().empty() && &use == &dot.getScalesMutable()[1]);
  if (auto add = dyn_cast<AddColumnsOp>(user))
    return llvm::any_of(
        std::array{add.getScalesMutable(), add.getTermsMutable()},
        [&](const MutableOperandRange &own) {
          return own.begin() == &use && !own.empty();
        });
  return isFp8Transpose(user);
}

static LogicalResult verifySameRows(Operation *op, ShapedType lhs,
                                    ShapedType rhs) {
  if (lhs.getDimSize(0) == rhs.getDimSize(0))
    return success();
  return op->emitOpError("expected the same number of rows, got ")
         << lhs.getDimSize(0) << " and " << rhs.getDimSize(0);
}

static LogicalResult verifyAxis(Operation *op, int64_t axis, int64_t count) {
  if (axis >= 0 && axis < count)
    return success();
  return op->emitOpError("expected an axis below ")
         << count << ", got " << axis;
}

LogicalResult tile::verifyViewAccess(Operation *op, RankedTensorType tile,
                                     ViewType view, size_t indices,
                                     int64_t axis) {
  if (static_cast<int64_t>(indices) != view.getRank())
    return op->emitOpError("expected ")
           << view.getRank() << " indices, got " << indices;
  if (tile.getElementType() != view.getElementType())
    return op->emitOpError("expected a tile of ")
           << view.getElementType() << ", got " << tile.getElementType();
  // Every row of a gather or a scatter may have the one element of a scalar.
  if (view.getRank() == 0 && tile.getRank() == 1 &&
      isa<GatherOp, ScatterOp>(op))
    return success();
  // A tile's columns take the last axis.
  return verifyAxis(op, axis, view.getRank() - (tile.getRank() - 1));
}

LogicalResult tile::verifyPieces(Operation *op, RankedTensorType tile,
                                 size_t pieces, int64_t axis) {
  auto count = static_cast<int64_t>(1 + pieces / 2);
  if (pieces == 0 || (pieces % 2 == 0 && axis != 0 &&
                      tile.getDimSize(0) % (count * kPieceRows) == 0))
    return success();
  return op->emitOpError("expected two indices for each further piece of a "
                         "multiple of ")
         << kPieceRows << " rows along a later axis than 0, got " << pieces
         << " for " << tile;
}

LogicalResult tile::verifyPacking(Operation *op, RankedTensorType tile,
                                  ViewType view, DenseI64ArrayAttr packed,
                                  size_t pieces, int64_t axis) {
  if (!packed)
    return success();
  int64_t rows = tile.getDimSize(0);
  if (tile.getRank() != 2 || pieces != 0 || axis + 2 >= view.getRank())
    return op->emitOpError("expected a packed tile to be one piece, with an "
                           "axis between its rows and its columns");
  if (packed[0] < 1 || packed[1] < 1 || packed[0] > rows / packed[1])
    return op->emitOpError("expected to pack from 1 to ")
           << rows << " rows, got " << packed[0] << " x " << packed[1];
  return success();
}

static bool isPageTable(ViewType table) {
  return table.getRank() == 2 && table.getElementType().isInteger(32);
}

LogicalResult tile::verifyPageTable(Operation *op, Value table, ViewType view,
                                    bool isPlain, int64_t axis) {
  if (!table || (isPageTable(getViewType(table)) && isPlain && axis == 1 &&
                 view.getShape()[1] > 0))
    return success();
  return op->emitOpError("expected a table of i32 with two axes, pages of a "
                         "static size along axis 1, and no pieces or packing");
}

LogicalResult HideMissingOp::verify() {
  if (isPageTable(getTable().getType()))
    return success();
  return emitOpError("expected a table of i32 with two axes");
}

LogicalResult tile::verifyQuantized(Operation *op, RankedTensorType codes,
                                    RankedTensorType scales) {
  bool isFp4 = codes.getElementType().isInteger(8);
  bool isE4M3 = isa<Float8E4M3FNType>(codes.getElementType());
  bool hasF32Scales = scales && scales.getElementType().isF32();
  if (hasF32Scales ? !isE4M3
      : scales     ? !isFp4 && !(isE4M3 && getBlockSize(scales) == 32)
                   : !isE4M3 && !isa<Float8E5M2Type>(codes.getElementType()))
    return op->emitOpError("expected FP4 with scales, or FP8 with E8M0 scales "
                           "or none, got codes of ")
           << codes.getElementType();
  int64_t values = countValues(codes);
  if (values % 32 != 0)
    return op->emitOpError("expected a multiple of 32 codes in a row, got ")
           << values;
  if (!scales)
    return success();
  if (scales.getRank() != 2 ||
      (hasF32Scales ? values % (32 * scales.getDimSize(1)) != 0
                    : scales.getDimSize(1) * getBlockSize(scales) != values))
    return op->emitOpError("expected a scale for every ")
           << getBlockSize(scales) << " of " << values << " codes, got "
           << scales;
  return verifySameRows(op, codes, scales);
}

static LogicalResult verifyScaledFactors(Operation *op, RankedTensorType lhs,
                                         RankedTensorType rhs, bool transposed,
                                         ArrayRef<RankedTensorType> scales) {
  if (scales.size() != 2 || !transposed ||
      scales[0].getElementType() != scales[1].getElementType())
    return op->emitOpError("expected scales of one type for both factors, and "
                           "a transposed rhs");
  return success(succeeded(verifyQuantized(op, lhs, scales[0])) &&
                 succeeded(verifyQuantized(op, rhs, scales[1])));
}

LogicalResult tile::verifyProduct(Operation *op, RankedTensorType lhs,
                                  RankedTensorType rhs, bool transposed,
                                  RankedTensorType result,
                                  ArrayRef<RankedTensorType> scales) {
  Type element = lhs.getElementType();
  if (lhs.getRank() != 2 || rhs.getRank() != 2 || result.getRank() != 2 ||
      (scales.empty() &&
       !isa<BFloat16Type, Float16Type, Float8E4M3FNType>(element)) ||
      rhs.getElementType() != element || !result.getElementType().isF32())
    return op->emitOpError("expected two tiles of one 16- or 8-bit float type "
                           "and a tile of f32, got ")
           << lhs << ", " << rhs << " and " << result;
  if (!scales.empty() &&
      failed(verifyScaledFactors(op, lhs, rhs, transposed, scales)))
    return failure();

  int64_t depth = rhs.getDimSize(transposed ? 1 : 0);
  int64_t columns = rhs.getDimSize(transposed ? 0 : 1);
  auto [least, most] = std::minmax({lhs.getDimSize(1), depth});
  if (least != most &&
      !(element.isBF16() && 2 * least == most && least % kSplitColumns == 0))
    return op->emitOpError("expected equal contracted sizes, got ")
           << lhs.getDimSize(1) << " and " << depth;
  if (element.getIntOrFloatBitWidth() == 8 &&
      (depth % 32 != 0 || rhs.getDimSize(1) % 32 != 0))
    return op->emitOpError("expected factors with rows of a multiple of 32 "
                           "bytes, got ")
           << lhs << " and " << rhs;
  if (result.getDimSize(0) != lhs.getDimSize(0) ||
      result.getDimSize(1) != columns)
    return op->emitOpError("expected a result of ")
           << lhs.getDimSize(0) << " x " << columns << ", got " << result;
  if (depth < 16 || depth % 16 != 0 || columns < 16 || columns % 16 != 0)
    return op->emitOpError("expected K and N to be multiples of 16, got ")
           << depth << " and " << columns;
  return success();
}

RankedTensorType tile::unmix(RankedTensorType rhs, RankedTensorType lhs) {
  bool mixes = isa<BFloat16Type, Float16Type>(lhs.getElementType()) &&
               isa<BFloat16Type, Float16Type>(rhs.getElementType());
  return mixes ? cast<RankedTensorType>(rhs.clone(lhs.getElementType())) : rhs;
}

LogicalResult tile::verifyColumnRange(Operation *op, RankedTensorType whole,
                                      RankedTensorType part, int64_t column,
                                      int64_t shares) {
  auto width = [](ShapedType type) {
    return type.getRank() == 2 ? type.getDimSize(1) : 1;
  };
  if (whole.getRank() == part.getRank() &&
      whole.getElementType() == part.getElementType() &&
      whole.getDimSize(0) == part.getDimSize(0) && column >= 0 &&
      column <= width(whole) - width(part) &&
      std::gcd(std::gcd(width(whole), width(part)), column) % shares == 0)
    return success();
  return op->emitOpError("expected a range of the columns of ")
         << whole << ", got " << part << " at column " << column;
}

LogicalResult tile::verifyTransposition(Operation *op, RankedTensorType source,
                                        RankedTensorType result) {
  if (source.getRank() != 2 ||
      result.getElementType() != source.getElementType() ||
      !llvm::equal(result.getShape(), llvm::reverse(source.getShape())))
    return op->emitOpError("expected a tile and its transpose, got ")
           << source << " and " << result;
  if (source.getElementType().isF32() ||
      (isa<Float8E4M3FNType>(source.getElementType()) &&
       source.getDimSize(0) % 32 == 0 && source.getDimSize(1) % 32 == 0))
    return success();
  return op->emitOpError("expected f32, or FP8 in multiples of 32 x 32, got ")
         << source;
}

LogicalResult TransposeOp::verify() {
  return verifyTransposition(*this, getSource().getType(), getType());
}

LogicalResult ExtentOp::verify() {
  return verifyAxis(*this, getAxis(), getView().getType().getRank());
}

template <typename Op>
static LogicalResult verifyInterleaving(Op op) {
  ViewType view = op.getView().getType();
  if (!op.getInterleaved() ||
      (view.getRank() == 4 && ShapedType::isStatic(view.getShape()[1]) &&
       view.getShape()[1] % 4 == 0 && view.getShape()[3] > 0))
    return success();
  return op.emitOpError("expected an interleaved view to have four axes, a "
                        "multiple of 4 tokens and a static last axis, got ")
         << view;
}

LogicalResult LoadOp::verify() {
  if (getInterleaved() && (getAxis() != 1 || getType().getRank() != 2))
    return emitOpError("expected an interleaved tile to lie along axis 1");
  return success(succeeded(verifyLoadedWindow(*this, getType())) &&
                 succeeded(verifyInterleaving(*this)));
}

LogicalResult tile::verifyCounters(Operation *op, ViewType counters) {
  if (counters.getRank() != 1 || !counters.getElementType().isInteger(32))
    return op->emitOpError(
               "expected counters in a view of i32 with one axis, got ")
           << counters;
  return success();
}

LogicalResult StoreOp::verify() {
  if (getAccumulates() && !getValue().getType().getElementType().isF32())
    return emitOpError("can accumulate only f32");
  if (getCounters() || getOwn() || getPrevious()) {
    if (!getAccumulates() || !getCounters() || !getOwn() || !getPrevious())
      return emitOpError(
          "expected counters only where it accumulates, and with both indices");
    if (failed(verifyCounters(*this, getCounters().getType())))
      return failure();
  }
  return verifyWindow(*this, getValue().getType());
}

LogicalResult StoreTransposedOp::verify() {
  return verifyViewAccess(*this, getValue().getType(), getView().getType(),
                          getIndices().size(), getAxis());
}

template <typename Op>
static LogicalResult verifyRowAccess(Op op, RankedTensorType tile) {
  ViewType view = op.getView().getType();
  if (tile.getRank() == 2 &&
      (view.getRank() == 0 || ShapedType::isDynamic(view.getShape().back()) ||
       (view.getShape().back() > tile.getDimSize(1) &&
        view.getShape().back() % std::max<int64_t>(tile.getDimSize(1), 1) !=
            0)))
    return op.emitOpError("expected a view whose last axis is a static "
                          "multiple of ")
           << tile.getDimSize(1) << ", got " << view;
  for (Value index : op.getIndices())
    if (failed(verifySameRows(op, tile, getTileType(index))))
      return failure();
  if (failed(verifyInterleaving(op)))
    return failure();
  return verifyViewAccess(op, RankedTensorType::get(1, tile.getElementType()),
                          view, op.getIndices().size(), /*axis=*/0);
}

LogicalResult GatherOp::verify() { return verifyRowAccess(*this, getType()); }

LogicalResult ScatterOp::verify() {
  return verifyRowAccess(*this, getValue().getType());
}

static LogicalResult verifyView(Operation *op, ViewType view, size_t rank,
                                Type element) {
  if (view.getShape().size() != rank || view.getElementType() != element)
    return op->emitOpError("expected a view of ")
           << element << " with " << rank << " axes, got " << view;
  return success();
}

template <typename Op>
static LogicalResult verifyElementAccess(Op op, Type element) {
  return verifyView(op, op.getView().getType(), op.getIndices().size(),
                    element);
}

LogicalResult LoadScalarOp::verify() {
  return verifyElementAccess(*this, getType());
}

LogicalResult StoreScalarOp::verify() {
  return verifyElementAccess(*this, getValue().getType());
}

LogicalResult StoreMaxOp::verify() {
  return verifyElementAccess(*this, getValues().getType().getElementType());
}

LogicalResult ScatterAddOp::verify() {
  ViewType view = getView().getType();
  return verifyView(*this, view, view.getRank(),
                    getValues().getType().getElementType());
}

LogicalResult CountBelowOp::verify() {
  return verifyView(*this, getView().getType(), getColumn() ? 2 : 1, getType());
}

LogicalResult RecursOp::verify() {
  ViewType view = getView().getType();
  return verifyView(*this, view, std::clamp<size_t>(view.getRank(), 1, 2),
                    getValues().getType().getElementType());
}

ArrayRef<int64_t> DotOp::getColumns(OpOperand &factor) {
  return (&factor == &getLhsMutable()   ? getLhsColumns()
          : &factor == &getRhsMutable() ? getRhsColumns()
                                        : std::nullopt)
      .value_or(ArrayRef<int64_t>());
}

RankedTensorType DotOp::getFactorType(OpOperand &factor) {
  ArrayRef<int64_t> columns = getColumns(factor);
  RankedTensorType whole = getTileType(factor.get());
  return columns.empty() ? whole : withExtent(whole, 1, columns[1]);
}

LogicalResult DotOp::verify() {
  for (OpOperand *factor : {&getLhsMutable(), &getRhsMutable()}) {
    ArrayRef<int64_t> columns = getColumns(*factor);
    if (columns.empty())
      continue;
    if (columns[1] <= 0 || !getScales().empty())
      return emitOpError("expected some columns of a factor without scales");
    if (failed(verifyColumnRange(*this, getTileType(factor->get()),
                                 getFactorType(*factor), columns[0])))
      return failure();
  }
  if (getLhsTransposed() && getLhs().getType().getElementTypeBitWidth() != 16)
    return emitOpError("expected a transposed lhs to hold 16-bit floats");
  RankedTensorType lhs = orientLhs(*this, getFactorType(getLhsMutable()));
  return verifyProduct(*this, lhs, unmix(getFactorType(getRhsMutable()), lhs),
                       getTransposed(), getType(),
                       llvm::map_to_vector(getScales(), getTileType));
}

LogicalResult MapOp::verify() {
  auto result = dyn_cast<RankedTensorType>(getType());
  for (Value input : llvm::make_filter_range(getInputs(), isTile)) {
    ArrayRef<int64_t> shape = getTileType(input).getShape();
    if (!result || result.getShape().take_front(shape.size()) != shape)
      return emitOpError("expected inputs with the result's shape or its rows, "
                         "got ")
             << input.getType() << " for " << getType();
  }
  return success();
}

LogicalResult MapOp::verifyRegions() {
  Block &body = getRegion().front();
  SmallVector<Type> expected = {IntegerType::get(getContext(), 32)};
  for (Value input : getInputs())
    expected.push_back(isTile(input) ? getElementTypeOrSelf(input)
                                     : input.getType());
  if (!llvm::equal(body.getArgumentTypes(), expected))
    return emitOpError("expected a region that takes ")
           << expected << ", got " << body.getArgumentTypes();
  auto yield = dyn_cast<MapYieldOp>(body.back());
  if (!yield || yield.getValue().getType() != getElementTypeOrSelf(getType()))
    return emitOpError("expected a region that yields ")
           << getElementTypeOrSelf(getType());
  for (Operation &op : body.without_terminator())
    if (op.getNumResults() != 1 || op.getNumRegions() > 0 ||
        touchesTiles(&op) ||
        !(isa<LoadScalarOp, ExtentOp>(op) ||
          llvm::is_contained({"arith", "math"},
                             op.getName().getDialectNamespace())))
      return op.emitOpError("cannot be in a 'fa4_tile.map', which computes one "
                            "scalar at a time");
  return success();
}

LogicalResult ConvertOp::verify() {
  int64_t from = getSource().getType().getElementTypeBitWidth();
  int64_t to = getType().getElementTypeBitWidth();
  if ((from == 32 && to < 32) || (from == 16 && to == 32))
    return success();
  return emitOpError("expected to narrow f32 or to widen 16 bits to it, got ")
         << getSource().getType() << " to " << getType();
}

LogicalResult SplitOp::verify() {
  int64_t columns = getSource().getType().getDimSize(1);
  if (columns % kSplitColumns != 0 || getType().getDimSize(1) != 2 * columns)
    return emitOpError("expected a multiple of ")
           << kSplitColumns << " columns to become twice as many, got "
           << columns << " and " << getType().getDimSize(1);
  return verifySameRows(*this, getSource().getType(), getType());
}

LogicalResult RunningMaxOp::verify() {
  for (Value peak : {getPeak(), getNextPeak()})
    if (!peak != !getPeak() || (peak && peak.getType() != getMax().getType()))
      return emitOpError(
          "expected a peak and a next one of the maximum's type, or neither");
  return verifySameRows(*this, getScores().getType(), getMax().getType());
}

LogicalResult AddColumnsOp::verify() {
  if (!getFactor() != !getTerms() || (!getTerms() && !getScales()))
    return emitOpError("expected scales, or terms with a factor");
  for (Value vector : {getScales(), getTerms()})
    if (vector && getTileType(vector).getDimSize(0) < getType().getDimSize(1))
      return emitOpError("expected a term for each of ")
             << getType().getDimSize(1) << " columns, got " << vector.getType();
  if (!getFactor() || !isTile(getFactor()))
    return success();
  return verifySameRows(*this, getType(), getTileType(getFactor()));
}

LogicalResult ReduceOp::verify() {
  RankedTensorType source = getSource().getType(), result = getType();
  if (!result.getElementType().isF32() ||
      (result.getRank() == 2 && result.getDimSize(1) != kColumnGroup))
    return emitOpError("expected a row vector or ")
           << kColumnGroup << " columns of f32, got " << result;
  // The maxima of a few blocks may be only half a group.
  bool isHalf =
      result.getRank() == 1 && source.getDimSize(1) == kColumnGroup / 2;
  if (source.getDimSize(1) == 0 ||
      (source.getDimSize(1) % kColumnGroup != 0 && !isHalf))
    return emitOpError("expected a multiple of ")
           << kColumnGroup << " columns, got " << source.getDimSize(1);
  return verifySameRows(*this, source, result);
}

template <typename Op>
static LogicalResult verifyCoding(Op op, RankedTensorType values) {
  RankedTensorType codes = op.getCodes().getType();
  if (countValues(codes) != values.getDimSize(1))
    return op.emitOpError("expected ")
           << values.getDimSize(1) << " codes in a row, got " << codes;
  return success(
      succeeded(verifySameRows(op, codes, values)) &&
      succeeded(verifyQuantized(
          op, codes, op.getScales() ? op.getScales().getType() : nullptr)));
}

LogicalResult QuantizeOp::verify() {
  // Dequantizing may take a part of such a block, but finding its scale may
  // not.
  constexpr int64_t kF32Block = 128;
  if (getScales() && getElementTypeOrSelf(getScales()).isF32() &&
      getScales().getType().getDimSize(1) * kF32Block !=
          getSource().getType().getDimSize(1))
    return emitOpError("expected an f32 scale for every ")
           << kF32Block << " values";
  if (isTile(getGlobalScale()) &&
      failed(verifySameRows(*this, getSource().getType(),
                            getTileType(getGlobalScale()))))
    return failure();
  return verifyCoding(*this, getSource().getType());
}

/// Checks that each column of `blocks` stands for equally many of `whole`.
static LogicalResult verifyBlocks(Operation *op, RankedTensorType whole,
                                  RankedTensorType blocks) {
  if (whole.getRank() != 2 || blocks.getDimSize(1) == 0 ||
      whole.getDimSize(1) % blocks.getDimSize(1) != 0)
    return op->emitOpError("expected equal blocks of columns, got ")
           << blocks << " for " << whole;
  return verifySameRows(op, whole, blocks);
}

LogicalResult BlockMaxOp::verify() {
  return verifyBlocks(*this, getSource().getType(), getType());
}

LogicalResult RoundWeightsOp::verify() {
  RankedTensorType ratios = getRatios().getType();
  if (getSteps().getType().getDimSize(1) % 4 != 0 ||
      getSums().getType() != withExtent(ratios, 1, kColumnGroup))
    return emitOpError("expected a multiple of 4 blocks, and ")
           << kColumnGroup << " sums for each row";
  return verifyCoding(*this, ratios);
}

LogicalResult DequantizeOp::verify() {
  if (getFactor() && !getScales())
    return emitOpError("expected scales for its factor");
  return verifyCoding(*this, getType());
}

LogicalResult ScaleRowsOp::verify() {
  if (getMostlyOnes() && getAddend())
    return emitOpError("cannot skip rows that it adds to");
  return verifySameRows(*this, getType(), getFactors().getType());
}

LogicalResult BroadcastOp::verify() {
  if (getElementTypeOrSelf(getSource()) != getType().getElementType())
    return emitOpError("expected a result of ")
           << getElementTypeOrSelf(getSource()) << ", got " << getType();
  if (!isTile(getSource()))
    return success();
  RankedTensorType source = getTileType(getSource());
  return source.getRank() == 2 ? verifyBlocks(*this, getType(), source)
                               : verifySameRows(*this, source, getType());
}

LogicalResult PrefixMaskOp::verify() {
  return verifySameRows(*this, getLengths().getType(), getType());
}

LogicalResult DropoutOp::verify() {
  RankedTensorType type = getType();
  if (type.getDimSize(0) % 16 != 0 || type.getDimSize(1) % 16 != 0)
    return emitOpError("expected multiples of 16 rows and columns, got ")
           << type;
  return verifySameRows(*this, getRows().getType(), type);
}

LogicalResult UnzipOp::verify() {
  if (getType().getDimSize(1) % kColumnGroup != 0)
    return emitOpError("expected whole groups of columns, got ") << getType();
  return success();
}

LogicalResult HidePiecesOp::verify() {
  auto count = static_cast<int64_t>(getHidden().size());
  if (count == 0 || getType().getDimSize(1) % (count * kColumnGroup) != 0)
    return emitOpError("expected pieces of whole groups of columns, got ")
           << count << " for " << getType();
  return success();
}

LogicalResult SliceOp::verify() {
  return verifyColumnRange(*this, getSource().getType(), getType(), getColumn(),
                           getShares());
}
