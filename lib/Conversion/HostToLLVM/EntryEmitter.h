// Writes the C functions of one entry point.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_ENTRYEMITTER_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_ENTRYEMITTER_H

#include "EntryBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fa4 {

/// Appends the entry point of `source` and its two companions to `functions`.
/// They still hold the source's `arith` ops. `source` has no obstacle.
LogicalResult emitEntryPoint(func::FuncOp source, RuntimeBuilder &runtime,
                             SmallVectorImpl<DetachedFunc> &functions);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_ENTRYEMITTER_H
