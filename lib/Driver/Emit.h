// What `fa4-opt --emit` does: compiles a program to one artifact.

#ifndef FA4_LIB_DRIVER_EMIT_H
#define FA4_LIB_DRIVER_EMIT_H

#include "fa4/Pipelines/KernelPipeline.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fa4 {

enum class Artifact { Ptx, Cubin, KernelIR, Object, Header, MLIR };

struct EmitOptions {
  Artifact artifact;
  std::optional<StringRef> chip;
  /// mlir-opt's flags. The passes that they name run before ours.
  const MlirOptMainConfig &config;
  /// Whether PTX names the source line of each instruction.
  bool lineInfo = false;
  /// Where to stop, if the artifact is MLIR.
  Level level = Level::NVVM;
};

/// Compiles `source`, which may be at any level down to lowered kernels, and
/// prints diagnostics to standard error.
FailureOr<std::string> emit(std::unique_ptr<llvm::MemoryBuffer> source,
                            const DialectRegistry &registry,
                            const EmitOptions &options);

} // namespace mlir::fa4

#endif // FA4_LIB_DRIVER_EMIT_H
