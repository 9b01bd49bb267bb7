// RUN: fa4-opt %s | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --mlir-print-op-generic | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --emit-bytecode | fa4-opt | FileCheck %s

!q = tensor<?x?x32x192xbf16>
!k = tensor<?x?x8x192xbf16>
!v = tensor<?x?x8x128xbf16>
!o = tensor<?x?x32x128xf32>

// CHECK-LABEL: @every_option
// CHECK: fa4.attention %arg0, %arg1, %arg2 {causal, scale = 1.250000e-01 : f32}
// CHECK-SAME: : (tensor<?x?x32x192xbf16>, tensor<?x?x8x192xbf16>, tensor<?x?x8x128xbf16>)
// CHECK-SAME: -> (tensor<?x?x32x128xf32>, tensor<?x32x?xf32>)
func.func @every_option(%q: !q, %k: !k, %v: !v) -> (!o, tensor<?x32x?xf32>) {
  %o, %lse = fa4.attention %q, %k, %v {causal, scale = 0.125 : f32} : (!q, !k, !v) -> (!o, tensor<?x32x?xf32>)
  return %o, %lse : !o, tensor<?x32x?xf32>
}

!some = tensor<2x5x1x8xf16>
!none = tensor<?x0x1x8xf16>

// CHECK-LABEL: @static_and_empty
// CHECK: fa4.attention %arg0, %arg1, %arg1 : (tensor<2x5x1x8xf16>, tensor<?x0x1x8xf16>, tensor<?x0x1x8xf16>) -> tensor<2x5x1x8xf16>
func.func @static_and_empty(%q: !some, %kv: !none) -> !some {
  %o = fa4.attention %q, %kv, %kv : (!some, !none, !none) -> !some
  return %o : !some
}

// CHECK-LABEL: @nvfp4
// CHECK: fa4.dequantize %arg0, %arg1, %arg2 : (tensor<?x64xf4E2M1FN>, tensor<?x4xf8E4M3FN>, tensor<f32>) -> tensor<?x64xbf16>
func.func @nvfp4(%c: tensor<?x64xf4E2M1FN>, %s: tensor<?x4xf8E4M3FN>, %g: tensor<f32>) -> tensor<?x64xbf16> {
  %x = fa4.dequantize %c, %s, %g : (tensor<?x64xf4E2M1FN>, tensor<?x4xf8E4M3FN>, tensor<f32>) -> tensor<?x64xbf16>
  return %x : tensor<?x64xbf16>
}

// CHECK-LABEL: @mxfp4_bytes
// CHECK: fa4.dequantize %arg0, %arg1, %arg2 : (tensor<32xi8>, tensor<2xf8E8M0FNU>, tensor<f32>) -> tensor<64xf32>
func.func @mxfp4_bytes(%c: tensor<32xi8>, %s: tensor<2xf8E8M0FNU>, %g: tensor<f32>) -> tensor<64xf32> {
  %x = fa4.dequantize %c, %s, %g : (tensor<32xi8>, tensor<2xf8E8M0FNU>, tensor<f32>) -> tensor<64xf32>
  return %x : tensor<64xf32>
}
