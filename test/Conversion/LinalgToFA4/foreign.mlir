// RUN: fa4-opt %s --allow-unregistered-dialect --fa4-raise | FileCheck %s

#q = affine_map<(b, i, d, j, e) -> (b, i, d)>
#k = affine_map<(b, i, d, j, e) -> (b, j, d)>
#v = affine_map<(b, i, d, j, e) -> (b, j, e)>
#scale = affine_map<(b, i, d, j, e) -> ()>
#keep = affine_map<(b, i, d, j, e) -> (b, i, j)>
#o = affine_map<(b, i, d, j, e) -> (b, i, e)>
!q = tensor<4x24x32xf16>
!k = tensor<4x40x32xf16>
!keep = tensor<4x24x40xi1>

// CHECK-LABEL: @iree
// CHECK:       fa4.attention {{.*}}scale = 1.25
// CHECK-NOT:   iree_linalg_ext
func.func @iree(%q: !q, %k: !k, %v: !k, %keep: !keep) -> !q {
  %scale = arith.constant 0.125 : f16
  %empty = tensor.empty() : !q
  %o = "iree_linalg_ext.attention"(%q, %k, %v, %scale, %keep, %empty)
      <{indexing_maps = [#q, #k, #v, #scale, #keep, #o]}> ({
  ^bb0(%score: f32):
    "iree_linalg_ext.yield"(%score) : (f32) -> ()
  }) : (!q, !k, !k, f16, !keep, !q) -> !q
  return %o : !q
}

// CHECK-LABEL: @torch_mlir
// CHECK:       fa4.attention
// CHECK-NOT:   tm_tensor
func.func @torch_mlir(%q: !q, %k: !k, %v: !k) -> !q {
  %empty = tensor.empty() : !q
  %o = "tm_tensor.attention"(%q, %k, %v, %empty) <{operandSegmentSizes = array<i32: 3, 1>}> ({
  }) : (!q, !k, !k, !q) -> !q
  return %o : !q
}
