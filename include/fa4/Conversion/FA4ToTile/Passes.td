// From ops on tensors to launches of tile programs.

#ifndef FA4_CONVERSION_FA4TOTILE_PASSES_TD
#define FA4_CONVERSION_FA4TOTILE_PASSES_TD

include "mlir/Pass/PassBase.td"

def TilePass : Pass<"fa4-tile", "::mlir::ModuleOp"> {
  let summary = "Turn each fa4 op into a launch of a tile program";
  let description = [{
    `fa4.attention` becomes run-time shape checks, an `fa4_host.launch`, and an
    `fa4_tile.kernel` with the online-softmax loop. An `fa4.dequantize` of Q, K
    or V moves into that kernel, whose schedule comes from the chip's table,
    amended by `FA4_TUNING_TABLE` and by the op's `fa4_tile.schedule` attribute.
    The other ops become one or two kernels that stream through their operands.
  }];
  let options = [
    Option<"chip", "chip", "std::string", [{"sm_100a"}], "The chip to compile for">,
    Option<"listChoices", "list-choices", "bool", "false",
           "Give each kernel's entry for a tuning table, in a remark">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::fa4::host::HostDialect",
    "::mlir::fa4::tile::TileDialect", "::mlir::gpu::GPUDialect",
    "::mlir::math::MathDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"
  ];
}

#endif // FA4_CONVERSION_FA4TOTILE_PASSES_TD
