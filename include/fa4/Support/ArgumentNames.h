// Recovers the names that MLIR's parser drops, for run-time errors to use.

#ifndef FA4_SUPPORT_ARGUMENTNAMES_H
#define FA4_SUPPORT_ARGUMENTNAMES_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::fa4 {

/// Gives the function argument that `sources` spells `%q` the location
/// `"q"(...)`. `module` was parsed from the main file of `sources`.
void nameArguments(ModuleOp module, llvm::SourceMgr &sources);

} // namespace mlir::fa4

#endif // FA4_SUPPORT_ARGUMENTNAMES_H
