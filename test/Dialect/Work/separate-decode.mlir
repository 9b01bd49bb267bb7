// RUN: fa4-opt %s --fa4-separate-decode=chip=sm_90a \
// RUN:   | FileCheck %s -DMOST=16 -DNEXT=17 --implicit-check-not=_queries --implicit-check-not=kernel
// RUN: fa4-opt %s --fa4-separate-decode=chip=sm_100a \
// RUN:   | FileCheck %s -DMOST=32 -DNEXT=33 --implicit-check-not=_queries --implicit-check-not=kernel

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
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

// Four heads share a KV head, so this has 16 rows.
// CHECK-LABEL: @few
// CHECK: kernel decode {{.*}} usual_queries = 4
func.func @few(%q: tensor<?x4x8x64xf16>, %kv: !kv, %n: index) -> tensor<?x4x8x64xf16> {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32}
      : (tensor<?x4x8x64xf16>, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> tensor<?x4x8x64xf16>
  return %out : tensor<?x4x8x64xf16>
}

// CHECK-LABEL: @hinted
// CHECK: kernel extend {{.*}} usual_queries = 5
func.func @hinted(%q: !tokens, %kv: !kv, %n: index, %cu: !ints) -> !tokens {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) cu_seqlens_q(%cu)
      {element = f16, scale = 1.0 : f32, max_seqlen_q = 5}
      : (!tokens, !kv, !kv, !ints) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}

// CHECK-LABEL: @invariant
// CHECK: kernel extend {{.*}} usual_queries = 1
func.func @invariant(%q: !tokens, %kv: !kv, %n: index, %cu: !ints) -> !tokens {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) cu_seqlens_q(%cu)
      {element = f16, scale = 1.0 : f32, max_seqlen_q = 1, batch_invariant}
      : (!tokens, !kv, !kv, !ints) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}

// CHECK-LABEL: @one_large_tile
// CHECK: usual_queries = 64
func.func @one_large_tile(%q: !tokens, %kv: !kv, %n: index, %cu: !ints) -> !tokens {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) cu_seqlens_q(%cu)
      {element = f16, scale = 1.0 : f32, max_seqlen_q = 64}
      : (!tokens, !kv, !kv, !ints) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}

// CHECK-LABEL: @mixed
// CHECK:      %[[SHORT:[a-z_0-9]+]], {{.*}} kernel extend {{.*}} max_queries = [[MOST]] {{.*}} usual_queries = 1
// CHECK-NEXT: %[[LONG:[a-z_0-9]+]], {{.*}} min_queries = [[NEXT]]
// CHECK-NEXT: fa4_work.finish %[[SHORT]], {{.*}}, %[[LONG]],
func.func @mixed(%q: !tokens, %kv: !kv, %n: index, %cu: !ints) -> !tokens {
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) cu_seqlens_q(%cu)
      {element = f16, scale = 1.0 : f32}
      : (!tokens, !kv, !kv, !ints) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}
