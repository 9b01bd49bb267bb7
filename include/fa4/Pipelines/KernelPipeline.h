// The passes from `fa4` ops to kernels in the LLVM and NVVM dialects.

#ifndef FA4_PIPELINES_KERNELPIPELINE_H
#define FA4_PIPELINES_KERNELPIPELINE_H

#include "mlir/Pass/PassManager.h"

namespace mlir::fa4 {

/// Each pass leaves alone what it has done before, so the pipeline also takes
/// IR that was printed between two of them.
void buildKernelPipeline(OpPassManager &pm, StringRef chip);

/// Registers each of those passes by itself.
void registerKernelPasses();

} // namespace mlir::fa4

#endif // FA4_PIPELINES_KERNELPIPELINE_H
