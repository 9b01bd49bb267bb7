// RUN: fa4-opt %s --fa4-differentiate --cse | fa4-opt | FileCheck %s

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>

// CHECK-LABEL: @chain_rule
// CHECK:       score_mod(%[[S:[a-z0-9]+]]: f32
// CHECK:       %[[SQUARE:.*]] = arith.mulf %[[S]], %[[S]]
// CHECK:       %[[WAVE:.*]] = math.sin %[[SQUARE]]
// CHECK:       %[[INNER:.*]] = arith.addf %[[S]], %[[S]]
// CHECK:       %[[OUTER:.*]] = math.cos %[[SQUARE]]
// CHECK:       %[[SLOPE:.*]] = arith.mulf %[[OUTER]], %[[INNER]]
// CHECK:       fa4.yield %[[WAVE]] slope(%[[SLOPE]]) : f32
func.func @chain_rule(%x: !x, %lse: !lse) -> !x {
  %g:3 = fa4.attention_backward %x, %x, %x, %x, %x, %lse : (!x, !x, !x, !x, !x, !lse) -> (!x, !x, !x)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %square = arith.mulf %s, %s : f32
    %wave = math.sin %square : f32
    fa4.yield %wave : f32
  }
  return %g#0 : !x
}

// What does not depend on the score needs no derivative.
// CHECK-LABEL: @added_term
// CHECK:       %[[ONE:.*]] = arith.constant 1.0
// CHECK:       slope(%[[ONE]])
func.func @added_term(%x: !x, %lse: !lse) -> !x {
  %g:3 = fa4.attention_backward %x, %x, %x, %x, %x, %lse : (!x, !x, !x, !x, !x, !lse) -> (!x, !x, !x)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %key = arith.sitofp %j : i32 to f32
    %low = math.floor %key : f32
    %sum = arith.addf %s, %low : f32
    fa4.yield %sum : f32
  }
  return %g#0 : !x
}

// CHECK-LABEL: @own_slope
// CHECK:       %[[HALF:.*]] = arith.constant 5.0
// CHECK:       slope(%[[HALF]])
func.func @own_slope(%x: !x, %lse: !lse) -> !x {
  %g:3 = fa4.attention_backward %x, %x, %x, %x, %x, %lse : (!x, !x, !x, !x, !x, !lse) -> (!x, !x, !x)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %half = arith.constant 0.5 : f32
    %low = math.floor %s : f32
    fa4.yield %low slope(%half) : f32
  }
  return %g#0 : !x
}
