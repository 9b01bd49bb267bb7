// Runs the linalg that defines a function's meaning, on the CPU.

#ifndef FA4_LIB_RUN_REFERENCE_H
#define FA4_LIB_RUN_REFERENCE_H

#include "HostTensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fa4 {

/// The results of `source` on `inputs`. Attention's outputs come back as f32,
/// so that their rounding does not count as the kernel's error.
llvm::Expected<std::vector<HostTensor>>
computeReference(func::FuncOp source, ArrayRef<HostTensor> inputs);

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_REFERENCE_H
