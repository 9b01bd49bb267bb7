// Constants keep a location when they are hoisted, so that later diagnostics have one.

// RUN: not fa4-opt %s --emit=ptx 2>&1 | FileCheck %s
// CHECK: locations.mlir:{{[0-9:]+}} error: 'fa4_tile.broadcast' op cannot run in role "r"

#role = #fa4_tile.role<name = "r", warps = 4, registers = 64, steps = ["y"]>

gpu.module @kernels [#nvvm.target<chip = "sm_90a">] {
  fa4_tile.kernel @k(%y: !fa4_tile.view<?xf32>) schedule #fa4_tile.schedule<persistent = true, roles = [#role]> {
    %item = fa4_tile.work_item
    %zeros = arith.constant dense<0.0> : tensor<32xf32>
    fa4_tile.store "y" %zeros, %y[%item] axis 0 : tensor<32xf32> -> !fa4_tile.view<?xf32>
  }
}
