// RUN: fa4-opt %s --fa4-pipe-overlap-items | fa4-opt --fa4-pipe-check-protocol | FileCheck %s

!rows = tensor<128xf32>
!view = !fa4_tile.view<?xf32>

// The next item's first load comes before this item's last sum, and its store.
// CHECK-LABEL: @overlapped
// CHECK:      fa4_tile.load "x"
// CHECK-NOT:  arith.addf
// CHECK:      scf.while
// CHECK:        scf.for
// CHECK:          fa4_tile.load "x"
// CHECK:          arith.addf
// CHECK:        scf.condition
// CHECK:        fa4_tile.load "x"
// CHECK-NEXT:   %[[SUM:.+]] = arith.addf
// CHECK-NEXT:   fa4_tile.store "y" %[[SUM]]
// CHECK:        scf.yield
// CHECK-NOT:  fa4_tile.load
// CHECK:      %[[SUM:.+]] = arith.addf
// CHECK-NEXT: fa4_tile.store "y" %[[SUM]]
fa4_tile.kernel @overlapped(%x: !view, %y: !view) schedule #fa4_tile.schedule<overlap_items = true> {
  fa4_pipe.role "r" warps 4 registers 24 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %zeros = arith.constant dense<0.0> : !rows
    %first = fa4_tile.work_item
    %count = fa4_tile.work_count
    %grid = fa4_tile.grid_size
    scf.for %i = %first to %count step %grid : i32 {
      %n = fa4_tile.trip_count %i
      %total = scf.for %j = %c0 to %n step %c1 iter_args(%sum = %zeros) -> !rows : i32 {
        %loaded = fa4_pipe.step 0 -> !rows {
          %t = fa4_tile.load "x" %x[%j] axis 0 : !view -> !rows
          fa4_pipe.yield %t : !rows
        }
        %next = fa4_pipe.step 1 lagging -> !rows {
          %t = arith.addf %sum, %loaded : !rows
          fa4_pipe.yield %t : !rows
        }
        scf.yield %next : !rows
      }
      fa4_tile.store "y" %total, %y[%i] axis 0 : !rows -> !view
    }
  }
}
