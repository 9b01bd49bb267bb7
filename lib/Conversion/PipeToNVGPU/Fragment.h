// The part of a tile that one thread holds.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_FRAGMENT_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_FRAGMENT_H

#include "fa4/Dialect/Pipe/IR/Pipe.h"
#include "fa4/Target/Chip.h"

namespace mlir::fa4::pipe {

using Registers = SmallVector<Value>;

/// A small matrix, stored row by row. Elements narrower than 32 bits are packed
/// into i32 words, first element lowest; only a row vector of i1 is not.
struct Fragment {
  explicit Fragment(Value tile)
      : type(tile::getTileType(tile)),
        layout(cast<LayoutAttr>(type.getEncoding())),
        isWgmma(layout.getKind() == LayoutKind::Wgmma),
        threadsPerRow(isWgmma ? 4 : 1), bits(type.getElementTypeBitWidth()),
        rows(isWgmma ? 2
                     : type.getDimSize(0) / (layout.getWarps() * kWarpThreads)),
        columns(type.getRank() == 1 ? 1 : type.getDimSize(1) / threadsPerRow),
        isPacked(bits < 32 && (bits > 1 || type.getRank() == 2)),
        registersPerRow(isPacked ? llvm::divideCeilSigned(columns * bits, 32)
                                 : columns) {}

  int64_t size() const { return rows * registersPerRow; }

  ArrayRef<Value> getRow(ArrayRef<Value> registers, int64_t row) const {
    return registers.slice(row * registersPerRow, registersPerRow);
  }

  /// How far the fragment's row or column is from its first one, in the tile.
  int64_t getRowOffset(int64_t row) const {
    return row * (isWgmma ? 8 : layout.getWarps() * kWarpThreads);
  }
  int64_t getColumnOffset(int64_t column) const {
    return isWgmma ? column / 2 * 8 + column % 2 : column;
  }

  RankedTensorType type;
  LayoutAttr layout;
  bool isWgmma;
  int64_t threadsPerRow, bits, rows, columns;
  bool isPacked;
  int64_t registersPerRow;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_FRAGMENT_H
