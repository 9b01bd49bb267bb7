// Makes and finds a program's kernels and the chip that they are for.

#ifndef FA4_TARGET_KERNELMODULE_H
#define FA4_TARGET_KERNELMODULE_H

#include "fa4/Target/Chip.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fa4 {

constexpr StringLiteral kKernelModuleName = "fa4_kernels";

/// Appends to `program` an empty module for the kernels of `chip`.
gpu::GPUModuleOp createKernelModule(ModuleOp program, const Chip &chip);

/// The module for the kernels of `op`, created if need be. Reports an error and
/// returns null if it is for another chip, or `op` is not directly in `module`.
gpu::GPUModuleOp getKernelModule(ModuleOp module, Operation *op,
                                 const Chip &chip);

/// The one `gpu.module` in `program`, or null if it has none. Two are an error.
FailureOr<gpu::GPUModuleOp> findKernelModule(ModuleOp program);

/// The chip to compile `program` for: the one its kernels already name, else
/// `requested`, else the default. Reports a conflict or an unknown name and
/// returns null.
const Chip *chooseChip(ModuleOp program, std::optional<StringRef> requested);

} // namespace mlir::fa4

#endif // FA4_TARGET_KERNELMODULE_H
