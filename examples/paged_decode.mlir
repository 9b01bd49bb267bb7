// One step of decoding: append each sequence's new token to a paged NVFP4 cache, then attend over it.
// Pass a cache's buffers as its results too, and it is updated in place.
!q = tensor<?x1x32x128xbf16>
!new = tensor<?x1x8x128xbf16>
!slots = tensor<?x1xi32>
!lengths = tensor<?xi32>
!table = tensor<?x?xi32>
!kv = tensor<?x16x8x128xbf16>
!codes = tensor<?x16x8x128xf4E2M1FN>
!scales = tensor<?x16x8x8xf8E4M3FN>
!global = tensor<f32>

func.func @paged_decode(%q: !q, %k: !new, %v: !new, %slots: !slots, %lengths: !lengths, %table: !table,
                        %k4: !codes, %ks: !scales, %kg: !global, %v4: !codes, %vs: !scales, %vg: !global)
    -> (!q, !codes, !scales, !codes, !scales) {
  %k4_new, %ks_new = fa4.append %k, %slots, %k4 scales(%ks) global_scale(%kg)
      : (!new, !slots, !codes, !scales, !global) -> (!codes, !scales)
  %v4_new, %vs_new = fa4.append %v, %slots, %v4 scales(%vs) global_scale(%vg)
      : (!new, !slots, !codes, !scales, !global) -> (!codes, !scales)
  %keys = fa4.dequantize %k4_new, %ks_new, %kg : (!codes, !scales, !global) -> !kv
  %values = fa4.dequantize %v4_new, %vs_new, %vg : (!codes, !scales, !global) -> !kv
  %o = fa4.attention %q, %keys, %values kv_lengths(%lengths) page_table(%table)
      : (!q, !kv, !kv, !lengths, !table) -> !q
  return %o, %k4_new, %ks_new, %v4_new, %vs_new : !q, !codes, !scales, !codes, !scales
}
