// Jumps out of LLVM's fatal error handler. CrashRecoveryContext does the same,
// but only by taking over the process's signal handlers.

#include "FatalErrors.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/SaveAndRestore.h"

#include <csetjmp>
#include <mutex>

static thread_local std::jmp_buf *landing = nullptr;
static thread_local std::string fatalReason;

static void onFatalError(void *, const char *reason, bool) {
  if (!landing) {
    llvm::errs() << "LLVM ERROR: " << reason << "\n";
    return;
  }
  fatalReason = reason;
  std::longjmp(*landing, 1);
}

llvm::Error mlir::fa4::catchFatalErrors(llvm::function_ref<void()> body) {
  // The handler is that of our private copy of LLVM, and nobody else's.
  static std::once_flag once;
  std::call_once(once, [] { llvm::install_fatal_error_handler(onFatalError); });

  std::jmp_buf here;
  llvm::SaveAndRestore scope(landing, &here);
  if (setjmp(here))
    return llvm::createStringError(fatalReason);
  body();
  return llvm::Error::success();
}
