// What `fa4-opt --emit` does: compiles a program to one artifact.

#ifndef FA4_LIB_DRIVER_EMIT_H
#define FA4_LIB_DRIVER_EMIT_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fa4 {

enum class Artifact {
  Ptx,
  Cubin,
  KernelIR,
  Object,
  Header,
  /// These are MLIR, at each level of the compiler.
  FA4,
  Work,
  Tile,
  Rewritten,
  Pipe,
  Pipelined,
  Allocated,
  NVGPU,
  HostIR
};

struct EmitOptions {
  Artifact artifact;
  std::optional<StringRef> chip;
  /// mlir-opt's flags. The passes that they name run before ours.
  const MlirOptMainConfig &config;
  /// Whether PTX names the source line of each instruction.
  bool lineInfo = false;
};

/// Compiles `source`, which may be at any level down to lowered kernels, and
/// prints diagnostics to standard error.
FailureOr<std::string> emit(std::unique_ptr<llvm::MemoryBuffer> source,
                            const DialectRegistry &registry,
                            const EmitOptions &options);

} // namespace mlir::fa4

#endif // FA4_LIB_DRIVER_EMIT_H
