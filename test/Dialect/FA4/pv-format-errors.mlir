// RUN: fa4-opt %s --split-input-file --verify-diagnostics

!x = tensor<1x4x2x64xbf16>
func.func @other_format(%x: !x) {
  // expected-error @+1 {{expected pv_format to be nvfp4, mxfp4 or fp8, but got mxfp8}}
  %o = fa4.attention %x, %x, %x {pv_format = "mxfp8"} : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @fast_without_fp4(%x: !x) {
  // expected-error @+1 {{expected pv_format to be nvfp4 or mxfp4 with fast_softmax}}
  %o = fa4.attention %x, %x, %x {pv_format = "fp8", fast_softmax} : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x80xbf16>
func.func @odd_dim(%x: !x) {
  // expected-error @+1 {{expected dim of source to be a multiple of 32 with a format, but got 80}}
  %o = fa4.fake_quantize %x {format = "nvfp4"} : (!x) -> !x
  return
}

// -----

func.func @other_result(%x: tensor<1x4x2x64xbf16>) {
  // expected-error @+1 {{expected a result of type 'tensor<1x4x2x64xbf16>'}}
  %o = fa4.fake_quantize %x {format = "nvfp4"} : (tensor<1x4x2x64xbf16>) -> tensor<1x4x2x64xf16>
  return
}
