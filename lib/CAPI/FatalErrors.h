// Keeps LLVM's fatal errors from ending the process that loaded us.

#ifndef FA4_LIB_CAPI_FATALERRORS_H
#define FA4_LIB_CAPI_FATALERRORS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace mlir::fa4 {

/// Runs `body`. LLVM gives up, for one, on a hand-written instruction that the
/// chip lacks; that becomes the returned error, and what `body` held is leaked.
llvm::Error catchFatalErrors(llvm::function_ref<void()> body);

} // namespace mlir::fa4

#endif // FA4_LIB_CAPI_FATALERRORS_H
