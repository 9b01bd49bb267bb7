!q = tensor<?x?x4x128xbf16>
!kv = tensor<?x?x2x128xbf16>
!lse = tensor<?x4x?xf32>

func.func @gradients(%q: !q, %k: !kv, %v: !kv, %dout: !q, %o: !q, %lse: !lse) -> (!q, !kv, !kv) {
  %g:3 = fa4.attention_backward %dout, %q, %k, %v, %o, %lse {causal}
      : (!q, !q, !kv, !kv, !q, !lse) -> (!q, !kv, !kv)
  return %g#0, %g#1, %g#2 : !q, !kv, !kv
}
