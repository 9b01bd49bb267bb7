// RUN: fa4-opt %s --fa4-fold-views | FileCheck %s

!heads = memref<1x2x40x64xf16>
!m = memref<1x40x2x64xf16>
!t = tensor<1x40x2x64xf16>

// CHECK-LABEL: @both_ways
// CHECK-DAG:   %[[Q:.*]] = memref.transpose %arg0
// CHECK-DAG:   %[[O:.*]] = memref.transpose %[[RESULT:alloc[_0-9]*]]
// CHECK:       fa4.on_buffers %[[Q]] outs(%[[O]])
// CHECK-NOT:   linalg.transpose
// CHECK:       return %[[RESULT]]
func.func @both_ways(%x: !heads) -> !heads {
  %q = memref.alloc() : !m
  linalg.transpose ins(%x : !heads) outs(%q : !m) permutation = [0, 2, 1, 3]
  %o = memref.alloc() : !m
  fa4.on_buffers %q outs(%o) : (!m, !m) -> () {
  ^bb0(%a: !t):
    %b = fa4.attention %a, %a, %a : (!t, !t, !t) -> !t
    fa4.return %b : !t
  }
  %y = memref.alloc() : !heads
  linalg.transpose ins(%o : !m) outs(%y : !heads) permutation = [0, 2, 1, 3]
  return %y : !heads
}

// The source changes before it is read, so the copy stays.
// CHECK-LABEL: @overwritten
// CHECK:       linalg.transpose
func.func @overwritten(%x: !heads, %o: !m, %value: f16) {
  %q = memref.alloc() : !m
  linalg.transpose ins(%x : !heads) outs(%q : !m) permutation = [0, 2, 1, 3]
  linalg.fill ins(%value : f16) outs(%x : !heads)
  fa4.on_buffers %q outs(%o) : (!m, !m) -> () {
  ^bb0(%a: !t):
    %b = fa4.attention %a, %a, %a : (!t, !t, !t) -> !t
    fa4.return %b : !t
  }
  return
}
