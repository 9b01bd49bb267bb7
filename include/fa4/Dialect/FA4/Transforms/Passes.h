// Passes on the public dialect.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_PASSES_H
#define FA4_DIALECT_FA4_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fa4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Dialect/FA4/Transforms/Passes.h.inc"

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_TRANSFORMS_PASSES_H
