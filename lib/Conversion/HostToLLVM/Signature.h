// Works out what callers must know of a function, and keeps it for later.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_SIGNATURE_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_SIGNATURE_H

#include "fa4/Conversion/HostToLLVM/EntryPoint.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::fa4 {

/// `source` has no obstacle.
EntryPoint describeEntryPoint(func::FuncOp source);

/// The inverse of `getEntryPoints`.
void recordEntryPoint(const EntryPoint &entry, LLVM::LLVMFuncOp func);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_SIGNATURE_H
