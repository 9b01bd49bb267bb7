// Passes on the public dialect.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_PASSES_TD
#define FA4_DIALECT_FA4_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def ShareMasksPass : Pass<"fa4-share-masks"> {
  let summary = "Classify a mask once for all the attentions that have it";
  let description = [{
    It applies to a mask that is not solved, where the ops' lengths are known to be
    the same. `--fa4-pipeline` starts with it. A compiler that bufferizes first should
    run it before that, since buffers may change between two ops.

    ```mlir
    // Before
    %y = fa4.attention %x, %x, %x mask(%keep)
    %z = fa4.attention %y, %y, %y mask(%keep)
    // After
    %map = fa4.classify %x, %x mask(%keep)
    %y = fa4.attention %x, %x, %x mask(%keep) tile_map(%map)
    %z = fa4.attention %y, %y, %y mask(%keep) tile_map(%map)
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def FoldViewsPass : Pass<"fa4-fold-views"> {
  let summary = "Let fa4 ops read and write through strides, in place of copies";
  let description = [{
    On buffers, a transpose into an input of `fa4.on_buffers` goes away, as does a
    transpose or a copy out of a result, unless it moves the last axis. On tensors,
    an attention of which only a slice is returned computes just that.
    `--fa4-pipeline` starts with it. A compiler that makes kernels of `linalg` ops
    first should run it before that.

    ```mlir
    // Before
    linalg.transpose ins(%x) outs(%q) permutation = [0, 2, 1, 3]
    fa4.on_buffers %q outs(%o)
    // After
    %q = memref.transpose %x (b, h, t, d) -> (b, t, h, d)
    fa4.on_buffers %q outs(%o)
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::tensor::TensorDialect"];
}

def CalibratePass : Pass<"fa4-calibrate"> {
  let summary = "Quantize the query and key of attention that has a qk_format";
  let description = [{
    A channel's mean over the tokens wastes the few bits that a code has. So each
    sequence and head is centred and given its own global scale, and what that
    takes out of a score is put back in f32, from the unquantized values:

    ```
    q . k = (q - q_mean) . (k - k_mean)   quantized
          + q_mean . (k - k_mean)         key_term
          + q . k_mean                    query_term
    ```

    ```mlir
    // Before
    %o = fa4.attention %q, %k, %v {qk_format = "nvfp4"}
    // After, with the same for the query
    %k_mean = fa4.mean %k
    %codes, %scales, %global = fa4.quantize %k offset(%k_mean)
    %k4 = fa4.dequantize %codes, %scales, %global
    %key_term = fa4.project %k, %q_mean offset(%k_mean)
    %o = fa4.attention %q4, %k4, %v query_term(%query_term) key_term(%key_term)
    ```

    The scores keep their value, so whatever is applied to them keeps its
    meaning. If the key is quantized already, the query is only quantized: its
    `key_term` would take a pass over the whole cache. Nothing is centred where
    either side is packed, and a packed side has a global scale for each token. Only
    tokens that belong to a sequence count towards a mean or a scale.

    An op with a mask, a bias or a region may hide keys, and those must not reach a
    row through a statistic. So each token gets its own global scale, and the means
    are those of the first 32 queries, and of the keys that the last of them sees. A
    second attention, in 16 bits, takes those queries, the first 32 keys, and the keys
    that are less than 32 from a query's own. `fa4.merge` joins the two, and `fa4.add`
    their gradients.

    Gradients are products with the whole quantized values, so a backward op gets
    `q'` and `k'`, which have their means back, and terms that give the same scores:

    ```
    q' . k' + q_mean . (k - k') + (q - q') . k_mean
    ```

    Where only the differences of a query's scores count, `k'` stays centred.
  }];
}

def DifferentiatePass : Pass<"fa4-differentiate"> {
  let summary = "Give each backward op's score_mod its derivative";
  let description = [{
    Differentiates by the score, in forward mode, unless the region yields a slope
    already. `--fa4-tile` and `--fa4-decompose` add the built-in variants' by the
    same rules.

    ```mlir
    %wave = math.sin %score : f32
    fa4.yield %wave : f32
    ```

    becomes

    ```mlir
    %wave = math.sin %score : f32
    %slope = math.cos %score : f32
    fa4.yield %wave slope(%slope) : f32
    ```
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::math::MathDialect",
  ];
}

def BuildRegionsPass : Pass<"fa4-build-regions"> {
  let summary = "Write built-in scores and masks as score_mod and mask_mod";
  let description = [{
    `causal`, `window`, `align`, `softcap` and the operands for those, `scale`, `bias` and
    `mask` become part of the op's regions, which is all that kernels and the
    reference know. Both apply this themselves, after their checks of shapes.

    ```mlir
    %o = fa4.attention %q, %k, %v {causal}
    ```

    becomes

    ```mlir
    %o = fa4.attention %q, %k, %v mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {
      %offset = fa4.query_offset %b
      %position = arith.addi %i, %offset : i32
      %keep = arith.cmpi sle, %j, %position : i32
      fa4.yield %keep : i1
    }
    ```
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::math::MathDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

def DecomposePass : Pass<"fa4-decompose"> {
  let summary = "Rewrite fa4 ops as the linalg that defines their meaning";
  let description = [{
    The result computes in f32, holds the whole score matrix in memory, and runs
    on any CPU after upstream's ordinary lowerings. FP4 and FP8 values are
    decoded with integer arithmetic, since those lowerings cannot widen them.

    ```mlir
    %o = fa4.attention %q, %k, %v {causal}
    ```

    becomes, after `--fa4-calibrate` and `--fa4-build-regions`, one
    `linalg.generic` for each of

    ```
    dots    = sum_d q * k
    scores  = mask_mod() ? score_mod(scale * dots) : -inf
    shift   = max_j scores, or 0 if that is -inf
    weights = exp(scores - shift)
    total   = sum_j weights
    o       = total == 0 ? 0 : (sum_j weights * v) / total
    ```

    Packed and paged operands are first gathered into a padded batch.
    `fa4.classify` calls every block partial, and attention ignores its result.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

#endif // FA4_DIALECT_FA4_TRANSFORMS_PASSES_TD
