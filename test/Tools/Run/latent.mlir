// The kernels agree with `--fa4-decompose` on latent attention and chosen keys.

// RUN: fa4-run %examples/sparse_latent.mlir --check --simulate --chip=sm_100a --batch=1 --queries=2 --keys=90 | FileCheck %s
// RUN: fa4-run %s --check --simulate --chip=sm_90a | FileCheck %s
// CHECK: bf16[{{.*}}: ok

!q = tensor<1x2x4x320xbf16>
!values = tensor<1x70x1x256xbf16>
!codes = tensor<1x70x1x256xf8E4M3FN>
!scales = tensor<1x70x1x2xf32>
!tail = tensor<1x70x1x64xbf16>
!o = tensor<1x2x4x256xbf16>

func.func @tail(%q: !q, %latent: !values, %tail: !tail) -> !o {
  %codes, %scales, %global = fa4.quantize %latent : (!values) -> (!codes, !scales, tensor<f32>)
  %k = fa4.dequantize %codes, %scales, %global : (!codes, !scales, tensor<f32>) -> !values
  %o = fa4.attention %q, %k, %k key_tail(%tail) : (!q, !values, !values, !tail) -> !o
  return %o : !o
}
