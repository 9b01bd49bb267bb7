// Calls an entry point on buffers in host memory.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_STAGING_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_STAGING_H

#include "RuntimeBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fa4 {

/// On a function, names a declaration that should do the same on memrefs.
constexpr StringLiteral kStagedAttrName = "fa4_host.staged";

/// Gives a body to that declaration, if `source` names one.
LogicalResult emitStaging(func::FuncOp source, SymbolTable &symbols,
                          RuntimeBuilder &runtime);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_STAGING_H
