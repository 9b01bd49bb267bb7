// Writes a tool's result without ever leaving a partial file.

#ifndef FA4_SUPPORT_OUTPUT_H
#define FA4_SUPPORT_OUTPUT_H

#include "llvm/Support/Error.h"

namespace mlir::fa4 {

/// Replaces the file at `path` atomically. Devices, pipes and "-" (standard
/// output) are written in place. An error's message is a whole diagnostic.
llvm::Error writeOutputFile(llvm::StringRef path, llvm::StringRef contents);

} // namespace mlir::fa4

#endif // FA4_SUPPORT_OUTPUT_H
