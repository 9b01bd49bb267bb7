// RUN: fa4-opt %s --fa4-convert-to-tile=chip=sm_90a --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=fa4_host.launch

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>

// With one part, the finish joins the kernel.
// CHECK-LABEL: func.func @whole
// CHECK: fa4_host.launch @fa4_kernels::@fa4_attention_whole
// CHECK: fa4_tile.load "q"
// CHECK: arith.divf
// CHECK: fa4_tile.store "store"
func.func @whole(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, factors = [f16, f16, f16, f16], schedule = #fa4_tile.schedule<rows = 64, keys = 32>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>

// CHECK-LABEL: func.func @packed
// CHECK: fa4_host.launch @fa4_kernels::@fa4_attention_packed
// CHECK: fa4_tile.load "q" {{.*}} packed [16, 4]
// CHECK: fa4_tile.store "store" {{.*}} packed [16, 4]
func.func @packed(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, packed_heads = 4, factors = [f16, f16, f16, f16], schedule = #fa4_tile.schedule<rows = 64, keys = 32>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>

// Parts are not normalized, and only the merge sees the sinks.
// CHECK-LABEL: func.func @split
// CHECK: fa4_host.launch @fa4_kernels::@fa4_attention_split
// CHECK: fa4_host.launch @fa4_kernels::@fa4_merge_split
// CHECK: fa4_tile.kernel @fa4_attention_split
// CHECK-NOT: arith.divf
// CHECK: fa4_tile.store "store_total"
// CHECK: fa4_tile.kernel @fa4_merge_split
// CHECK: fa4_tile.gather "sinks"
// CHECK: arith.divf
func.func @split(%q: !q, %kv: !kv, %n: index, %sinks: tensor<8xf32>) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) splits(%n)
      {element = f16, scale = 1.0 : f32, factors = [f16, f16, f16, f16], schedule = #fa4_tile.schedule<rows = 64, keys = 32>}
      : (!q, !kv, !kv, index) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) sinks(%sinks) : (!parts, !rows, !rows, index, index, tensor<8xf32>) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
func.func @f(%q: !q, %kv: !kv, %n: index) -> !q {
  // expected-error @below {{has no schedule; run fa4-select-schedule first}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
func.func @f(%q: !q, %kv: !kv, %n: index) -> !q {
  // expected-error @below {{is not divided as its schedule says}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, factors = [f16, f16, f16, f16], schedule = #fa4_tile.schedule<rows = 64, keys = 32, pack_heads = true>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}
