// Passes over sequential tile programs.

#ifndef FA4_DIALECT_TILE_TRANSFORMS_PASSES_H
#define FA4_DIALECT_TILE_TRANSFORMS_PASSES_H

#include "fa4/Dialect/Tile/IR/Tile.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fa4::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

/// Folds, merges and removes what a rewrite has left over.
void cleanUp(KernelOp kernel);

} // namespace mlir::fa4::tile

#endif // FA4_DIALECT_TILE_TRANSFORMS_PASSES_H
