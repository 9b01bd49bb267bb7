// RUN: fa4-opt %s --fa4-tile -o %t
// RUN: fa4-opt %t --fa4-tile-merge-kernels | FileCheck %s

!x = tensor<1x256x2x64xbf16>

// CHECK-LABEL: func.func @layers
// CHECK:       fa4_host.launch @fa4_kernels::@[[PLAIN:[a-z_0-9]+]]{{[ (]}}
// CHECK:       fa4_host.launch @fa4_kernels::@[[PLAIN]]{{[ (]}}
// CHECK-NOT:   @[[PLAIN]]{{[ (]}}
// CHECK:       return
func.func @layers(%x: !x) -> !x {
  %y = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
  %z = fa4.attention %y, %y, %y : (!x, !x, !x) -> !x
  %w = fa4.attention %z, %z, %z {causal} : (!x, !x, !x) -> !x
  return %w : !x
}
