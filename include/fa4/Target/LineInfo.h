// The .file and .loc directives that tie PTX to the MLIR that it came from.

#ifndef FA4_TARGET_LINEINFO_H
#define FA4_TARGET_LINEINFO_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

#include <string>

namespace mlir::fa4 {

/// Gives the locations in the lowered `module` the debug scopes without which
/// LLVM drops them. A module that brings debug information is left as it is.
void attachLineInfo(gpu::GPUModuleOp module);

/// The PTX that the module would have given without `attachLineInfo`.
std::string removeLineInfo(StringRef ptx);

} // namespace mlir::fa4

#endif // FA4_TARGET_LINEINFO_H
