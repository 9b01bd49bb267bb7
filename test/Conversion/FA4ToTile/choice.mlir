// Which kernels an attention gets.

// RUN: fa4-opt %s --split-input-file --fa4-tile=chip=sm_90a --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=fa4_host.launch

!q = tensor<?x8x4x64xf16>
!kv = tensor<?x?x2x64xf16>

// CHECK-LABEL: func.func @few
// CHECK:       fa4_host.sm_count
// CHECK:       %[[PARTS:.+]]:4 = fa4_host.launch @fa4_kernels::@fa4_decode_few
// CHECK:       %[[O:.+]] = fa4_host.launch @fa4_kernels::@fa4_merge_few {{.*}} ins(%[[PARTS]]#0, %[[PARTS]]#1, %[[PARTS]]#2 :
// CHECK:       return %[[O]]
// CHECK:       fa4_tile.kernel @fa4_decode_few
// CHECK:         fa4_tile.warp_item
func.func @few(%q: !q, %kv: !kv) -> !q {
  %o = fa4.attention %q, %kv, %kv {causal} : (!q, !kv, !kv) -> !q
  return %o : !q
}

// -----

!q = tensor<?x9x4x64xf16>
!kv = tensor<?x?x2x64xf16>

// CHECK-LABEL: func.func @one_too_many
// CHECK:       fa4_host.launch @fa4_kernels::@fa4_plan_one_too_many
// CHECK:       fa4_host.launch @fa4_kernels::@fa4_extend_one_too_many
// CHECK:       %[[O:.+]] = fa4_host.launch @fa4_kernels::@fa4_merge_one_too_many
// CHECK:       return %[[O]]
func.func @one_too_many(%q: !q, %kv: !kv) -> !q {
  %o = fa4.attention %q, %kv, %kv : (!q, !kv, !kv) -> !q
  return %o : !q
}

// -----

!q = tensor<?x4x64xf16>
!kv = tensor<?x?x2x64xf16>
!ints = tensor<?xi32>

// Both kernels follow one plan, and the merge finishes the rows that they split.
// CHECK-LABEL: func.func @mixed
// CHECK:       %[[PLAN:.+]]:4 = fa4_host.launch @fa4_kernels::@fa4_plan_mixed
// CHECK:       %[[LONG:.+]]:4 = fa4_host.launch @fa4_kernels::@fa4_attention_mixed {{.*}} %[[PLAN]]#0,
// CHECK:       %[[ALL:.+]]:4 = fa4_host.launch @fa4_kernels::@fa4_extend_mixed {{.*}} %[[PLAN]]#0, {{.*}} outs(%[[LONG]]#0,
// CHECK:       %[[O:.+]] = fa4_host.launch @fa4_kernels::@fa4_merge_mixed {{.*}} ins(%[[ALL]]#1, {{.*}} outs(%[[ALL]]#0 :
// CHECK:       return %[[O]]
func.func @mixed(%q: !q, %kv: !kv, %cu: !ints) -> !q {
  %o = fa4.attention %q, %kv, %kv cu_seqlens_q(%cu) : (!q, !kv, !kv, !ints) -> !q
  return %o : !q
}

// A hint of few queries spares the prefill kernel.
// CHECK-LABEL: func.func @bounded
// CHECK:       fa4_host.launch @fa4_kernels::@fa4_plan_bounded
// CHECK:       fa4_host.launch @fa4_kernels::@fa4_decode_bounded
// CHECK:       fa4_host.launch @fa4_kernels::@fa4_merge_bounded
func.func @bounded(%q: !q, %kv: !kv, %cu: !ints, %lengths: !ints) -> !q {
  %o = fa4.attention %q, %kv, %kv kv_lengths(%lengths) cu_seqlens_q(%cu) {max_seqlen_q = 4} : (!q, !kv, !kv, !ints, !ints) -> !q
  return %o : !q
}

// -----

!one = tensor<?x1x4x64xf16>
!x = tensor<?x?x4x64xf16>

// CHECK-LABEL: func.func @split_decode
// CHECK:       %[[PARTS:.+]] = tensor.empty({{.*}} : tensor<?x4x64xf32>
// CHECK:       fa4_host.launch @fa4_kernels::@fa4_decode_split_decode {{.*}} outs(%[[PARTS]],
// CHECK:       fa4_host.launch @fa4_kernels::@fa4_merge_split_decode
func.func @split_decode(%q: !one, %x: !x) -> !one {
  %o = fa4.attention %q, %x, %x {num_splits = 5} : (!one, !x, !x) -> !one
  return %o : !one
}

// CHECK-LABEL: func.func @split_prefill
// CHECK:       %[[PARTS:.+]] = tensor.empty({{.*}} : tensor<?x4x64xf32>
// CHECK:       fa4_host.launch @fa4_kernels::@fa4_attention_split_prefill {{.*}} outs(%[[PARTS]],
// CHECK:       fa4_host.launch @fa4_kernels::@fa4_merge_split_prefill
func.func @split_prefill(%x: !x) -> !x {
  %o = fa4.attention %x, %x, %x {num_splits = 3} : (!x, !x, !x) -> !x
  return %o : !x
}

// -----

!x = tensor<?x?x4x64xf16>

// CHECK-LABEL: func.func @l2
// CHECK-COUNT-2: fa4_host.launch @fa4_kernels::@fa4_attention_l2
// CHECK:       fa4_tile.kernel {{.*}} l2_hints = true
// CHECK:         fa4_tile.l2_bytes
// CHECK:       fa4_tile.kernel {{.*}} l2_hints = false
// CHECK-NOT:     fa4_tile.l2_bytes
// CHECK:       fa4_tile.store "store"
func.func @l2(%x: !x) -> !x {
  %on = fa4.attention %x, %x, %x {causal} : (!x, !x, !x) -> !x
  %off = fa4.attention %on, %x, %x {causal, l2_order = false, l2_hints = false} : (!x, !x, !x) -> !x
  return %off : !x
}

// -----

#prefill = #fa4_tile.schedule<rows = 64, keys = 96>
#decode = #fa4_tile.schedule<rows = 16, keys = 48>
!q = tensor<?x4x64xf16>
!kv = tensor<?x?x2x64xf16>

// Each schedule amends only its own kernel.
// CHECK-LABEL: func.func @amended
// CHECK-COUNT-4: fa4_host.launch
// CHECK:       fa4_tile.kernel @fa4_attention_amended
// CHECK:         fa4_tile.dot "qk" {{.*}} -> tensor<64x96xf32>
// CHECK:       fa4_tile.kernel @fa4_decode_amended
// CHECK:         fa4_tile.dot "qk" {{.*}} -> tensor<16x48xf32>
func.func @amended(%q: !q, %kv: !kv, %cu: tensor<?xi32>) -> !q {
  %o = fa4.attention %q, %kv, %kv cu_seqlens_q(%cu) {fa4_tile.schedule = #prefill, fa4_tile.decode_schedule = #decode}
      : (!q, !kv, !kv, tensor<?xi32>) -> !q
  return %o : !q
}
