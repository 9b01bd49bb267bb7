!x = tensor<?x?x2x64xbf16>
!codes = tensor<?x?x2x64xf8E4M3FN>
!lse = tensor<?x2x?xf32>

func.func @calibrated(%q: !x, %k: !x, %codes: !codes, %scale: tensor<f32>) -> (!x, !lse) {
  %v = fa4.dequantize %codes, %scale : (!codes, tensor<f32>) -> !x
  %o, %lse = fa4.attention %q, %k, %v {qk_format = "nvfp4"} : (!x, !x, !x) -> (!x, !lse)
  return %o, %lse : !x, !lse
}
