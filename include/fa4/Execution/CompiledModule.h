// A compiled module, as plain bytes that can be cached and loaded.

#ifndef FA4_EXECUTION_COMPILEDMODULE_H
#define FA4_EXECUTION_COMPILEDMODULE_H

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace mlir::fa4 {

struct CompiledModule {
  /// Host code with the kernels embedded.
  std::string object;
  std::string ptx;
  /// As `fa4ModuleGetSignatures` describes them.
  std::string signatures;
  /// What compiling printed. The caller, who owns the handler, fills it in.
  std::string warnings;
};

/// Runs the whole pipeline on `module`, which is left in its converted form.
FailureOr<CompiledModule> compileModule(ModuleOp module, StringRef chip,
                                        bool withCubin);

} // namespace mlir::fa4

#endif // FA4_EXECUTION_COMPILEDMODULE_H
