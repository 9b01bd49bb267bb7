// The frame of a kernel in which each warp applies a mask to one tile of rows.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_MASKS_ROWTILEKERNEL_H
#define FA4_LIB_CONVERSION_FA4TOTILE_MASKS_ROWTILEKERNEL_H

#include "Masks/RowsMask.h"
#include "Sequences/Sequences.h"

namespace mlir::fa4 {

/// A tile has so many queries, of so many heads.
struct RowTiling {
  int64_t queries, heads;
};

/// The kernel's output is `[batch, heads, row tiles, ...]`, with a batch or
/// heads of 1 where all would be the same.
class RowTileKernel {
public:
  RowTileKernel(Launch &launch, const SequenceOperands &operands,
                const Mask &mask, RowTiling tiling);

  /// Adds the output, after all inputs.
  Value addOutput(Type element, Value columns);

  /// Finds the tile of this number. The warp ends here if there is none.
  void findRows(Value number);

  /// The number, in a tiling of `queries`, of the tile that holds `query`.
  Value numberTile(Value query, int64_t queries);

  /// Launches so many warps for each tile, and gives the output.
  Value finish(Value warpsPerTile);

  Captures captures;
  Rows rows;
  /// The tile's first three indices in the output.
  SmallVector<Value> place;

private:
  Launch &launch;
  const SequenceOperands &operands;
  const Mask &mask;
  RowTiling tiling;
  Value query, key, output;
  IndexOperands index;
  Span span;
  SmallVector<Size> sizes;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_MASKS_ROWTILEKERNEL_H
