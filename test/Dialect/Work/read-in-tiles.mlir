// RUN: fa4-opt %s --fa4-read-in-tiles=chip=sm_90a --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=reads_tiles --implicit-check-not=is_aligned

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>

// CHECK-LABEL: @by_query_and_key
// CHECK: %[[ALIGNED:.+]] = fa4_host.is_aligned %arg3
// CHECK: %[[NOT:.+]] = arith.xori %[[ALIGNED]]
// CHECK: when(%[[NOT]]) {{.*}}<name = "general_64",
// CHECK: when(%[[ALIGNED]]) {{.*}} reads_tiles, {{.*}}<name = "wide_tiles_128",
func.func @by_query_and_key(%q: !q, %kv: !kv, %n: index, %bias: tensor<?x?xf32>) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<name = "general_64", alternatives = []>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %query = arith.index_cast %i : i32 to index
    %key = arith.index_cast %j : i32 to index
    %term = tensor.extract %bias[%query, %key] : tensor<?x?xf32>
    %sum = arith.addf %s, %term : f32
    fa4.yield %sum : f32
  }
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @transposed
func.func @transposed(%q: !q, %kv: !kv, %n: index, %bias: tensor<?x?xf32>) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, schedule = #fa4_tile.schedule<name = "general_64", alternatives = []>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %query = arith.index_cast %i : i32 to index
    %key = arith.index_cast %j : i32 to index
    %term = tensor.extract %bias[%key, %query] : tensor<?x?xf32>
    %sum = arith.addf %s, %term : f32
    fa4.yield %sum : f32
  }
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}
