// Packed queries of any count, so there are a decode kernel, a prefill kernel and a merge.
!q = tensor<?x32x128xbf16>
!kv = tensor<?x8x128xbf16>
!offsets = tensor<?xi32>

func.func @mixed(%q: !q, %k: !kv, %v: !kv, %cu_q: !offsets, %cu_k: !offsets) -> !q {
  %o = fa4.attention %q, %k, %v cu_seqlens_q(%cu_q) cu_seqlens_k(%cu_k) {causal}
      : (!q, !kv, !kv, !offsets, !offsets) -> !q
  return %o : !q
}
