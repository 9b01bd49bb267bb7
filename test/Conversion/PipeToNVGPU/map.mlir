// RUN: fa4-opt %s --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-pipe-assign-layouts)),fa4-convert-to-nvgpu)' \
// RUN:   | FileCheck %s --implicit-check-not=ld.global.nc \
// RUN:       --implicit-check-not=math.ceil --implicit-check-not=math.trunc

!table = !fa4_tile.view<?xf32>
!out = !fa4_tile.view<?x8xf32>

gpu.module @kernels [#nvvm.target<chip = "sm_90a">] {
  // A thread has 2 rows of 4 columns. Each op runs as seldom as its operands allow.
  // CHECK-LABEL:    llvm.func @levels
  // Before the loop, the head's term and then each row's.
  // CHECK-COUNT-3:  ld.global.nc
  // CHECK:          scf.for
  // CHECK:            math.ceil
  // CHECK-COUNT-2:    math.trunc
  // CHECK:            math.ceil
  // CHECK-COUNT-2:    math.trunc
  // CHECK:            math.ceil
  // CHECK-COUNT-2:    math.trunc
  // CHECK:            math.ceil
  // CHECK-COUNT-2:    math.trunc
  fa4_tile.kernel @levels(%t: !table, %y: !out) {
    fa4_pipe.role "r" warps 4 registers 128 {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %head = fa4_tile.work_item
      %n = fa4_tile.work_count
      scf.for %j = %c0 to %n step %c1 : i32 {
        %rows = fa4_tile.iota %c0 : tensor<256xi32>
        %x = fa4_tile.map (%rows, %head, %j, %t) : (tensor<256xi32>, i32, i32, !table) -> tensor<256x4xf32> {
        ^bb0(%column: i32, %row: i32, %h: i32, %first: i32, %table: !table):
          %zero = arith.constant 0.0 : f32
          %of_head = fa4_tile.load_scalar %table[%h] or %zero : !table
          %of_row = fa4_tile.load_scalar %table[%row] or %zero : !table
          %key = arith.addi %first, %column : i32
          %position = arith.sitofp %key : i32 to f32
          %of_column = math.ceil %position : f32
          %both = arith.mulf %of_head, %of_row : f32
          %all = arith.addf %both, %of_column : f32
          %of_element = math.trunc %all : f32
          fa4_tile.yield %of_element : f32
        }
        fa4_tile.store "y" %x, %y[%j, %c0] axis 0 : tensor<256x4xf32> -> !out
      }
    }
  }
}
