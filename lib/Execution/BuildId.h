// Identifies this build of the compiler.

#ifndef FA4_LIB_EXECUTION_BUILDID_H
#define FA4_LIB_EXECUTION_BUILDID_H

#include "llvm/ADT/StringRef.h"

namespace mlir::fa4 {

/// The linker's hash of the binary that holds this code, or nothing if it was
/// linked without one. It is read from memory: the file may since have changed.
llvm::StringRef getBuildId();

} // namespace mlir::fa4

#endif // FA4_LIB_EXECUTION_BUILDID_H
