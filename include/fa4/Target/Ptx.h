// Translates a lowered gpu.module to LLVM IR and to PTX.

#ifndef FA4_TARGET_PTX_H
#define FA4_TARGET_PTX_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

#include <string>

namespace mlir::fa4 {

/// The PTX of `module`, which holds only `llvm` and `nvvm` ops, for the chip of
/// its `#nvvm.target`. The same module always gives the same bytes. Nothing is
/// linked in, so a call to an undefined function is an error.
FailureOr<std::string> translateToPtx(gpu::GPUModuleOp module);

/// The optimized LLVM IR, as text, from which `translateToPtx` generates code.
FailureOr<std::string> translateToKernelIR(gpu::GPUModuleOp module);

} // namespace mlir::fa4

#endif // FA4_TARGET_PTX_H
