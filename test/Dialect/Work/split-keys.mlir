// RUN: fa4-opt %s --fa4-split-keys --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=split_keys --implicit-check-not=balanced --implicit-check-not=sm_count \
// RUN:       --implicit-check-not='splits('

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
!tokens = tensor<?x8x64xf16>
!ints = tensor<?xi32>
#warp = #fa4_tile.role<name = "all", warps = 1, registers = 248, mma = mma_sync, steps = ["qk"]>

// CHECK-LABEL: @hinted
// CHECK: %[[THREE:.+]] = arith.constant 3 : index
// CHECK: splits(%[[THREE]])
func.func @hinted(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, num_splits = 3, schedule = #fa4_tile.schedule<rows = 64, split_keys = true>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @per_warp
// CHECK: fa4_host.sm_count
// CHECK: splits(
func.func @per_warp(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, split_keys = true, roles = [#warp]>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @varlen
// CHECK: {balanced,
func.func @varlen(%q: !tokens, %kv: !kv, %n: index, %cu: !ints) -> !tokens {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) cu_seqlens_q(%cu)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, split_keys = true>}
      : (!tokens, !kv, !kv, !ints) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}

// CHECK-LABEL: @invariant
// CHECK: {balanced,
func.func @invariant(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, num_splits = 3, batch_invariant, schedule = #fa4_tile.schedule<rows = 64, split_keys = true>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @whole
func.func @whole(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, split_keys = false>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}
