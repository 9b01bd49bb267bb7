// RUN: fa4-opt %s --fa4-find-value-in-key | FileCheck %s

!q = tensor<1x1x16x576xbf16>
!k = tensor<1x99x1x576xbf16>
!v = tensor<1x99x1x512xbf16>
!codes = tensor<1x99x1x576xf8E4M3FN>
!parts = tensor<?x16x512xf32>
!rows = tensor<16x?xf32>
!o = tensor<1x1x16x512xbf16>

// CHECK-LABEL: @first_channels
// CHECK-NOT: extract_slice
// CHECK: key(%[[K:.*]]) value(%[[K]]) {{.*}}value_in_key = 512
func.func @first_channels(%q: !q, %k: !k) -> !o {
  %v = tensor.extract_slice %k[0, 0, 0, 0] [1, 99, 1, 512] [1, 1, 1, 1] : !k to !v
  %p:3 = fa4_work.partial_attention query(%q) key(%k) value(%v) {element = bf16, scale = 1.0 : f32}
      : (!q, !k, !v) -> (!parts, !rows, !rows)
  %one = arith.constant 1 : index
  %o = fa4_work.finish %p#0, %p#1, %p#2 sizes(%one, %one) : (!parts, !rows, !rows, index, index) -> !o
  return %o : !o
}

// CHECK-LABEL: @quantized
// CHECK-NOT: fa4.dequantize
// CHECK: key(%[[PARTS:.*]]) value(%[[PARTS]]) {{.*}}value_in_key = 512
func.func @quantized(%q: !q, %codes: !codes, %global: tensor<f32>) -> !o {
  %k = fa4.dequantize %codes, %global : (!codes, tensor<f32>) -> !k
  %v = tensor.extract_slice %k[0, 0, 0, 0] [1, 99, 1, 512] [1, 1, 1, 1] : !k to !v
  %p:3 = fa4_work.partial_attention query(%q) key(%codes, %global) value(%v) {element = bf16, scale = 1.0 : f32}
      : (!q, !codes, tensor<f32>, !v) -> (!parts, !rows, !rows)
  %one = arith.constant 1 : index
  %o = fa4_work.finish %p#0, %p#1, %p#2 sizes(%one, %one) : (!parts, !rows, !rows, index, index) -> !o
  return %o : !o
}

// CHECK-LABEL: @last_channels
// CHECK: extract_slice
// CHECK-NOT: value_in_key
func.func @last_channels(%q: !q, %k: !k) -> !o {
  %v = tensor.extract_slice %k[0, 0, 0, 64] [1, 99, 1, 512] [1, 1, 1, 1] : !k to !v
  %p:3 = fa4_work.partial_attention query(%q) key(%k) value(%v) {element = bf16, scale = 1.0 : f32}
      : (!q, !k, !v) -> (!parts, !rows, !rows)
  %one = arith.constant 1 : index
  %o = fa4_work.finish %p#0, %p#1, %p#2 sizes(%one, %one) : (!parts, !rows, !rows, index, index) -> !o
  return %o : !o
}
