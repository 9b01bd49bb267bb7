// The passes from `fa4` ops to kernels in the LLVM and NVVM dialects.

#ifndef FA4_PIPELINES_KERNELPIPELINE_H
#define FA4_PIPELINES_KERNELPIPELINE_H

#include "mlir/Pass/PassManager.h"

namespace mlir::fa4 {

/// Where the pipeline can stop, in order. docs/walkthrough.md shows each.
enum class Level : uint8_t {
  FA4,
  Work,
  Tile,
  Rewritten,
  Pipe,
  Pipelined,
  Allocated,
  NVGPU,
  NVVM,
  /// The host pipeline takes NVVM to this level.
  Host
};

/// Each pass leaves alone what it has done before, so the pipeline also takes
/// IR that was printed between two of them. The passes that select schedules
/// get the tuning table that FA4_TUNING_TABLE names now.
void buildKernelPipeline(OpPassManager &pm, StringRef chip,
                         Level last = Level::NVVM);

/// Registers each of those passes by itself, and --fa4-tile.
void registerKernelPasses();

} // namespace mlir::fa4

#endif // FA4_PIPELINES_KERNELPIPELINE_H
