// The passes that follow the kernel pipeline and produce host code.

#include "fa4/Pipelines/HostPipeline.h"

#include "fa4/Conversion/HostToLLVM/Passes.h"

void mlir::fa4::buildHostPipeline(OpPassManager &pm, HostOptions options) {
  if (options.standalone)
    pm.addPass(createIsolateEntryPointsPass());
  pm.addPass(createEmbedKernelsPass({options.cubin}));
  pm.addPass(createConvertHostToLLVMPass());
}
