// RUN: fa4-opt %s --split-input-file --verify-diagnostics

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<1x?x8x?x64xf32>
!rows = tensor<1x?x8x?xf32>
!tokens = tensor<?x8x64xf16>
!ints = tensor<?xi32>
func.func @f(%q: !q, %kv: !kv, %n: index) -> !q {
  // expected-error @below {{expected the KV heads, and packed_heads, to divide the heads}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, packed_heads = 3}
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
func.func @f(%q: !q, %kv: !kv, %n: index) -> !q {
  // expected-error @below {{expected the result types 'tensor<1x?x2x?x64xf32>'}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, packed_heads = 4}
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
func.func @f(%q: !q, %kv: !kv, %n: index) -> !q {
  // expected-error @below {{expected splits and kv_lengths to be balanced}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, balanced}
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
func.func @f(%q: !q, %kv: !kv, %n: index) -> !q {
  // expected-error @below {{expected cu_seqlens_q with min_queries or max_queries}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, max_queries = 4}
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
func.func @f(%q: !tokens, %kv: !kv, %n: index, %cu: !ints) -> !tokens {
  // expected-error @below {{expected max_queries to pack or to split varlen queries}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) cu_seqlens_q(%cu)
      {element = f16, scale = 1.0 : f32, packed_heads = 4}
      : (!tokens, !kv, !kv, !ints) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<1x?x8x?x64xf32>
!rows = tensor<1x?x8x?xf32>
!tokens = tensor<?x8x64xf16>
!ints = tensor<?xi32>
func.func @f(%q: !q, %kv: !kv, %n: index) -> !q {
  // expected-error @below {{expected key to hold 'f16', or to be codes with their scales}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv, %kv) value(%kv)
      {element = f16, scale = 1.0 : f32}
      : (!q, !kv, !kv, !kv) -> (!parts, !rows, !rows)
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
func.func @f(%q: !tokens, %kv: !kv, %n: index) -> !tokens {
  // expected-error @below {{expected query to have rank 4 with static heads and dim}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32}
      : (!tokens, !kv, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n) : (!parts, !rows, !rows, index) -> !tokens
  return %out : !tokens
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<1x?x8x?x64xf32>
!rows = tensor<1x?x8x?xf32>
!tokens = tensor<?x8x64xf16>
!ints = tensor<?xi32>
func.func @f(%o: !parts, %r: !rows, %n: index) {
  // expected-error @below {{expected the results of a 'fa4_work.partial_attention'}}
  %out = fa4_work.finish %o, %r, %r sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return
}
