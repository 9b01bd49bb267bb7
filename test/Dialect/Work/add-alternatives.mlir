// RUN: fa4-opt %s --fa4-add-alternatives=chip=sm_90a --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=alternatives --implicit-check-not=partial_attention

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
#usual = #fa4_tile.schedule<name = "plain_64", rows = 192, keys = 128, alternatives = ["tall_64", "small_64"]>

// CHECK-LABEL: @short_keys
// CHECK: partial_attention {{.*}} when({{.*}}<name = "plain_64",
// CHECK: partial_attention {{.*}} when({{.*}}<name = "tall_64",
// CHECK: partial_attention {{.*}} when({{.*}}<name = "small_64",
// CHECK: partial_attention {{.*}} when({{.*}}<name = "planned_64", {{.*}} split_keys = true
func.func @short_keys(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, max_seqlen_k = 77, schedule = #usual}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @long
// CHECK: partial_attention {{.*}} value(%arg1) {element
func.func @long(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, max_seqlen_k = 8192, schedule = #usual}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// CHECK-LABEL: @amended
// CHECK: partial_attention {{.*}} value(%arg1) {element
func.func @amended(%q: !q, %kv: !kv, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, max_seqlen_k = 77, schedule = #fa4_tile.schedule<rows = 192, keys = 64>}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}
