// The internal `fa4_tile` dialect: sequential programs over tiles.

#ifndef FA4_DIALECT_TILE_IR_TILE_H
#define FA4_DIALECT_TILE_IR_TILE_H

#include "fa4/Dialect/Tile/IR/TileEnums.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "fa4/Dialect/Tile/IR/TileDialect.h.inc"
#include "fa4/Dialect/Tile/IR/TileInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "fa4/Dialect/Tile/IR/TileAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "fa4/Dialect/Tile/IR/TileTypes.h.inc"
#define GET_OP_CLASSES
#include "fa4/Dialect/Tile/IR/TileOps.h.inc"

namespace mlir::fa4::tile {

/// Columns are sliced, blended and reduced in groups of this many. Each
/// register layout gives a thread the same share of every group.
constexpr int64_t kColumnGroup = 8;

/// A `fa4_tile.split` alternates between so many leading parts and so many
/// remainders, which is the depth of one MMA instruction.
constexpr int64_t kSplitColumns = 16;

/// The rows of each piece of a tile are a multiple of this.
constexpr int64_t kPieceRows = 16;

/// The most parts that a schedule splits rows into.
constexpr int64_t kMaxParts = 4;

/// No chip has room for a tile with more rows or columns.
constexpr int64_t kMaxTileExtent = 1024;

/// The discardable attributes with which an op amends its schedules.
constexpr StringLiteral kScheduleAttrName = "fa4_tile.schedule";
constexpr StringLiteral kDecodeScheduleAttrName = "fa4_tile.decode_schedule";
constexpr StringLiteral kDqScheduleAttrName = "fa4_tile.dq_schedule";

inline bool isTile(Value value) {
  return isa<RankedTensorType>(value.getType());
}

inline RankedTensorType getTileType(Value value) {
  return cast<RankedTensorType>(value.getType());
}

inline ViewType getViewType(Value value) {
  return cast<ViewType>(value.getType());
}

inline RankedTensorType withExtent(RankedTensorType type, unsigned axis,
                                   int64_t extent) {
  SmallVector<int64_t> shape(type.getShape());
  shape[axis] = extent;
  return type.clone(shape);
}

/// Checks that `type` is a tile or a row vector.
LogicalResult verifyTileType(function_ref<InFlightDiagnostic()> emitError,
                             TensorType type);

/// Whether `op` takes or gives a tile or a row vector.
bool touchesTiles(Operation *op);

bool isZeros(Value tile);

/// The name by which a schedule refers to `op`, or null.
StringAttr getAnchor(Operation *op);

/// Checks a load or store of `tile` with its rows along `axis` of `view`.
LogicalResult verifyViewAccess(Operation *op, RankedTensorType tile,
                               ViewType view, size_t indices, int64_t axis);

/// Checks the `counters` of a store.
LogicalResult verifyCounters(Operation *op, ViewType counters);

/// How many pieces a tile lies in, given the `pieces` of its load, store or
/// copy.
int64_t countPieces(ValueRange pieces);

/// Checks that `tile` can be cut for these `pieces`.
LogicalResult verifyPieces(Operation *op, RankedTensorType tile, size_t pieces,
                           int64_t axis);

/// Checks the attribute `packed` of a window, which may be null.
LogicalResult verifyPacking(Operation *op, RankedTensorType tile, ViewType view,
                            DenseI64ArrayAttr packed, size_t pieces,
                            int64_t axis);

/// Checks the page table of a load or a copy, which may be null.
LogicalResult verifyPageTable(Operation *op, Value table, ViewType view,
                              bool isPlain, int64_t axis);

template <typename Op>
LogicalResult verifyWindow(Op op, RankedTensorType tile) {
  ViewType view = op.getView().getType();
  size_t pieces = op.getPieces().size();
  return success(succeeded(verifyViewAccess(
                     op, tile, view, op.getIndices().size(), op.getAxis())) &&
                 succeeded(verifyPieces(op, tile, pieces, op.getAxis())) &&
                 succeeded(verifyPacking(op, tile, view, op.getPackedAttr(),
                                         pieces, op.getAxis())));
}

template <typename Op>
LogicalResult verifyLoadedWindow(Op op, RankedTensorType tile) {
  bool isPlain = op.getPieces().empty() && !op.getPacked();
  return success(
      succeeded(verifyWindow(op, tile)) &&
      succeeded(verifyPageTable(op, op.getTable(), op.getView().getType(),
                                isPlain, op.getAxis())));
}

/// How many values a row of `tile` stands for: a byte holds two FP4 codes.
inline int64_t countValues(RankedTensorType tile) {
  return tile.getDimSize(1) * (tile.getElementType().isInteger(8) ? 2 : 1);
}

/// How many values share each of these block scales.
inline int64_t getBlockSize(RankedTensorType scales) {
  return isa<Float8E4M3FNType>(scales.getElementType()) ? 16 : 32;
}

/// Checks that `codes` and `scales`, which may be null, are of one format.
LogicalResult verifyQuantized(Operation *op, RankedTensorType codes,
                              RankedTensorType scales);

/// Whether each row of the user's result depends on all rows of this operand.
bool needsAllRows(OpOperand &use);

/// Checks the shapes and element types of a matrix product. `scales` is empty,
/// or those of `lhs` and `rhs`.
LogicalResult verifyProduct(Operation *op, RankedTensorType lhs,
                            RankedTensorType rhs, bool transposed,
                            RankedTensorType result,
                            ArrayRef<RankedTensorType> scales = {});

/// `rhs` in the element type of `lhs` if both are 16-bit floats, for the
/// products that can mix those.
RankedTensorType unmix(RankedTensorType rhs, RankedTensorType lhs);

/// Whether `op` makes a factor of a product from what was loaded for it.
inline bool isWidening(Operation *op) {
  auto split = dyn_cast_if_present<SplitOp>(op);
  return split ? split.getSource().getType().getElementType().isF16()
               : isa_and_nonnull<DequantizeOp>(op);
}

/// The left factor of a product as M x K, given its type as it is stored.
template <typename Op>
RankedTensorType orientLhs(Op op, RankedTensorType stored) {
  if (!op.getLhsTransposed())
    return stored;
  return stored.clone(llvm::to_vector(llvm::reverse(stored.getShape())));
}

/// Whether `op` is a `fa4_tile.transpose` of FP8, which goes from slot to slot.
/// One of f32 takes its source from registers.
inline bool isFp8Transpose(Operation *op) {
  auto transpose = dyn_cast_if_present<TransposeOp>(op);
  return transpose && !transpose.getType().getElementType().isF32();
}

LogicalResult verifyTransposition(Operation *op, RankedTensorType source,
                                  RankedTensorType result);

/// Checks that `part` is the columns of `whole` from `column` on.
LogicalResult verifyColumnRange(Operation *op, RankedTensorType whole,
                                RankedTensorType part, int64_t column,
                                int64_t shares = 1);

/// A schedule's fields, unpacked so that they can be changed.
struct Schedule {
  Schedule() = default;
  explicit Schedule(ScheduleAttr attr) { amend(attr); }

