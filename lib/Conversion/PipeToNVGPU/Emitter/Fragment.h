// The part of a tile that one thread holds.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_EMITTER_FRAGMENT_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_EMITTER_FRAGMENT_H

#include "fa4/Dialect/Pipe/IR/Pipe.h"
#include "fa4/Target/Chip.h"

namespace mlir::fa4::pipe {

using Registers = SmallVector<Value>;

/// A small matrix, stored row by row. Elements narrower than 32 bits are packed
/// into i32 words, first element lowest; only a row vector of i1 is not.
struct Fragment {
  explicit Fragment(Value tile) : Fragment(tile::getTileType(tile)) {}
  explicit Fragment(RankedTensorType type)
      : type(type), layout(cast<LayoutAttr>(type.getEncoding())),
        threadsPerRow(layout.getThreadsPerRow()),
        bits(type.getElementTypeBitWidth()),
        rows(type.getDimSize(0) * threadsPerRow /
             (layout.getWarps() * kWarpThreads)),
        columns(type.getRank() == 1
                    ? 1
                    : getWarpColumns() * layout.getSharing() / threadsPerRow),
        run(isSpread() ? std::min(layout.getRun(), columns) : columns),
        isPacked(bits < 32 && (bits > 1 || type.getRank() == 2)),
        // What was loaded apart stays apart, so that nothing waits for it
        // early.
        packedRun(isInWarp() && bits > 1 ? run : columns),
        registersPerRun(isPacked ? llvm::divideCeilSigned(packedRun * bits, 32)
                                 : packedRun),
        registersPerRow(columns / packedRun * registersPerRun),
        warpStride(getWarpColumns()) {}

  /// For a tile that `op` moves from or to its slot.
  template <typename Op>
  Fragment(Value tile, Op op) : Fragment(tile) {
    if (op.getShares() > 1)
      warpStride =
          getSlotTile(op.getSlot()).getDimSize(1) / layout.getColumnWarps();
  }

  /// Whether several threads share each row.
  bool isSpread() const { return threadsPerRow > 1; }
  bool isTransposed() const {
    return layout.getKind() == LayoutKind::Transposed;
  }
  /// Whether the lanes that share a row are four apart, and not neighbours.
  bool isAcross() const {
    return layout.getKind() == LayoutKind::MmaAcross || isTransposed();
  }
  bool isInWarp() const {
    return layout.getKind() == LayoutKind::MmaAcross ||
           layout.getKind() == LayoutKind::Mma;
  }

  /// How many of the tile's columns one warp has a part of.
  int64_t getWarpColumns() const {
    if (type.getRank() == 1)
      return 1;
    return type.getDimSize(1) /
           (holdsPartialSums(type) ? 1 : layout.getColumnWarps());
  }
  /// Whether other warps have the rest of its rows.
  bool isShared() const { return layout.getColumnWarps() > 1; }

  /// For 16 rows in the accumulator layout: where an instruction's register
  /// `index` is. Instructions alternate between the two rows every two columns.
  int64_t fromInstructionOrder(int64_t index) const {
    int64_t step = bits == 32 ? 2 : 1;
    return index / step % 2 * registersPerRow + index / (2 * step) * step +
           index % step;
  }

  /// For a left factor in the accumulator layout: the four words that one
  /// instruction takes of the `block`-th 16 rows, in its `step`-th contraction.
  SmallVector<Value> getQuarters(ArrayRef<Value> words, int64_t block,
                                 int64_t step) const {
    ArrayRef<Value> top = getRow(words, 2 * block).slice(2 * step);
    ArrayRef<Value> bottom = getRow(words, 2 * block + 1).slice(2 * step);
    return {top[0], bottom[0], top[1], bottom[1]};
  }

  int64_t size() const { return rows * registersPerRow; }

  ArrayRef<Value> getRow(ArrayRef<Value> registers, int64_t row) const {
    return registers.slice(row * registersPerRow, registersPerRow);
  }

  /// Where a column starts among the bits of a row's registers.
  int64_t getBit(int64_t column) const {
    return column / packedRun * registersPerRun * 32 +
           column % packedRun * bits;
  }

  /// How far the fragment's row or column is from its first one, in the tile.
  int64_t getRowOffset(int64_t row) const {
    if (isAcross())
      return row / 2 * 8 + row % 2;
    return row * (isSpread() ? 8 : layout.getWarps() * kWarpThreads);
  }
  int64_t getColumnOffset(int64_t column) const {
    return column / run * run * threadsPerRow / layout.getSharing() +
           column % run;
  }

  RankedTensorType type;
  LayoutAttr layout;
  int64_t threadsPerRow, bits, rows, columns;
  /// How many of the columns are adjacent in the tile.
  int64_t run;
  bool isPacked;
  /// So many columns are packed together, and then a new register starts.
  int64_t packedRun;
  int64_t registersPerRun, registersPerRow;
  /// From the columns of one warp to those of the next.
  int64_t warpStride;
};

/// Where each warp's part of a read, a write or a slice starts in its own
/// columns.
template <typename Op>
int64_t getColumnInShare(Op op) {
  return static_cast<int64_t>(op.getColumn() / op.getShares());
}

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_EMITTER_FRAGMENT_H
