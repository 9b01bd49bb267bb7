// The pass that finds attention in upstream IR.

#ifndef FA4_CONVERSION_LINALGTOFA4_PASSES_TD
#define FA4_CONVERSION_LINALGTOFA4_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaisePass : Pass<"fa4-raise"> {
  let summary = "Find attention in linalg on tensors, and write it as fa4.attention";
  let description = [{
    The pass reads one element of each product's result symbolically, through
    reshapes, transposes, broadcasts and elementwise ops, and looks for

    ```
    sum_j softmax_j(f(sum_d q[i, d] * k[j, d])) * v[j]
    ```

    Constant factors become `scale`, what hides keys becomes `causal`, a `window` or
    a `mask_mod`, and the rest of `f` becomes a `score_mod`. It reads
    `tm_tensor.attention` and `iree_linalg_ext.attention` as the same. What looks like
    attention and is not of this form is left as it is, with a remark.

    ```mlir
    // Before
    %s = linalg.batch_matmul ins(%q, %k_transposed ...)
    %p = linalg.softmax dimension(2) ins(%s ...)
    %o = linalg.batch_matmul ins(%p, %v ...)
    // After, between reshapes
    %o = fa4.attention %q, %k, %v {scale = 1.0 : f32}
    ```
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::fa4::FA4Dialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

#endif // FA4_CONVERSION_LINALGTOFA4_PASSES_TD
