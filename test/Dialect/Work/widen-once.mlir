// RUN: fa4-opt %s --fa4-widen-once=chip=sm_90a | FileCheck %s --check-prefixes=CHECK,HOPPER --implicit-check-not=fa4_work.widen
// RUN: fa4-opt %s --fa4-widen-once=chip=sm_100a | FileCheck %s --implicit-check-not=fa4_work.widen

!q = tensor<?x?x8x64xbf16>
!codes = tensor<?x?x2x32xi8>
!scales = tensor<?x?x2x4xf8E4M3FN>
!one = tensor<f32>
!parts = tensor<?x8x64xf32>
!rows = tensor<8x?xf32>

// CHECK-LABEL: @by_the_host
// CHECK:      %[[PAYS:.*]] = arith.andi
// CHECK:      %[[OTHERWISE:.*]] = arith.xori %[[PAYS]]
// CHECK:      partial_attention {{.*}} key(%arg1, %arg2, %arg3) {{.*}} when(%[[OTHERWISE]])
// CHECK-NEXT: %[[V:.*]] = fa4_work.widen %arg1 scales(%arg2) when(%[[PAYS]])
// CHECK-NEXT: %[[K:.*]] = fa4_work.widen %arg1 scales(%arg2) when(%[[PAYS]])
// CHECK-NEXT: partial_attention query(%arg0) key(%[[K]], %arg3) value(%[[V]], %arg3) when(%[[PAYS]])
func.func @by_the_host(%q: !q, %c: !codes, %s: !scales, %g: !one, %n: index) -> !q {
  %p:3 = fa4_work.partial_attention query(%q) key(%c, %s, %g) value(%c, %s, %g) {element = bf16, scale = 1.0 : f32}
      : (!q, !codes, !scales, !one, !codes, !scales, !one) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !q
  return %out : !q
}

!long = tensor<1x384x8x64xbf16>
!few = tensor<1x512x2x64xf8E4M3FN>
!many = tensor<1x1048577x2x64xf8E4M3FN>

// CHECK-LABEL: @always
// CHECK:      %[[V:.*]] = fa4_work.widen
// CHECK-NEXT: %[[K:.*]] = fa4_work.widen
// CHECK-NEXT: partial_attention query(%arg0) key(%[[K]], %arg2) value(%[[V]], %arg2) {
// CHECK-NEXT: fa4_work.finish
func.func @always(%q: !long, %c: !few, %g: !one, %n: index) -> !long {
  %p:3 = fa4_work.partial_attention query(%q) key(%c, %g) value(%c, %g) {element = bf16, scale = 1.0 : f32}
      : (!long, !few, !one, !few, !one) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !long
  return %out : !long
}

// The copies would need more than 512 MiB.
// CHECK-LABEL: @too_large
func.func @too_large(%q: !long, %c: !many, %g: !one, %n: index) -> !long {
  %p:3 = fa4_work.partial_attention query(%q) key(%c, %g) value(%c, %g) {element = bf16, scale = 1.0 : f32}
      : (!long, !many, !one, !many, !one) -> (!parts, !rows, !rows)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n) : (!parts, !rows, !rows, index, index) -> !long
  return %out : !long
}

// Blackwell multiplies Q and K as they are.
// CHECK-LABEL: @all_in_fp4
// CHECK:          fa4_work.widen
// HOPPER-COUNT-2: fa4_work.widen
func.func @all_in_fp4(%c: !codes, %s: !scales, %g: !one, %n: index) -> tensor<?x?x2x64xbf16> {
  %p:3 = fa4_work.partial_attention query(%c, %s, %g) key(%c, %s, %g) value(%c, %s, %g) {element = bf16, scale = 1.0 : f32}
      : (!codes, !scales, !one, !codes, !scales, !one, !codes, !scales, !one) -> (tensor<?x2x64xf32>, tensor<2x?xf32>, tensor<2x?xf32>)
  %out = fa4_work.finish %p#0, %p#1, %p#2 sizes(%n, %n)
      : (tensor<?x2x64xf32>, tensor<2x?xf32>, tensor<2x?xf32>, index, index) -> tensor<?x?x2x64xbf16>
  return %out : tensor<?x?x2x64xbf16>
}
