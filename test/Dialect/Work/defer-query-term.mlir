// RUN: fa4-opt %s --fa4-defer-query-term | FileCheck %s --implicit-check-not=query_term

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
!lse = tensor<?x8x?xf32>

// CHECK-LABEL: @deferred
// CHECK: fa4_work.finish {{.*}} query_term(
func.func @deferred(%q: !q, %kv: !kv, %n: index, %term: !lse) -> (!q, !lse) {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) query_term(%term)
      {element = f16, scale = 1.0 : f32}
      : (!q, !kv, !kv, !lse) -> (!parts, !rows, !rows)
  %out:2 = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> (!q, !lse)
  return %out#0, %out#1 : !q, !lse
}

// CHECK-LABEL: @dropped_without_lse
func.func @dropped_without_lse(%q: !q, %kv: !kv, %n: index, %term: !lse) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) query_term(%term)
      {element = f16, scale = 1.0 : f32}
      : (!q, !kv, !kv, !lse) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @kept_for_sinks
// CHECK: fa4_work.partial_attention {{.*}} query_term(
func.func @kept_for_sinks(%q: !q, %kv: !kv, %n: index, %term: !lse, %sinks: tensor<8xf32>) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) query_term(%term)
      {element = f16, scale = 1.0 : f32}
      : (!q, !kv, !kv, !lse) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) sinks(%sinks) : (!parts, !rows, !rows, index, index, tensor<8xf32>) -> !q
  return %out : !q
}

// CHECK-LABEL: @kept_for_score_mod
// CHECK: fa4_work.partial_attention {{.*}} query_term(
func.func @kept_for_score_mod(%q: !q, %kv: !kv, %n: index, %term: !lse) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) query_term(%term)
      {element = f16, scale = 1.0 : f32}
      : (!q, !kv, !kv, !lse) -> (!parts, !rows, !rows)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %wave = math.sin %s : f32
    fa4.yield %wave : f32
  }
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}
