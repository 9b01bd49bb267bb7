// RUN: fa4-opt %s --fa4-pack-heads --split-input-file --verify-diagnostics --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=pack_heads --implicit-check-not=packed_heads

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>

// CHECK-LABEL: @packed
// CHECK: packed_heads = 4
func.func @packed(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, pack_heads = true>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @apart
func.func @apart(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, pack_heads = false>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
func.func @key_term(%q: !q, %kv: !kv, %n: index, %term: tensor<?x8x?xf32>) -> !q {
  // expected-error @below {{the schedule cannot pack heads, since each has its own key_term}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) key_term(%term)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<pack_heads = true>}
      : (!q, !kv, !kv, tensor<?x8x?xf32>) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x48x64xf16>
!kv = tensor<?x?x1x64xf16>
!parts = tensor<?x48x64xf32>
!rows = tensor<48x?xf32>

// One query of all 48 heads would leave a quarter of the tile empty.
// CHECK-LABEL: @divisor
// CHECK: packed_heads = 16
func.func @divisor(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<rows = 64, pack_heads = true>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}
