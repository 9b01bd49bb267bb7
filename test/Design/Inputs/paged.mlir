// One query for each sequence, so there are a decode kernel and a merge.
!q = tensor<?x1x32x128xbf16>
!kv = tensor<?x16x8x128xbf16>
!codes = tensor<?x16x8x128xf4E2M1FN>
!scales = tensor<?x16x8x8xf8E4M3FN>
!lengths = tensor<?xi32>
!table = tensor<?x?xi32>

func.func @paged(%q: !q, %k4: !codes, %ks: !scales, %v4: !codes, %vs: !scales, %global: tensor<f32>,
                 %lengths: !lengths, %table: !table) -> !q {
  %k = fa4.dequantize %k4, %ks, %global : (!codes, !scales, tensor<f32>) -> !kv
  %v = fa4.dequantize %v4, %vs, %global : (!codes, !scales, tensor<f32>) -> !kv
  %o = fa4.attention %q, %k, %v kv_lengths(%lengths) page_table(%table) {causal}
      : (!q, !kv, !kv, !lengths, !table) -> !q
  return %o : !q
}
