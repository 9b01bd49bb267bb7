// RUN: fa4-opt %s --split-input-file --verify-diagnostics

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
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
!parts = tensor<?x2x64xf32>
!rows = tensor<8x?xf32>
!tokens = tensor<?x8x64xf16>
!ints = tensor<?xi32>
func.func @f(%q: !q, %kv: !kv, %n: index) -> !q {
  // expected-error @below {{expected the result types 'tensor<?x8x64xf32>'}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv)
      {element = f16, scale = 1.0 : f32, packed_heads = 4}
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
  // expected-error @below {{expected splits or balanced, but got both}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) splits(%n)
      {element = f16, scale = 1.0 : f32, balanced}
      : (!q, !kv, !kv, index) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
func.func @f(%q: !q, %kv: !kv, %n: index) -> !q {
  // expected-error @below {{expected no splits or tile_map with batch_invariant}}
  %p:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) splits(%n)
      {element = f16, scale = 1.0 : f32, batch_invariant}
      : (!q, !kv, !kv, index) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
func.func @f(%q: !q, %kv: !kv, %other: !kv, %n: index) -> !q {
  %a:3 = fa4_work.partial_attention query(%q) key(%kv) value(%kv) {element = f16, scale = 1.0 : f32}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  %b:3 = fa4_work.partial_attention query(%q) key(%other) value(%kv) {element = f16, scale = 1.0 : f32}
      : (!q, !kv, !kv) -> (!parts, !rows, !rows)
  // expected-error @below {{ops with the same tensors}}
  %out = fa4_work.finish %a#0, %a#1, %a#2, %b#0, %b#1, %b#2 sizes(%n, %n)
      : (!parts, !rows, !rows, !parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

// -----

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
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
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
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
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
!tokens = tensor<?x8x64xf16>
!ints = tensor<?xi32>
func.func @f(%o: !parts, %r: !rows, %n: index) {
  // expected-error @below {{expected the results of 'fa4_work.partial_attention' ops}}
  %out = fa4_work.finish %o, %r, %r sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return
}
