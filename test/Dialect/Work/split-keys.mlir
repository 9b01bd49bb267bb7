// RUN: fa4-opt %s --fa4-split-keys --split-input-file --verify-diagnostics --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=split_keys --implicit-check-not=balanced --implicit-check-not=sm_count

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<1x?x8x?x64xf32>
!rows = tensor<1x?x8x?xf32>

// CHECK-LABEL: @hinted
// CHECK: %[[THREE:.+]] = arith.constant 3 : index
// CHECK: splits(%[[THREE]]) {{.*}} -> (tensor<?x?x8x?x64xf32>, tensor<?x?x8x?xf32>, tensor<?x?x8x?xf32>)
func.func @hinted(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, num_splits = 3, schedule = #fa4_tile.schedule<rows = 64, split_keys = true>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @filling
// CHECK: fa4_host.sm_count
// CHECK: splits(
func.func @filling(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, split_keys = true>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @uneven
// CHECK: fa4_host.sm_count
// CHECK: splits({{.*}}) {balanced,
func.func @uneven(%q: !q, %kv: !kv, %n: index, %lengths: tensor<?xi32>) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) kv_lengths(%lengths)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, split_keys = true>}
      : (!q, !kv, !kv, tensor<?xi32>) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @whole
// CHECK-NOT: splits(
func.func @whole(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, split_keys = false>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<1x?x8x?x64xf32>
!rows = tensor<1x?x8x?xf32>
!tokens = tensor<?x8x64xf16>
!ints = tensor<?xi32>
func.func @unbounded(%q: !tokens, %kv: !kv, %n: index, %cu: !ints) -> !tokens {
  // expected-error @below {{the schedule cannot split keys, since varlen sequences may have more than 16 queries}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) cu_seqlens_q(%cu)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, split_keys = true>}
      : (!tokens, !kv, !kv, !ints) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}
