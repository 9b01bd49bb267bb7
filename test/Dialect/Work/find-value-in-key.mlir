// RUN: fa4-opt %s --fa4-convert-to-work --fa4-fuse-dequantize --fa4-find-value-in-key | FileCheck %s

!q = tensor<1x1x16x576xbf16>
!k = tensor<1x99x1x576xbf16>
!v = tensor<1x99x1x512xbf16>
!o = tensor<1x1x16x512xbf16>

// CHECK-LABEL: @first_channels
// CHECK-NOT: extract_slice
// CHECK: key(%[[K:.*]]) value(%[[K]]) {{.*}}value_in_key = 512
func.func @first_channels(%q: !q, %k: !k) -> !o {
  %v = tensor.extract_slice %k[0, 0, 0, 0] [1, 99, 1, 512] [1, 1, 1, 1] : !k to !v
  %o = fa4.attention %q, %k, %v : (!q, !k, !v) -> !o
  return %o : !o
}

// CHECK-LABEL: @quantized
// CHECK-NOT: fa4.dequantize
// CHECK: key(%[[PARTS:.*]]) value(%[[PARTS]]) {{.*}}value_in_key = 512
func.func @quantized(%q: !q, %codes: tensor<1x99x1x576xf8E4M3FN>, %global: tensor<f32>) -> !o {
  %k = fa4.dequantize %codes, %global : (tensor<1x99x1x576xf8E4M3FN>, tensor<f32>) -> !k
  %v = tensor.extract_slice %k[0, 0, 0, 0] [1, 99, 1, 512] [1, 1, 1, 1] : !k to !v
  %o = fa4.attention %q, %k, %v : (!q, !k, !v) -> !o
  return %o : !o
}

// CHECK-LABEL: @last_channels
// CHECK: extract_slice
// CHECK-NOT: value_in_key
func.func @last_channels(%q: !q, %k: !k) -> !o {
  %v = tensor.extract_slice %k[0, 0, 0, 64] [1, 99, 1, 512] [1, 1, 1, 1] : !k to !v
  %o = fa4.attention %q, %k, %v : (!q, !k, !v) -> !o
  return %o : !o
}
