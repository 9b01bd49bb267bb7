// An opt tool with fa4's dialects, and a pipeline of its own that uses fa4's.

#include "fa4/Conversion/LinalgToFA4/Passes.h"
#include "fa4/InitAll.h"
#include "fa4/Pipelines/Pipeline.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

int main(int argc, char **argv) {
  DialectRegistry registry;
  fa4::registerAllDialects(registry);
  fa4::registerAllPasses();
  PassPipelineRegistration<>("my-pipeline",
                             "Find attention, and compile it for Hopper",
                             [](OpPassManager &passes) {
                               passes.addPass(fa4::createRaisePass());
                               fa4::buildPipeline(passes, "sm_90a");
                             });
  return asMainReturnCode(MlirOptMain(argc, argv, "my-opt", registry));
}
