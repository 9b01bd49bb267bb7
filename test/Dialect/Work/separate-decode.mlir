// RUN: fa4-opt %s --fa4-separate-decode | FileCheck %s --implicit-check-not=_queries

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<1x?x8x?x64xf32>
!rows = tensor<1x?x8x?xf32>
!tokens = tensor<?x8x64xf16>
!ints = tensor<?xi32>

// CHECK-LABEL: @prefill
func.func @prefill(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @few
// CHECK: usual_queries = 16
func.func @few(%q: tensor<?x16x8x64xf16>, %kv: !kv, %n: index) -> tensor<?x16x8x64xf16> {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32}
      : (tensor<?x16x8x64xf16>, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> tensor<?x16x8x64xf16>
  return %out : tensor<?x16x8x64xf16>
}

// CHECK-LABEL: @bounded
// CHECK: max_queries = 4 {{.*}} usual_queries = 4
func.func @bounded(%q: !tokens, %kv: !kv, %n: index, %cu: !ints) -> !tokens {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) cu_seqlens_q(%cu)
      {element = f16, scale = 1.0 : f32, max_seqlen_q = 4}
      : (!tokens, !kv, !kv, !ints) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}

// CHECK-LABEL: @mixed
// CHECK:      %[[SHORT:[a-z_0-9]+]], {{.*}} = fa4_work.partial_attention {{.*}} max_queries = 16 {{.*}} usual_queries = 1
// CHECK-NEXT: %[[LONG:[a-z_0-9]+]], {{.*}} = fa4_work.partial_attention {{.*}} min_queries = 17
// CHECK-NEXT: %[[BEGUN:.+]] = fa4_work.finish %[[LONG]],
// CHECK-NEXT: fa4_work.finish %[[SHORT]], {{.*}} into(%[[BEGUN]])
func.func @mixed(%q: !tokens, %kv: !kv, %n: index, %cu: !ints) -> !tokens {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) cu_seqlens_q(%cu)
      {element = f16, scale = 1.0 : f32}
      : (!tokens, !kv, !kv, !ints) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}
