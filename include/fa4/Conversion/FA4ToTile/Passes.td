// From ops on tensors to launches of tile programs.

#ifndef FA4_CONVERSION_FA4TOTILE_PASSES_TD
#define FA4_CONVERSION_FA4TOTILE_PASSES_TD

include "fa4/Schedules/Options.td"

def ConvertToTilePass : Pass<"fa4-convert-to-tile", "::mlir::ModuleOp"> {
  let summary = "Turn each op into launches of tile programs";
  let description = [{
    A partial attention becomes a `fa4_host.launch` of a `fa4_tile.kernel` with the
    online-softmax loop. If its keys are not split, its finish joins that kernel.
    Otherwise the finish becomes a kernel that merges the parts.

    ```mlir
    // Before
    %o, %max, %sum = fa4_work.partial_attention ... {schedule = #schedule}
    %out = fa4_work.finish %o, %max, %sum
    // After
    %out = fa4_host.launch @fa4_kernels::@fa4_attention items(%n) ins(...) outs(...)
    gpu.module @fa4_kernels {
      fa4_tile.kernel @fa4_attention(...) schedule #schedule { scf.for ... }
    }
    ```

    `fa4.attention_backward` becomes several kernels, whose schedules are selected
    here. The other ops become kernels that stream through their operands.

    `--fa4-tile`, with the same options, runs `--fa4-convert-to-work`, the rewrites
    of `fa4_work`, and then this pass.
  }];
  let options = ScheduleOptions;
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::fa4::host::HostDialect",
    "::mlir::fa4::tile::TileDialect", "::mlir::gpu::GPUDialect",
    "::mlir::math::MathDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"
  ];
}

#endif // FA4_CONVERSION_FA4TOTILE_PASSES_TD
