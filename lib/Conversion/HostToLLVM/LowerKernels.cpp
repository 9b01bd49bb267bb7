// Runs upstream's conversions on our kernels, and on nobody else's.

#include "fa4/Conversion/HostToLLVM/Passes.h"

#include "mlir/Conversion/ConvertToLLVM/ToLLVMPass.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_LOWERKERNELSPASS
#include "fa4/Conversion/HostToLLVM/Passes.h.inc"

namespace {
struct LowerKernels : impl::LowerKernelsPassBase<LowerKernels> {
  LowerKernels() {
    conversions.addPass(createConvertNVGPUToNVVMPass());
    conversions.addPass(createSCFToControlFlowPass());
    conversions.addPass(createConvertToLLVMPass());
    conversions.addPass(createReconcileUnrealizedCastsPass());
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    conversions.getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (getOperation().getOps<gpu::GPUFuncOp>().empty() &&
        failed(runPipeline(conversions, getOperation())))
      signalPassFailure();
  }

  OpPassManager conversions{gpu::GPUModuleOp::getOperationName()};
};
} // namespace
} // namespace mlir::fa4
