// From roles and channels to the code of one thread.

#ifndef FA4_CONVERSION_PIPETONVGPU_PASSES_TD
#define FA4_CONVERSION_PIPETONVGPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertPipeToNVGPUPass : Pass<"fa4-convert-to-nvgpu", "::mlir::ModuleOp"> {
  let summary = "Lower laid-out kernels to nvgpu and nvvm";
  let description = [{
    Each `fa4_tile.kernel` becomes an `llvm.func` that branches to its roles by
    warp. Tiles become the registers of one thread, channels become mbarriers,
    and views become tensor maps, pointers and sizes. The kernel's launches get
    an `abi` that says how to fill those parameters.

    ```mlir
    // Before
    fa4_pipe.copy_in %slot, %keys[%batch, %first, %head, %c0]
    fa4_pipe.commit %slot
    // After
    nvgpu.tma.async.load %map[%c0, %head, %first, %batch], %barriers[%full] to %buffer
    nvgpu.mbarrier.arrive.expect_tx %barriers[%full], %bytes
    ```
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect", "::mlir::nvgpu::NVGPUDialect",
    "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect",
    "::mlir::fa4::host::HostDialect"
  ];
}

#endif // FA4_CONVERSION_PIPETONVGPU_PASSES_TD
