// What upstream's passes need to know of the public ops.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_INTERFACES_H
#define FA4_DIALECT_FA4_TRANSFORMS_INTERFACES_H

#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// For `--resolve-shaped-type-result-dims` and the like.
void registerShapeModels(DialectRegistry &registry);

/// For `--one-shot-bufferize`.
void registerBufferizationModels(DialectRegistry &registry);

/// Builds an `fa4.on_buffers` with a result for each one of `op` that is used.
/// Null if `getBuffer` gives null for a tensor.
OnBuffersOp buildOnBuffers(OpBuilder &b, Operation *op,
                           function_ref<Value(Value tensor)> getBuffer);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_TRANSFORMS_INTERFACES_H
