// RUN: fa4-opt %s --split-input-file --fa4-tile=chip=sm_90a --mlir-print-local-scope | FileCheck %s

#tiles = #fa4_tile.schedule<rows = 64, keys = 32, polynomial = 8>
!q = tensor<?x?x6x72xbf16>
!k = tensor<?x?x2x72xbf16>
!v = tensor<?x?x2x64xbf16>
!o = tensor<?x?x6x64xbf16>
!lse = tensor<?x6x?xf32>

// CHECK-LABEL: func.func @causal
// CHECK:      fa4_host.require_equal {{.*}} "k's batch", "q's batch"
// CHECK:      fa4_host.require_equal {{.*}} "v's batch", "q's batch"
// CHECK:      fa4_host.require_equal {{.*}} "v's length", "k's length"
// CHECK:      %[[TILES:.+]] = arith.ceildivui %{{.+}}, %c64
// CHECK:      %[[PER_HEAD:.+]] = arith.muli %{{.+}}, %[[TILES]]
// CHECK:      %[[ITEMS:.+]] = arith.muli %[[PER_HEAD]], %c6
// CHECK:      %[[OUT:.+]]:2 = fa4_host.launch @fa4_kernels::@fa4_attention_causal items(%[[ITEMS]]) ins(%arg0, %arg1, %arg2 :
// CHECK:      return %[[OUT]]#0, %[[OUT]]#1

// The tile sizes have been applied, and 72 channels are loaded as 128, of which 80 are multiplied.
// CHECK:      gpu.module @fa4_kernels [#nvvm.target<{{.*}}chip = "sm_90a"
// CHECK:      fa4_tile.kernel @fa4_attention_causal
// CHECK-NOT:  rows =
// CHECK-SAME: polynomial = 8
// CHECK:      fa4_tile.load "q" %arg0{{.*}} -> tensor<64x128xbf16>
// CHECK:      %[[Q:.+]] = fa4_tile.slice {{.*}} -> tensor<64x80xbf16>
// CHECK:      %[[END:.+]]:3 = scf.for {{.*}} iter_args(%[[MAX:.+]] = %{{.+}}, %[[SUMS:.+]] = %{{.+}}, %[[O:.+]] = %{{.+}}) ->
// CHECK:        fa4_tile.load "k" %arg1{{.*}} -> tensor<32x128xbf16>
// CHECK:        %[[K:.+]] = fa4_tile.slice {{.*}} -> tensor<32x80xbf16>
// CHECK:        %[[S:.+]] = fa4_tile.dot "qk" %[[Q]], %[[K]] transposed :
// CHECK:        %[[QUERIES:.+]] = fa4_tile.iota
// CHECK:        %[[LENGTHS:.+]] = fa4_tile.map (%[[QUERIES]],
// CHECK:        %[[MASK:.+]] = fa4_tile.prefix_mask %[[LENGTHS]]
// CHECK:        %[[SEEN:.+]] = fa4_tile.mask %[[S]], %[[MASK]] pending
// CHECK:        fa4_tile.reduce "max" kind max %[[SEEN]]
// CHECK:        %[[NEW_MAX:.+]], %[[DECAY:.+]], %[[REDUCED:.+]], %[[REST:.+]] = fa4_tile.running_max %[[MAX]], %{{.+}} of %[[SEEN]]
// CHECK:        arith.negf %[[REST]]
// CHECK:        %[[EXPONENT:.+]] = math.fma %[[REDUCED]],
// CHECK:        %[[WEIGHTS:.+]] = math.exp2 %[[EXPONENT]]
// CHECK:        fa4_tile.reduce "sum" kind add %[[WEIGHTS]]
// CHECK:        %[[NEW_SUMS:.+]] = math.fma %[[SUMS]],
// CHECK:        %[[P:.+]] = fa4_tile.convert "p" %[[WEIGHTS]]
// CHECK:        %[[RESCALED:.+]] = fa4_tile.scale_rows "rescale" %[[O]] by %[[DECAY]]
// CHECK:        %[[V:.+]] = fa4_tile.load "v" %arg2{{.*}} -> tensor<32x64xbf16>
// CHECK:        %[[NEW_O:.+]] = fa4_tile.dot "pv" %[[P]], %[[V]] plus %[[RESCALED]]
// CHECK:        scf.yield %[[NEW_MAX]], %[[NEW_SUMS]], %[[NEW_O]]
// CHECK:      fa4_tile.reduce "total" kind add %[[END]]#1
// CHECK:      fa4_tile.scale_rows "normalize" %[[END]]#2
// CHECK:      fa4_tile.store "store" %{{.+}}, %arg3[
// CHECK:      fa4_tile.store "lse" %{{.+}}, %arg4[{{.*}}] axis 2
func.func @causal(%q: !q, %k: !k, %v: !v) -> (!o, !lse) {
  %o, %lse = fa4.attention %q, %k, %v {causal, fa4_tile.schedule = #tiles} : (!q, !k, !v) -> (!o, !lse)
  return %o, %lse : !o, !lse
}

// -----

!x = tensor<1x100x1x64xf16>
!codes = tensor<1x100x1x64xf4E2M1FN>
!scales = tensor<1x100x1x4xf8E4M3FN>

// Static shapes need no checks, an unused LSE is not computed, and K is widened in the loop.
// CHECK-LABEL: func.func @fp4_keys
// CHECK-NOT:  {{require_equal|fa4.dequantize}}
// CHECK:      fa4_host.launch {{.*}} ins(%arg0, %arg1, %arg2, %arg3, %arg0 :
// CHECK:      fa4_tile.kernel {{.*}}%arg1: !fa4_tile.view<1x100x1x32xi8>
// CHECK:      fa4_tile.load_scalar %arg3
// CHECK:      scf.for
// CHECK:        %[[CODES:.+]] = fa4_tile.load "k_codes" %arg1
// CHECK:        %[[SCALES:.+]] = fa4_tile.load "k_scales" %arg2
// CHECK:        %[[K:.+]] = fa4_tile.dequantize "k_wide" %[[CODES]], %[[SCALES]]
// CHECK:        fa4_tile.dot "qk" %{{.+}}, %[[K]] transposed
// CHECK-NOT:  "lse" %
func.func @fp4_keys(%x: !x, %codes: !codes, %scales: !scales, %global: tensor<f32>) -> !x {
  %k = fa4.dequantize %codes, %scales, %global : (!codes, !scales, tensor<f32>) -> !x
  %o, %lse = fa4.attention %x, %k, %x : (!x, !x, !x) -> (!x, tensor<1x1x100xf32>)
  return %o : !x
}
