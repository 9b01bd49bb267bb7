// Replaces launched kernel modules with their PTX and cubins.

#include "fa4/Conversion/HostToLLVM/Passes.h"

#include "Legality.h"
#include "fa4/Target/LineInfo.h"
#include "fa4/Target/Ptx.h"
#include "fa4/Target/Ptxas.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_EMBEDKERNELSPASS
#include "fa4/Conversion/HostToLLVM/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

static LogicalResult embed(gpu::GPUModuleOp kernels, bool withCubin) {
  const Chip *chip = getChip(kernels);
  if (!chip)
    return failure();
  // The PTX is for the simulator, whose reports name lines. Given them, ptxas
  // would make another cubin.
  attachLineInfo(kernels);
  FailureOr<std::string> ptx = translateToPtx(kernels);
  if (failed(ptx))
    return failure();

  OpBuilder b(kernels);
  SmallVector<Attribute> objects;
  auto addObject = [&](gpu::CompilationTarget format, StringRef bytes) {
    objects.push_back(b.getAttr<gpu::ObjectAttr>(
        kernels.getTargetsAttr()[0], format, b.getStringAttr(bytes),
        /*properties=*/nullptr, /*kernels=*/nullptr));
  };
  addObject(gpu::CompilationTarget::Assembly, *ptx);
  if (withCubin) {
    FailureOr<Cubin> cubin =
        assemble(removeLineInfo(*ptx), *chip, kernels.getLoc());
    if (failed(cubin))
      return failure();
    addObject(gpu::CompilationTarget::Binary, cubin->bytes);
  }
  gpu::BinaryOp::create(b, kernels.getLoc(), kernels.getName(),
                        /*offloadingHandler=*/nullptr, objects);
  kernels.erase();
  return success();
}

namespace {
struct EmbedKernels : fa4::impl::EmbedKernelsPassBase<EmbedKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (StringAttr name : getLaunchedModules(module))
      if (auto kernels = module.lookupSymbol<gpu::GPUModuleOp>(name))
        if (failed(embed(kernels, cubin)))
          return signalPassFailure();
  }
};
} // namespace
