// Passes on the public dialect.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_PASSES_H
#define FA4_DIALECT_FA4_TRANSFORMS_PASSES_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fa4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Dialect/FA4/Transforms/Passes.h.inc"

/// Applies `--fa4-build-regions` to one op, and gives the op that replaces it.
AttentionOp buildRegions(AttentionOp op);
ClassifyOp buildRegions(ClassifyOp op);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_TRANSFORMS_PASSES_H