  /// Takes over each field that `attr` sets.
  void amend(ScheduleAttr attr);
  ScheduleAttr toAttr(MLIRContext *context) const;
  LogicalResult verify(function_ref<InFlightDiagnostic()> emitError) const;

  /// Whether its only role has one warp. Each warp of a CTA then runs that role
  /// for a work item of its own, and keeps all tiles in registers.
  bool isPerWarp() const;

  /// The role that has this step, or null.
  RoleAttr findRole(StringRef step) const;
  /// Every anchor that it mentions.
  SmallVector<StringAttr> getAnchors() const;

  StringAttr name;
  std::optional<int64_t> rows, keys, parts;
  BoolAttr packHeads, splitKeys, persistent, dynamic, overlapItems;
  std::optional<int64_t> cluster, earlyColumns, rescaleSlack, polynomial;
  BoolAttr l2Order, l2Hints;
  ArrayAttr swapAb, roles, rings, alternatives;
  std::optional<int64_t> speed;
};

/// Gives `kernel` what is left to apply, which may be nothing.
void setSchedule(KernelOp kernel, const Schedule &schedule);

/// Removes one field from the kernel's schedule and returns it, so that running
/// a pass twice applies it once.
template <typename Field>
Field takeFromSchedule(KernelOp kernel, Field Schedule::*field) {
  Schedule schedule(kernel.getScheduleAttr());
  Field value = std::exchange(schedule.*field, Field());
  if (value)
    setSchedule(kernel, schedule);
  return value;
}

} // namespace mlir::fa4::tile

#endif // FA4_DIALECT_TILE_IR_TILE_H
