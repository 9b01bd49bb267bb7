// Emits the object file and the C header of a module's entry points.

#ifndef FA4_TARGET_HOSTCODE_H
#define FA4_TARGET_HOSTCODE_H

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace mlir::fa4 {

/// A position-independent object for this machine's architecture, which needs
/// only libfa4rt. `module` has been through the standalone host pipeline.
FailureOr<std::string> emitObject(ModuleOp module);

/// Declares what `emitObject` defines.
std::string emitHeader(ModuleOp module);

/// Registers this machine's LLVM back end. Any thread may call it, repeatedly.
void initializeHostTarget();

} // namespace mlir::fa4

#endif // FA4_TARGET_HOSTCODE_H
