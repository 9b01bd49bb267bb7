// What upstream's passes need to know of the public ops.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_INTERFACES_H
#define FA4_DIALECT_FA4_TRANSFORMS_INTERFACES_H

#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// For `--resolve-shaped-type-result-dims` and the like.
void registerShapeModels(DialectRegistry &registry);

/// For `--one-shot-bufferize` and `--gpu-async-region`.
void registerBufferizationModels(DialectRegistry &registry);

/// For `transform.structured.tile_using_for` and the like.
void registerTilingModels(DialectRegistry &registry);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_TRANSFORMS_INTERFACES_H
