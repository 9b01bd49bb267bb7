// RUN: fa4-opt %s --fa4-fuse-dequantize | FileCheck %s

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>
!codes = tensor<?x16x2x64xf4E2M1FN>
!scales = tensor<?x16x2x4xf8E4M3FN>

// CHECK-LABEL: @fused(
// CHECK-SAME:  %[[Q:[a-z0-9]+]]: {{.*}}, %[[V:[a-z0-9]+]]: {{.*}}, %{{.*}}: index, %[[CODES:[a-z0-9]+]]: {{.*}}, %[[SCALES:[a-z0-9]+]]: {{.*}}, %[[GLOBAL:[a-z0-9]+]]:
// CHECK-NOT:   fa4.dequantize
// CHECK:       query(%[[Q]]) key(%[[CODES]], %[[SCALES]], %[[GLOBAL]]) value(%[[V]])
// CHECK-SAME:  interleaved = array<i1: false, true, false>
func.func @fused(%q: !q, %kv: !kv, %n: index, %codes: !codes, %scales: !scales, %global: tensor<f32>) -> !q {
  %k = fa4.dequantize %codes, %scales, %global {scale_layout = "interleaved"}
      : (!codes, !scales, tensor<f32>) -> tensor<?x16x2x64xf16>
  %p:3 = fa4_work.partial_attention query(%q) key(%k) value(%kv)
      {element = f16, scale = 1.0 : f32}
      : (!q, tensor<?x16x2x64xf16>, !kv) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}
