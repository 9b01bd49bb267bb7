// The whole compiler as one list of passes.

#ifndef FA4_PIPELINES_PIPELINE_H
#define FA4_PIPELINES_PIPELINE_H

#include "fa4/Pipelines/HostPipeline.h"

namespace mlir::fa4 {

/// Lowers fa4 ops to kernels for `chip`, and their functions to C entry points.
void buildPipeline(OpPassManager &pm, StringRef chip, HostOptions options = {});

/// Registers `buildPipeline` as --fa4-pipeline.
void registerPipeline();

} // namespace mlir::fa4

#endif // FA4_PIPELINES_PIPELINE_H
