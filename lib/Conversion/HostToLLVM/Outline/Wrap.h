// Bufferizes one fa4 op ahead of the host compiler.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_WRAP_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_WRAP_H

#include "mlir/IR/Operation.h"

namespace mlir::fa4 {

/// Replaces `op` by an `fa4.on_buffers`, between conversions from and to
/// tensors. The transposes around it become strides.
void wrapInBuffers(Operation *op, bool updatesInPlace);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_WRAP_H
