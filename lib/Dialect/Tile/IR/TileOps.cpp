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
  // A tile's columns take the last axis.
  return verifyAxis(op, axis, view.getRank() - (tile.getRank() - 1));
}

LogicalResult tile::verifyProduct(Operation *op, RankedTensorType lhs,
                                  RankedTensorType rhs, bool transposed,
                                  RankedTensorType result) {
  Type element = lhs.getElementType();
  if (lhs.getRank() != 2 || rhs.getRank() != 2 || result.getRank() != 2 ||
      !isa<BFloat16Type, Float16Type>(element) ||
      rhs.getElementType() != element || !result.getElementType().isF32())
    return op->emitOpError("expected two tiles of one 16-bit float type and a "
                           "tile of f32, got ")
           << lhs << ", " << rhs << " and " << result;
  int64_t depth = rhs.getDimSize(transposed ? 1 : 0);
  int64_t columns = rhs.getDimSize(transposed ? 0 : 1);
  if (lhs.getDimSize(1) != depth)
    return op->emitOpError("expected equal contracted sizes, got ")
           << lhs.getDimSize(1) << " and " << depth;
  if (result.getDimSize(0) != lhs.getDimSize(0) ||
      result.getDimSize(1) != columns)
    return op->emitOpError("expected a result of ")
           << lhs.getDimSize(0) << " x " << columns << ", got " << result;
  if (depth < 16 || depth % 16 != 0 || columns < 16 || columns % 16 != 0 ||
      columns > 256)
    return op->emitOpError("expected K and N to be multiples of 16, with N at "
                           "most 256, got ")
           << depth << " and " << columns;
  return success();
}

LogicalResult tile::verifyColumnRange(Operation *op, RankedTensorType whole,
                                      RankedTensorType part, int64_t column) {
  auto width = [](ShapedType type) {
    return type.getRank() == 2 ? type.getDimSize(1) : 1;
  };
  if (whole.getRank() == part.getRank() &&
      whole.getElementType() == part.getElementType() &&
      whole.getDimSize(0) == part.getDimSize(0) && column >= 0 &&
      column <= width(whole) - width(part))
    return success();
  return op->emitOpError("expected a range of the columns of ")
         << whole << ", got " << part << " at column " << column;
}

LogicalResult ExtentOp::verify() {
  return verifyAxis(*this, getAxis(), getView().getType().getRank());
}

LogicalResult LoadOp::verify() {
  return verifyViewAccess(*this, getType(), getView().getType(),
                          getIndices().size(), getAxis());
}

LogicalResult StoreOp::verify() {
  return verifyViewAccess(*this, getValue().getType(), getView().getType(),
                          getIndices().size(), getAxis());
}

LogicalResult LoadScalarOp::verify() {
  ViewType view = getView().getType();
  if (view.getRank() != 0 || !view.getElementType().isF32())
    return emitOpError("expected a view of one f32, got ") << view;
  return success();
}

LogicalResult DotOp::verify() {
  return verifyProduct(*this, getLhs().getType(), getRhs().getType(),
                       getTransposed(), getType());
}

LogicalResult ReduceOp::verify() {
  RankedTensorType source = getSource().getType(), result = getType();
  if (!result.getElementType().isF32() ||
      (result.getRank() == 2 && result.getDimSize(1) != kColumnGroup))
    return emitOpError("expected a row vector or ")
           << kColumnGroup << " columns of f32, got " << result;
  if (source.getDimSize(1) == 0 || source.getDimSize(1) % kColumnGroup != 0)
    return emitOpError("expected a multiple of ")
           << kColumnGroup << " columns, got " << source.getDimSize(1);
  return verifySameRows(*this, source, result);
}

LogicalResult DequantizeOp::verify() {
  RankedTensorType codes = getCodes().getType(), scales = getScales().getType();
  int64_t columns = getType().getDimSize(1);
  if (columns % 32 != 0 || codes.getDimSize(1) * 2 != columns ||
      scales.getDimSize(1) * getBlockSize() != columns)
    return emitOpError("expected a multiple of 32 columns, a byte for every 2 "
                       "and a scale for every ")
           << getBlockSize() << ", got " << columns << " columns, "
           << codes.getDimSize(1) << " bytes and " << scales.getDimSize(1)
           << " scales";
  return success(succeeded(verifySameRows(*this, codes, getType())) &&
                 succeeded(verifySameRows(*this, scales, getType())));
}

LogicalResult ScaleRowsOp::verify() {
  return verifySameRows(*this, getType(), getFactors().getType());
}

LogicalResult BroadcastOp::verify() {
  if (getElementTypeOrSelf(getSource()) != getType().getElementType())
    return emitOpError("expected a result of ")
           << getElementTypeOrSelf(getSource()) << ", got " << getType();
  if (!isTile(getSource()))
    return success();
  return verifySameRows(*this, getTileType(getSource()), getType());
}

LogicalResult PrefixMaskOp::verify() {
  return verifySameRows(*this, getLengths().getType(), getType());
}

LogicalResult SliceOp::verify() {
  return verifyColumnRange(*this, getSource().getType(), getType(),
                           getColumn());
}
