// Where a tile, and each thread's rows of it, lie in a view.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_COPIES_ADDRESSES_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_COPIES_ADDRESSES_H

#include "Emitter/Emitter.h"

namespace mlir::fa4::pipe {

Value offsetBy(Emitter &e, Value pointer, LLVM::GEPArg bytes);

/// `index` steps along one axis, as an i64.
Value getByteOffset(Emitter &e, Value view, size_t axis, Value index);

/// With `aligned`, the host refuses a view whose rows are not.
Value getAddress(Emitter &e, Value view, ArrayRef<Value> indices,
                 bool aligned = false);

/// Whether `indices`, which are for the first axes, are all within the view.
Value isInView(Emitter &e, Value view, ArrayRef<Value> indices);

/// Loads under a predicate, from memory that no running kernel writes. A branch
/// for each element would take long to compile, and could not leave a loop.
/// `otherwise` may be null.
Value loadIf(Emitter &e, Value condition, Value pointer, Type type,
             Value otherwise);

/// The page of a token of `sequence`, or -1 if the table has no such entry.
Value lookUpPage(Emitter &e, Value table, Value sequence, Value token,
                 int64_t pageSize);

/// Where one row of a tile starts in its view, and whether the op wants it.
struct RowPlace {
  Registers indices;
  Value isValid;
};

/// Limits on indices, with one comparison for each index however many it has.
class Bounds {
public:
  void requireBelow(Emitter &e, Value index, Value limit);
  Value check(Emitter &e) const;

private:
  /// Pairs of an index and its least limit.
  SmallVector<std::pair<Value, Value>> limits;
};

/// The lowered operands of a load, a store or a copy.
struct Window {
  template <typename Op>
  Window(Emitter &e, Op op, RankedTensorType tile)
      : view(op.getView()), indices(e.scalars(op.getIndices())),
        pieces(e.scalars(op.getPieces())),
        valid(op.getValid() ? e.scalar(op.getValid()) : nullptr),
        axis(static_cast<int64_t>(op.getAxis())),
        pieceRows(tile.getDimSize(0) / countPieces()) {
    if (DenseI64ArrayAttr packed = op.getPackedAttr()) {
      pieceRows = packed[0];
      heads = packed[1];
      isPacked = true;
    }
    if constexpr (llvm::is_one_of<Op, tile::LoadOp, CopyInOp>::value)
      table = op.getTable();
  }

  /// Whether the rows of each piece are a fixed stride apart.
  bool isStrided() const { return !table && !isPacked; }
  /// For any window. `getRow` builds the number of the tile's row.
  RowPlace locateRow(Emitter &e, function_ref<Value()> getRow) const;

  /// The first or second half of the rows of one piece, as a tile of its own.
  Window getHalf(Emitter &e, int64_t piece, ScalarBuilder::Int half) const;

  int64_t countPieces() const { return tile::countPieces(pieces); }
  /// The indices of a piece's first element.
  Registers getStart(Emitter &e, ScalarBuilder::Int piece) const;
  /// How many of a piece's rows are valid and in the view. One that starts
  /// outside the view has none.
  Value countRows(Emitter &e, int64_t piece) const;
  /// `RowAccess::inWhole` needs these bounds, and a stride below 2^32.
  void requireWhole(Emitter &e, Bounds &bounds) const;
  Value hasShortStride(Emitter &e) const;
  /// The low word of the bytes from row to row, and what they are if the view
  /// has no gaps.
  Value getRowStride(Emitter &e) const;
  std::optional<int64_t> getDenseRowStride() const;

  Value view;
  Registers indices, pieces;
  /// Each may be null.
  Value valid, table;
  /// A piece covers `pieceRows` of `axis`, each with so many `heads`.
  int64_t axis, pieceRows, heads = 1;
  bool isPacked = false;
};

/// What an op says of its view.
struct Arrangement {
  bool isAligned, isInterleaved;
};

/// Where one row of a fragment lies in a view.
class RowAccess {
public:
  /// For a load or a store.
  static RowAccess along(Emitter &e, const Window &window,
                         const Fragment &fragment, int64_t row,
                         Arrangement arrangement);
  /// The same for each row, with less arithmetic and no checks.
  static std::vector<RowAccess> inWhole(Emitter &e, const Window &window,
                                        const Fragment &fragment,
                                        Arrangement arrangement, Value stride);
  /// For a gather or a scatter.
  static RowAccess indexed(Emitter &e, Value view, ValueRange indices,
                           const Fragment &fragment, int64_t row,
                           Arrangement arrangement);

  /// Whether each group of columns is aligned to its size, in every row of the
  /// view.
  Value isEveryGroupAligned();

  Value getPointer(int64_t column);
  Value isColumnInRange(int64_t column);

  Value inRange;
  /// How many elements one instruction can move, given the alignment.
  int64_t group = 1;
  bool isAligned = false;

private:
  RowAccess(Emitter &e, Value view, const Fragment &fragment,
            Arrangement arrangement);

  /// Adds the thread's own first column to the tile's, the last of `indices`.
  void findColumns(Registers &indices);
  /// Leaves to `getPointer` the indices that interleaving mixes.
  void deferInterleaved(Registers &indices, Value row);

  Emitter &e;
  Value view;
  const Fragment &fragment;
  Arrangement arrangement;
  int64_t bytes;
  bool columnsFit = true;
  Value pointer, startColumn, firstColumn, token;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_COPIES_ADDRESSES_H
