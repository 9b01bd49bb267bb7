// From roles and channels to the code of one thread.

#ifndef FA4_CONVERSION_PIPETONVGPU_PASSES_H
#define FA4_CONVERSION_PIPETONVGPU_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fa4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Conversion/PipeToNVGPU/Passes.h.inc"

} // namespace mlir::fa4

#endif // FA4_CONVERSION_PIPETONVGPU_PASSES_H
