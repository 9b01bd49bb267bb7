// Rewrites of sequential tile programs. The kernel's schedule steers each one.

#ifndef FA4_DIALECT_TILE_PASSES_TD
#define FA4_DIALECT_TILE_PASSES_TD

include "mlir/Pass/PassBase.td"

class TilePass<string name>
    : Pass<"fa4-tile-" # name, "::mlir::fa4::tile::KernelOp"> {
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def MergeKernelsPass : Pass<"fa4-tile-merge-kernels", "::mlir::ModuleOp"> {
  let summary = "Keep one of each set of identical kernels";
  let description = [{
    The layers of a model then share their kernels, which keep the first one's name
    and locations.

    ```mlir
    // Before
    fa4_host.launch @fa4_kernels::@attention ...
    fa4_host.launch @fa4_kernels::@attention_0 ...
    // After
    fa4_host.launch @fa4_kernels::@attention ...
    fa4_host.launch @fa4_kernels::@attention ...
    ```
  }];
}

def AdaptFp8DotsPass : TilePass<"adapt-fp8-dots"> {
  let summary = "Work around what a kind of MMA cannot do in FP8";
  let description = [{
    If it cannot transpose, the right operand "v" of a dot goes through a
    `fa4_tile.transpose` named "v_turned".

    If it sums in fewer bits than f32, a long sum would lose its small terms. So

    ```mlir
    %o = dot %p, %v plus (scale_rows %old by %decay)
    ```

    becomes `scale_rows %old by %decay plus (dot %p, %v)`.
  }];
}

def QuantizeExponentsPass : TilePass<"quantize-exponents"> {
  let summary = "Scale FP4 probabilities before their exponential, and sum their codes";
  let description = [{
    A block's largest weight is that of its largest score, which the row's maximum
    passes through anyway. Dividing by the scale is then one more term of the exponent.

    ```mlir
    // Before
    %w = exp2 %gaps
    %codes, %scales = quantize "p" %w over %one
    %sum = reduce "sum" %w
    // After
    %level = block_max %gaps - log2(6)
    %codes, %scales, %sum = round_weights "p" (exp2 (%gaps - broadcast %level)) by (exp2 %level)
    ```

    The row's sum then has the same errors as its product, and most of them cancel.
    If the exponential allows approximate functions (`afn`), a line takes its place
    for the codes, which only have to tell 8 values apart.
  }];
}

def SplitMixedDotsPass : TilePass<"split-mixed-dots"> {
  let summary = "Multiply f16 by bf16, losing neither precision nor range";
  let description = [{
    No MMA takes one factor of each type. So the f16 factor of such a dot goes
    through a `fa4_tile.split`, which doubles the MMA's work. A split replaces a
    conversion from f32, and takes its anchor. A load "q" becomes "q_codes", and
    its split is "q_wide".

    ```mlir
    // Before
    %s = dot "qk" (load "q" : f16), %k : bf16
    // After
    %s = dot "qk" (split "q_wide" (load "q_codes")), %k
    ```

    A per-warp kernel is left as it is, since its MMAs split their own registers.
  }];
}

def RescaleConditionallyPass : TilePass<"rescale-conditionally"> {
  let summary = "Let a running maximum lag, so that most rescales do nothing";
  let description = [{
    With `rescale_slack = 8`, each `running_max` gets a `lag` of 8, or of its
    `headroom` if that is less, as where P must fit in FP8. Each `scale_rows` by its decay is marked
    `mostly_ones`, so that a warp skips it when all its factors are 1.

    ```mlir
    // Before
    %max, %decay, ... = running_max %old, %candidate of %s times %factors
    %o = scale_rows "rescale" %acc by %decay
    // After
    %max, %decay, ... = running_max %old, %candidate of %s times %factors {lag = 8.0}
    %o = scale_rows "rescale" %acc by %decay mostly_ones
    ```
  }];
}

