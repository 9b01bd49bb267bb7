// The one reader of users' MLIR, as text or bytecode.
//
// Both functions return a buffer that is safe to hand to MLIR's parser, or an
// error whose message is a whole diagnostic: "in.mlir:1:1: error: ...".

#ifndef FA4_SUPPORT_SOURCE_H
#define FA4_SUPPORT_SOURCE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fa4 {

/// MLIR's parser and printer recurse, so deeper input could overflow the stack.
constexpr unsigned kMaxNesting = 256;

/// Copies `contents`, which diagnostics call `name`. Drops a UTF-8 byte order
/// mark, and refuses other encodings and nesting beyond `kMaxNesting`.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readSource(llvm::StringRef contents, llvm::StringRef name);

/// The same for a file, or for standard input if `path` is "-".
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readSourceFile(llvm::StringRef path);

} // namespace mlir::fa4

#endif // FA4_SUPPORT_SOURCE_H
