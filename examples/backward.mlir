// One training step's attention: the forward pass, and the gradients from its output and LSE.
!q = tensor<?x?x4x128xbf16>
!kv = tensor<?x?x2x128xbf16>
!lse = tensor<?x4x?xf32>

func.func @backward(%q: !q, %k: !kv, %v: !kv, %dout: !q) -> (!q, !kv, !kv) {
  %o, %lse = fa4.attention %q, %k, %v {causal} : (!q, !kv, !kv) -> (!q, !lse)
  %dq, %dk, %dv = fa4.attention_backward %dout, %q, %k, %v, %o, %lse {causal}
      : (!q, !q, !kv, !kv, !q, !lse) -> (!q, !kv, !kv)
  return %dq, %dk, %dv : !q, !kv, !kv
}
