// How a mask that is not solved gets its tiles: one kernel classifies blocks of
// a fixed size, and another lists the tiles of one schedule.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_MASKS_TILEMAP_H
#define FA4_LIB_CONVERSION_FA4TOTILE_MASKS_TILEMAP_H

#include "Masks/KeyTiles.h"
#include "Masks/RowTileKernel.h"

namespace mlir::fa4 {

/// The further bits of a block's class in the map of a finite mask: that it is
/// such a map, and that the terms do there what a causal mask would.
constexpr int64_t kByTerms = 8, kCausalTerms = 4;

/// Added to the number of a listed tile in all of whose blocks they do.
constexpr int64_t kCausalTile = 1 << 30;

/// Gives the result of `fa4.classify`, from a launch before `op`.
Value launchClassifier(Operation *op, const SequenceOperands &operands,
                       const Mask &mask, SymbolTable &kernels);

LogicalResult tileClassify(ClassifyOp op, SymbolTable &kernels);

/// Gives, for each tile of rows, a list of its tiles of so many `keys`. It runs
/// only if `when`, which may be null, holds.
Value launchLister(Operation *op, const SequenceOperands &operands,
                   const Mask &mask, Value map, RowTiling tiling, int64_t keys,
                   SymbolTable &kernels, Value when = nullptr);

/// Reads from a view of those lists the one for `rows`, whose queries lie in
/// `span`.
KeyTiles readKeyTiles(ScalarBuilder &b, Value lists, const Rows &rows,
                      const Span &span, RowTiling tiling);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_MASKS_TILEMAP_H
