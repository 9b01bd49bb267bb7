// RUN: fa4-opt %s --fa4-decompose --split-input-file | FileCheck %s --implicit-check-not=fa4.
// The values themselves are checked by Integration/decompose.test.

!q = tensor<?x?x4x64xbf16>
!kv = tensor<?x?x2x64xbf16>

// CHECK: affine_map<(d0, d1, d2, d3, d4) -> (d0, d3, d1 floordiv 2, d4)>
// CHECK-LABEL: @causal_with_lse
// CHECK:      linalg.generic {{.*}} ins(%arg0, %arg1 : {{.*}} outs({{.*}} : tensor<?x4x?x?xf32>)
// CHECK:      arith.constant 1.250000e-01 : f32
// CHECK:      arith.cmpi sle
// CHECK:      arith.maximumf
// CHECK:      math.exp
// CHECK:      arith.divf
// CHECK:      arith.truncf {{.*}} : f32 to bf16
// CHECK:      math.log
func.func @causal_with_lse(%q: !q, %k: !kv, %v: !kv) -> (!q, tensor<?x4x?xf32>) {
  %o, %lse = fa4.attention %q, %k, %v {causal} : (!q, !kv, !kv) -> (!q, tensor<?x4x?xf32>)
  return %o, %lse : !q, tensor<?x4x?xf32>
}

// -----

!x = tensor<?x?x1x8xf16>
!o = tensor<2x3x1x8xf32>

// CHECK-LABEL: @dense_with_static_result
// CHECK-NOT:  arith.cmpi
// CHECK-NOT:  math.log
// CHECK:      tensor.cast {{.*}} : tensor<?x?x1x8xf32> to tensor<2x3x1x8xf32>
func.func @dense_with_static_result(%x: !x) -> !o {
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !o
  return %o : !o
}

// -----

!x = tensor<1x4x1x32xbf16>
!codes = tensor<1x4x1x16xi8>
!scales = tensor<1x4x1x2xf8E4M3FN>

// Attention reads f32 values, and any other user the rounded ones.
// CHECK-LABEL: @dequantize_with_two_users
// CHECK:      %[[EXACT:.*]] = linalg.generic {{.*}} ins(%arg1, %arg2, %arg3 : {{.*}} outs({{.*}} : tensor<1x4x1x32xf32>)
// CHECK:      %[[ROUNDED:.*]] = linalg.generic {{.*}} ins(%arg1, %arg2, %arg3 : {{.*}} outs({{.*}} : tensor<1x4x1x32xbf16>)
// CHECK:      linalg.generic {{.*}} ins(%arg0, %[[EXACT]] :
// CHECK:      return %{{.*}}, %[[ROUNDED]]
func.func @dequantize_with_two_users(%x: !x, %c: !codes, %s: !scales, %g: tensor<f32>) -> (!x, !x) {
  %k = fa4.dequantize %c, %s, %g : (!codes, !scales, tensor<f32>) -> !x
  %o = fa4.attention %x, %k, %x : (!x, !x, !x) -> !x
  return %o, %k : !x, !x
}
