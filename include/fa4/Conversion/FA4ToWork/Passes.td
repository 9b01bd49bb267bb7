// From `fa4.attention` to partial attention.

#ifndef FA4_CONVERSION_FA4TOWORK_PASSES_TD
#define FA4_CONVERSION_FA4TOWORK_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToWorkPass : Pass<"fa4-convert-to-work", "::mlir::ModuleOp"> {
  let summary = "Turn attention into shape checks, a partial attention and its finish";
  let description = [{
    The built-in variants are written into the two regions, as `--fa4-build-regions`
    does. Sinks go to the finish, so that no later division of the keys counts them
    twice. A mask that cannot be solved for the key gets a `fa4.classify`, unless
    the op has its tile map.

    ```mlir
    // Before
    %out = fa4.attention %q, %k, %v sinks(%sinks) {causal}
    // After
    fa4_host.require_equal ...
    %o, %max, %sum = fa4_work.partial_attention query(%q) key(%k) value(%v)
        mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) { ... }
    %out = fa4_work.finish %o, %max, %sum sizes(%batch, %queries) sinks(%sinks)
    ```
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::fa4::host::HostDialect",
    "::mlir::fa4::work::WorkDialect", "::mlir::math::MathDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

#endif // FA4_CONVERSION_FA4TOWORK_PASSES_TD
