#include "fa4/Target/Chip.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::fa4;

static constexpr Chip blackwell(StringRef name, bool reducesOnLoad) {
  return {name,
          "blackwell",
          "+ptx88",
          /*sharedBytes=*/232448,
          /*registers=*/65536,
          /*tensorMemoryColumns=*/512,
          /*hasPackedF32=*/true,
          /*hasFp4Convert=*/true,
          /*hasScaledMma=*/true,
          /*transposesFp8=*/true,
          /*sumsFp8InF32=*/true,
          /*hasPairedMma=*/true,
          reducesOnLoad};
}

static constexpr Chip kChips[] = {
    blackwell("sm_100a", /*reducesOnLoad=*/false),
    blackwell("sm_103a", /*reducesOnLoad=*/true),
    {"sm_90a", "hopper", "+ptx86", /*sharedBytes=*/232448, /*registers=*/65536,
     /*tensorMemoryColumns=*/0, /*hasPackedF32=*/false,
     /*hasFp4Convert=*/false, /*hasScaledMma=*/false, /*transposesFp8=*/false,
     /*sumsFp8InF32=*/false, /*hasPairedMma=*/false, /*reducesOnLoad=*/false},
};

ArrayRef<Chip> fa4::getChips() { return kChips; }

const Chip *fa4::lookupChip(StringRef name,
                            function_ref<InFlightDiagnostic()> emitError) {
  for (const Chip &chip : kChips)
    if (chip.name == name)
      return &chip;
  InFlightDiagnostic diag = emitError();
  diag << "unsupported chip '" << name << "', expected one of ";
  llvm::interleaveComma(kChips, diag,
                        [&](const Chip &chip) { diag << chip.name; });
  return nullptr;
}

const Chip *fa4::getChip(Operation *op) {
  auto module = dyn_cast<gpu::GPUModuleOp>(op);
  if (!module)
    module = op->getParentOfType<gpu::GPUModuleOp>();
  ArrayAttr targets = module ? module.getTargetsAttr() : ArrayAttr();
  auto target = targets && targets.size() == 1
                    ? dyn_cast<NVVM::NVVMTargetAttr>(targets[0])
                    : nullptr;
  if (!target) {
    op->emitOpError("must be in a gpu.module with one #nvvm.target");
    return nullptr;
  }
  return lookupChip(target.getChip(), [&] { return op->emitError(); });
}
