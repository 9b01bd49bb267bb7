// From a sequential tile program to concurrent roles.

#ifndef FA4_CONVERSION_TILETOPIPE_PASSES_TD
#define FA4_CONVERSION_TILETOPIPE_PASSES_TD

include "mlir/Pass/PassBase.td"

def SpecializePass : Pass<"fa4-specialize", "::mlir::fa4::tile::KernelOp"> {
  let summary = "Split a scheduled kernel into roles joined by channels";
  let description = [{
    Each role gets its own copy of the loops, holding its own steps. A tile that
    leaves a role, or that TMA or an MMA must find in memory, gets a channel:

    ```mlir
    %k = fa4_tile.load "k" ...          role "load":  acquire; copy_in; commit
    %s = fa4_tile.dot "qk" %q, %k       role "mma":   wait; mma; release
    ```

    An accumulator in tensor memory is updated in place.
  }];
  let dependentDialects = ["::mlir::fa4::pipe::PipeDialect",
                           "::mlir::math::MathDialect"];
}

#endif // FA4_CONVERSION_TILETOPIPE_PASSES_TD
