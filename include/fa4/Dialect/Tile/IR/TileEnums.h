// The enumerations of the `fa4_tile` dialect, which `Chip` also uses.

#ifndef FA4_DIALECT_TILE_IR_TILEENUMS_H
#define FA4_DIALECT_TILE_IR_TILEENUMS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

#include "fa4/Dialect/Tile/IR/TileEnums.h.inc"

#endif // FA4_DIALECT_TILE_IR_TILEENUMS_H
