// The whole compiler as one list of passes.

#include "fa4/Pipelines/Pipeline.h"

#include "fa4/Conversion/HostToLLVM/Passes.h"
#include "fa4/Pipelines/KernelPipeline.h"
#include "fa4/Target/Chip.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

void fa4::buildPipeline(OpPassManager &pm, StringRef chip,
                        HostOptions options) {
  if (!options.standalone)
    pm.addPass(createOutlinePass());
  buildKernelPipeline(pm, chip);
  buildHostPipeline(pm, options);
}

namespace {
struct Options : PassPipelineOptions<Options> {
  Option<std::string> chip{*this, "chip",
                           llvm::cl::desc("sm_100a, sm_103a or sm_90a"),
                           llvm::cl::init(fa4::kDefaultChip.str())};
  Option<bool> cubin{
      *this, "cubin", llvm::cl::init(true),
      llvm::cl::desc("Run ptxas. The simulator needs only the PTX")};
};
} // namespace

void fa4::registerPipeline() {
  PassPipelineRegistration<Options>(
      "fa4-pipeline", "Compile fa4 ops to kernels, launched by LLVM host code",
      [](OpPassManager &pm, const Options &options) {
        buildPipeline(pm, options.chip, {options.cubin});
      });
}
