// Finds a program's kernels and the chip that they are for.

#include "fa4/Target/KernelModule.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::fa4;

gpu::GPUModuleOp fa4::createKernelModule(ModuleOp program, const Chip &chip) {
  auto b = OpBuilder::atBlockEnd(program.getBody());
  // Upstream's verifier wrongly refuses tcgen05 on sm_103a.
  Attribute target = NVVM::NVVMTargetAttr::get(
      b.getContext(), /*optLevel=*/3, "nvptx64-nvidia-cuda", chip.name,
      chip.ptxFeature, nullptr, nullptr, /*verifyTarget=*/false);
  return gpu::GPUModuleOp::create(b, program.getLoc(), kKernelModuleName,
                                  b.getArrayAttr(target));
}

FailureOr<gpu::GPUModuleOp> fa4::findKernelModule(ModuleOp program) {
  SmallVector<gpu::GPUModuleOp> modules;
  program.walk<WalkOrder::PreOrder>([&](gpu::GPUModuleOp module) {
    modules.push_back(module);
    return WalkResult::skip();
  });
  if (modules.size() > 1)
    return emitError(modules[1].getLoc())
           << "expected all kernels in one gpu.module, but got @"
           << modules[0].getName() << " and @" << modules[1].getName();
  return modules.empty() ? nullptr : modules.front();
}

const Chip *fa4::chooseChip(ModuleOp program,
                            std::optional<StringRef> requested) {
  const Chip *chip = lookupChip(requested.value_or(kDefaultChip),
                                [&] { return emitError(program.getLoc()); });
  if (!chip)
    return nullptr;
  FailureOr<gpu::GPUModuleOp> kernels = findKernelModule(program);
  if (failed(kernels))
    return nullptr;
  if (!*kernels || !kernels->getTargetsAttr())
    return chip;

  const Chip *named = getChip(*kernels);
  if (named && requested && named != chip) {
    emitError(kernels->getLoc())
        << "expected kernels for the requested chip " << chip->name
        << ", but got ones for " << named->name;
    return nullptr;
  }
  return named;
}

gpu::GPUModuleOp fa4::getKernelModule(ModuleOp module, Operation *op,
                                      const Chip &chip) {
  if (op->getParentOfType<ModuleOp>() != module) {
    emitError(op->getLoc(),
              "an fa4 op is in a nested module; run the pipeline on that");
    return nullptr;
  }
  if (Operation *existing = module.lookupSymbol(kKernelModuleName)) {
    auto kernels = dyn_cast<gpu::GPUModuleOp>(existing);
    if (!kernels) {
      existing->emitError("the name '")
          << kKernelModuleName << "' is reserved for the module of kernels";
      return nullptr;
    }
    const Chip *theirs = getChip(kernels);
    if (theirs && theirs != &chip)
      kernels.emitError("expected kernels for ")
          << chip.name << ", got " << theirs->name;
    return theirs == &chip ? kernels : nullptr;
  }
  return createKernelModule(module, chip);
}
