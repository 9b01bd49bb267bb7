// Moves a dot's accumulation out of the MMA, and into registers.

#ifndef FA4_LIB_DIALECT_TILE_TRANSFORMS_SUMOUTSIDE_H
#define FA4_LIB_DIALECT_TILE_TRANSFORMS_SUMOUTSIDE_H

#include "fa4/Dialect/Tile/IR/Tile.h"

namespace mlir::fa4::tile {

/// The `fa4_tile.scale_rows` that gives only `dot` its accumulator, or null.
inline ScaleRowsOp findUpdate(DotOp dot) {
  auto update =
      dot.getAcc() ? dot.getAcc().getDefiningOp<ScaleRowsOp>() : nullptr;
  return update && update->hasOneUse() && !update.getAddend() ? update
                                                              : nullptr;
}

/// Makes `dot` start from zero, and `update` add the product.
inline void sumOutside(DotOp dot, ScaleRowsOp update) {
  dot.getAccMutable().clear();
  dot.replaceAllUsesWith(update.getResult());
  update->moveAfter(dot);
  update.setMostlyOnes(false);
  update.getAddendMutable().assign(dot);
}

} // namespace mlir::fa4::tile

#endif // FA4_LIB_DIALECT_TILE_TRANSFORMS_SUMOUTSIDE_H