def EmulateExp2Pass : TilePass<"emulate-exp2"> {
  let summary = "Compute a share of each tile's exponentials by a polynomial";
  let description = [{
    With `polynomial = 16`, `math.exp2 %x` on 128 columns becomes

    ```mlir
    %fast = math.exp2 %x
    %poly = fa4_tile.exp2_polynomial %x {coefficients = ...}
    %p = fa4_tile.blend %fast, %poly [4, 12]
    ```

    so that the FMA pipe takes load off the special-function unit. The polynomial
    loses a NaN, so maxima become `max_or_nan`, and carry it to the whole row.
  }];
}

def SplitRowsPass : TilePass<"split-rows"> {
  let summary = "Split a tile's rows into parts that can be scheduled apart";
  let description = [{
    With `parts = 2`, each op that a store depends on row by row becomes two
    ops on half the rows, and anchor "qk" becomes "qk0" and "qk1". The right
    operands of dots are shared between the parts.

    ```mlir
    // Before
    %s = dot "qk" %q, %k transposed : tensor<256x128xf32>
    // After
    %s0 = dot "qk0" %q0, %k transposed : tensor<128x128xf32>
    %s1 = dot "qk1" %q1, %k transposed : tensor<128x128xf32>
    ```
  }];
}

def SwapAbPass : TilePass<"swap-ab"> {
  let summary = "Compute a dot transposed, so that keys are its M side";
  let description = [{
    wgmma and tcgen05 need 64 rows, but take as few as 16 columns. So a few
    queries waste less as the N side. With `swap_ab = ["qk"]`:

    ```mlir
    // Before
    %s = dot "qk" %q, %k transposed : tensor<16x128xf32>
    // After
    %t = dot "qk" %k, %q transposed : tensor<128x16xf32>
    %s = transpose "qk_transposed" %t : tensor<16x128xf32>
    ```

    A swapped dot starts from zero. The `scale_rows` that gave its accumulator
    then adds the product. If there was none, a new one does, named "qk_sum".
  }];
}

def FoldSlicesPass : TilePass<"fold-slices"> {
  let summary = "Let a dot take some columns of a tile where they lie";
  let description = [{
    A slice would have to pass through registers. Once it is folded into the
    dot, it becomes a subview of the tile's slot.

    ```mlir
    // Before
    %v = slice %k column 0 : tensor<64x576xbf16> -> tensor<64x512xbf16>
    %o = dot "pv" %p, %v
    // After
    %o = dot "pv" %p, %k {rhs_columns = array<i64: 0, 512>}
    ```
  }];
}

def HintEvictionPass : TilePass<"hint-eviction"> {
  let summary = "Tell L2 which tiles other work items will want";
  let description = [{
    With `l2_hints = true`, loads inside the tile loop, which stream the same
    tiles for many work items, get `evict last`. Other loads, and stores, are
    the work item's own and get `evict first`.

    ```mlir
    // Before
    %q = load "q" %view[...] axis 1
    scf.for ... { %k = load "k" %keys[...] axis 1 }
    // After
    %q = load "q" %view[...] axis 1 evict first
    scf.for ... { %k = load "k" %keys[...] axis 1 evict last }
    ```
  }];
}

def MakePersistentPass : TilePass<"make-persistent"> {
  let summary = "Make each CTA loop over work items";
  let description = [{
    With `persistent = true`, the launch has at most one CTA for each SM.

    ```mlir
    // Before
    %item = work_item
    ...
    // After
    scf.for %item = work_item to work_count step grid_size { ... }
    ```
  }];
}

def CheckSchedulePass : TilePass<"check-schedule"> {
  let summary = "Check a schedule against the kernel and the chip";
  let description = [{
    Every anchor needs exactly one role that can run it, and each role's order
    must respect the dependences among its steps. Orders that deadlock across
    roles are found by `fa4-pipe-check-protocol`. A schedule without a `name` may
    mention only anchors that its kernel has. The IR does not change.
  }];
}

#endif // FA4_DIALECT_TILE_PASSES_TD
