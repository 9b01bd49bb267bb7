// The part of upstream MLIR that is linked into the compiler.

#ifndef FA4_LIB_PIPELINES_UPSTREAM_H
#define FA4_LIB_PIPELINES_UPSTREAM_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::fa4 {

void registerUpstreamDialects(DialectRegistry &registry);

} // namespace mlir::fa4

#endif // FA4_LIB_PIPELINES_UPSTREAM_H
