// RUN: fa4-opt %s --fa4-share-masks | FileCheck %s

!x = tensor<1x?x2x64xbf16>
!keep = tensor<1x1x?x?xi1>

// CHECK-LABEL: @layers
// CHECK:       %[[MAP:.*]] = fa4.classify {{.*}} mask(%arg1)
// CHECK-NOT:   fa4.classify
// CHECK:       fa4.attention {{.*}} mask(%arg1) tile_map(%[[MAP]])
// CHECK-NEXT:  fa4.attention {{.*}} mask(%arg1) tile_map(%[[MAP]])
// CHECK-NEXT:  fa4.attention {{.*}} mask(%arg2) :
func.func @layers(%x: !x, %keep: !keep, %other: !keep) -> !x {
  %y = fa4.attention %x, %x, %x mask(%keep) : (!x, !x, !x, !keep) -> !x
  %z = fa4.attention %y, %y, %y mask(%keep) : (!x, !x, !x, !keep) -> !x
  %w = fa4.attention %z, %z, %z mask(%other) : (!x, !x, !x, !keep) -> !x
  return %w : !x
}

// A mask may be broadcast, so it says nothing of the lengths.
// CHECK-LABEL: @unrelated
// CHECK-NOT:   tile_map
func.func @unrelated(%x: !x, %y: !x, %keep: !keep) -> (!x, !x) {
  %a = fa4.attention %x, %x, %x mask(%keep) : (!x, !x, !x, !keep) -> !x
  %b = fa4.attention %y, %y, %y mask(%keep) : (!x, !x, !x, !keep) -> !x
  return %a, %b : !x, !x
}
