// The kernels that quantize to fp8_block and back agree with `--fa4-decompose`.

// RUN: fa4-run %s --check --simulate --chip=sm_100a | FileCheck %s
// RUN: fa4-run %s --check --simulate --chip=sm_90a | FileCheck %s
// CHECK: bf16[70, 256]{{.*}}: ok

!values = tensor<70x256xbf16>
!codes = tensor<70x256xf8E4M3FN>
!scales = tensor<70x2xf32>

func.func @round_trip(%x: !values) -> !values {
  %codes, %scales, %global = fa4.quantize %x : (!values) -> (!codes, !scales, tensor<f32>)
  %y = fa4.dequantize %codes, %scales, %global : (!codes, !scales, tensor<f32>) -> !values
  return %y : !values
}
