// Which buffers are on the device, and what an op needs of them there.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_DEVICEMEMORY_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_DEVICEMEMORY_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fa4 {

/// The fa4 ops that take a buffer that is known to be on the device, or a
/// tensor of one.
DenseSet<Operation *> findOpsOnDevice(ModuleOp module);

/// Moves the new buffers that `op` writes to the device. Adds the `gpu.alloc`
/// and `gpu.dealloc` ops that this takes, which have no tokens yet, to
/// `created`.
void allocateOnDevice(OnBuffersOp op, DenseSet<Operation *> &created);

/// Refuses buffers that a kernel would misread. Unless `trustsAllocations`, a
/// `memref.alloc` is in host memory.
LogicalResult verifyOnDevice(OnBuffersOp op, bool trustsAllocations);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_DEVICEMEMORY_H
