// The passes that turn host functions into C entry points.

#ifndef FA4_CONVERSION_HOSTTOLLVM_PASSES_H
#define FA4_CONVERSION_HOSTTOLLVM_PASSES_H

#include "fa4/Conversion/HostToLLVM/Abi.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fa4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Conversion/HostToLLVM/Passes.h.inc"

} // namespace mlir::fa4

#endif // FA4_CONVERSION_HOSTTOLLVM_PASSES_H
