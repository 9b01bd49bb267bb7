// Replaces an `fa4.on_buffers` by calls of a function that has its body.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_CALLS_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_CALLS_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::fa4 {

/// The new functions are named after `caller`.
LogicalResult callOnHost(OnBuffersOp op, StringRef caller,
                         SymbolTable &symbols);
LogicalResult callOnDevice(OnBuffersOp op, StringRef caller,
                           SymbolTable &symbols);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_CALLS_H
