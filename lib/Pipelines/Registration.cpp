// The list of our dialects, passes and pipelines.

#include "fa4/InitAll.h"

#include "Upstream.h"
#include "fa4/Conversion/HostToLLVM/Passes.h"
#include "fa4/Conversion/LinalgToFA4/Passes.h"
#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Dialect/FA4/Transforms/Interfaces.h"
#include "fa4/Dialect/FA4/Transforms/Passes.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Dialect/Pipe/IR/Pipe.h"
#include "fa4/Dialect/Work/IR/Work.h"
#include "fa4/Pipelines/KernelPipeline.h"
#include "fa4/Pipelines/Pipeline.h"

using namespace mlir;

void fa4::registerAllDialects(DialectRegistry &registry) {
  registerUpstreamDialects(registry);
  registry.insert<FA4Dialect>();
  registerShapeModels(registry);
  registerBufferizationModels(registry);
  registerTilingModels(registry);
  registry.insert<host::HostDialect>();
  registry.insert<work::WorkDialect, tile::TileDialect, pipe::PipeDialect>();
}

void fa4::registerAllPasses() {
  registerLinalgToFA4Passes();
  registerFA4Passes();
  registerKernelPasses();
  registerHostToLLVMPasses();
  registerPipeline();
}
