// Makes the compiler's dialects and passes known to MLIR.

#ifndef FA4_INITALL_H
#define FA4_INITALL_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::fa4 {

/// Adds our dialects, the upstream ones that we read or produce, and the
/// interfaces that lower and translate them.
void registerAllDialects(DialectRegistry &registry);

/// Registers our passes and pipelines by name.
void registerAllPasses();

/// Registers by name the upstream passes that our pipelines use. A tool that
/// already has all of MLIR's does not need this.
void registerUpstreamPasses();

} // namespace mlir::fa4

#endif // FA4_INITALL_H
