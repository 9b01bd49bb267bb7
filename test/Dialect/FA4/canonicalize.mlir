// RUN: fa4-opt %s --canonicalize | FileCheck %s

!x = tensor<?x?x4x64xbf16>
!lse = tensor<?x4x?xf32>

// CHECK-LABEL: @unneeded
// CHECK-NEXT:  %output = fa4.attention %arg0, %arg0, %arg0 {causal, mine.note = 1 : i64} : {{.*}} -> tensor<?x?x4x64xbf16>{{$}}
// CHECK-NEXT:  return
func.func @unneeded(%x: !x) -> !x {
  %o, %lse = fa4.attention %x, %x, %x {window = array<i64: -1, 0>, mine.note = 1} : (!x, !x, !x) -> (!x, !lse)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %one = arith.constant 1.0 : f32
    %same = arith.mulf %s, %one : f32
    fa4.yield %same : f32
  } mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {
    %always = arith.cmpi eq, %i, %i : i32
    fa4.yield %always : i1
  }
  return %o : !x
}

// CHECK-LABEL: @needed
// CHECK:       %output, %lse = fa4.attention {{.*}} {window = array<i64: -1, 3>} {{.*}} mask_mod
func.func @needed(%x: !x) -> !lse {
  %o, %lse = fa4.attention %x, %x, %x {window = array<i64: -1, 3>} : (!x, !x, !x) -> (!x, !lse)
      mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {
    %never = arith.constant false
    fa4.yield %never : i1
  }
  return %lse : !lse
}

// The key's batch is not the query's, so this is never run, but it must stay valid.
// CHECK-LABEL: @casts
// CHECK-NEXT:  %[[KEY:.*]] = tensor.cast %arg1
// CHECK-NEXT:  fa4.attention %arg0, %[[KEY]], %arg2
func.func @casts(%q: tensor<1x1x4x64xbf16>, %k: tensor<2x?x4x64xbf16>, %v: !x) -> !x {
  %query = tensor.cast %q : tensor<1x1x4x64xbf16> to !x
  %key = tensor.cast %k : tensor<2x?x4x64xbf16> to !x
  %o = fa4.attention %query, %key, %v : (!x, !x, !x) -> !x
  return %o : !x
}
