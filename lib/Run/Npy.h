// Reads and writes NumPy's .npy files.

#ifndef FA4_LIB_RUN_NPY_H
#define FA4_LIB_RUN_NPY_H

#include "HostTensor.h"

namespace mlir::fa4 {

/// Reads a tensor of `element`: either its very bytes or, for a float type of
/// 16 bits or more, other floats, which are rounded.
llvm::Expected<HostTensor> readNpy(StringRef path, Type element);

/// Writes bf16, which NumPy lacks, as f32, and narrower floats as bytes.
llvm::Error writeNpy(StringRef path, const HostTensor &tensor);

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_NPY_H
