// The passes that follow the kernel pipeline and produce host code.

#ifndef FA4_PIPELINES_HOSTPIPELINE_H
#define FA4_PIPELINES_HOSTPIPELINE_H

#include "fa4/Conversion/HostToLLVM/Abi.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::fa4 {

struct HostOptions {
  /// Whether to run ptxas. The simulator needs only the PTX.
  bool cubin = true;
  /// Whether the result goes straight to an object file, so that foreign ops
  /// are errors rather than another compiler's work.
  bool standalone = false;
  /// How fa4 ops are called, unless it is `standalone`.
  Abi abi = Abi::Inferred;
};

/// Embeds the lowered kernels and turns their callers into C entry points.
void buildHostPipeline(OpPassManager &pm, HostOptions options = {});

} // namespace mlir::fa4

#endif // FA4_PIPELINES_HOSTPIPELINE_H
