// RUN: fa4-opt %s --split-input-file --verify-diagnostics

!x = tensor<1x4x2x64xbf16>
func.func @f(%x: !x, %seed: tensor<i64>) {
  // expected-error @+1 {{expected dropout_p to be in [0, 1), but got 1}}
  %o = fa4.attention %x, %x, %x seed(%seed) {dropout_p = 1.0 : f32} : (!x, !x, !x, tensor<i64>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @f(%x: !x, %seed: tensor<i64>) {
  // expected-error @+1 {{expected dropout_p to be in [0, 1), but got -}}
  %o = fa4.attention %x, %x, %x seed(%seed) {dropout_p = -0.5 : f32} : (!x, !x, !x, tensor<i64>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @f(%x: !x, %seed: tensor<i64>) {
  // expected-error @+1 {{expected dropout_p to be in [0, 1), but got}}
  %o = fa4.attention %x, %x, %x seed(%seed) {dropout_p = 0x7FC00000 : f32} : (!x, !x, !x, tensor<i64>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @f(%x: !x, %seed: tensor<i64>) {
  // expected-error @+1 {{expected a seed with dropout_p}}
  %o = fa4.attention %x, %x, %x {dropout_p = 0.5 : f32} : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @f(%x: !x, %seed: tensor<i64>) {
  // expected-error @+1 {{expected dropout_p with a seed}}
  %o = fa4.attention %x, %x, %x seed(%seed) : (!x, !x, !x, tensor<i64>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @f(%x: !x, %seed: tensor<i64>) {
  // expected-error @+1 {{expected no qk_format with dropout_p}}
  %o = fa4.attention %x, %x, %x seed(%seed) {dropout_p = 0.5 : f32, qk_format = "fp8"} : (!x, !x, !x, tensor<i64>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @f(%x: !x, %seed: tensor<2xi64>) {
  // expected-error @+1 {{seed}}
  %o = fa4.attention %x, %x, %x seed(%seed) {dropout_p = 0.5 : f32} : (!x, !x, !x, tensor<2xi64>) -> !x
  return
}
