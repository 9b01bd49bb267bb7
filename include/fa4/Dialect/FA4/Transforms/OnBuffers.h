// Wraps an op on tensors in one on buffers.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_ONBUFFERS_H
#define FA4_DIALECT_FA4_TRANSFORMS_ONBUFFERS_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Dialect/FA4/Transforms/Strides.h"

namespace mlir::fa4 {

/// Gives the buffer that holds a tensor, or null on failure.
using GetInput = function_ref<Value(Value tensor)>;
/// Gives the buffer that a result is to be written to, or null on failure.
using GetOut = function_ref<Value(OpResult result, const MixedSizes &sizes)>;

/// Builds an `fa4.on_buffers`, and gives a buffer for each result of `op`,
/// which is null if that is not needed. Constant tensors move into its body.
FailureOr<SmallVector<Value>> buildOnBuffers(OpBuilder &b, Operation *op,
                                             GetInput getInput, GetOut getOut);

/// The operand whose buffer `result` may take over, or null.
OpOperand *getUpdatedOperand(OpResult result);

/// The sizes that are values.
SmallVector<Value> getDynamicSizes(const MixedSizes &sizes);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_TRANSFORMS_ONBUFFERS_H
