// RUN: fa4-opt %s --fa4-pipe-pipeline-loops | FileCheck %s

!view = !fa4_tile.view<?xf32>
!rows = tensor<128xf32>
!channel = !fa4_pipe.channel<!rows, shared>
!slot = !fa4_pipe.slot<!rows, shared>

// CHECK-LABEL: @lagging
// CHECK-DAG:  %[[C0:.+]] = arith.constant 0 : i32
// CHECK-DAG:  %[[C1:.+]] = arith.constant 1 : i32
// CHECK-DAG:  %[[N:.+]] = fa4_tile.trip_count
// CHECK:      %[[FIRST:.+]] = fa4_tile.load "a" %{{.+}}[%[[C0]]]
// CHECK-NEXT: %[[END:.+]] = arith.subi %[[N]], %[[C1]]
// CHECK-NEXT: %[[LAST:.+]] = scf.for %[[J:.+]] = %[[C1]] to %[[N]] step %[[C1]] iter_args(%[[OLD:.+]] = %[[FIRST]])
// CHECK-NEXT:   %[[BEFORE:.+]] = arith.subi %[[J]], %[[C1]]
// CHECK-NEXT:   %[[NEW:.+]] = fa4_tile.load "a" %{{.+}}[%[[J]]]
// CHECK-NEXT:   fa4_tile.store "b" %[[OLD]], %{{.+}}[%[[BEFORE]]]
// CHECK-NEXT:   scf.yield %[[NEW]]
// CHECK-NEXT: }
// The slot is freed before the epilogue, which does not need it.
// CHECK-NEXT: fa4_pipe.release
// CHECK-NEXT: fa4_tile.store "b" %[[LAST]], %{{.+}}[%[[END]]]
fa4_tile.kernel @lagging(%x: !view, %y: !view) {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 4 registers 64 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %held = fa4_pipe.slot %c[%c0] : !channel
    %n = fa4_tile.trip_count %c1
    scf.for %j = %c0 to %n step %c1 : i32 {
      %a = fa4_pipe.step 0 -> !rows {
        %t = fa4_tile.load "a" %x[%j] axis 0 : !view -> !rows
        fa4_pipe.yield %t : !rows
      }
      fa4_pipe.step 1 lagging {
        fa4_tile.store "b" %a, %y[%j] axis 0 : !rows -> !view
        fa4_pipe.yield
      }
    }
    fa4_pipe.release %held after threads : !slot
  }
}

// CHECK-LABEL: @sorted
// CHECK:      scf.for
// CHECK-NEXT:   fa4_pipe.take_turn
// CHECK-NEXT:   fa4_pipe.pass_turn
// CHECK-NEXT: }
fa4_tile.kernel @sorted() {
  fa4_pipe.role "r" warps 8 registers 64 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    scf.for %j = %c0 to %n step %c1 : i32 {
      fa4_pipe.step 7 { fa4_pipe.pass_turn  fa4_pipe.yield }
      fa4_pipe.step 3 { fa4_pipe.take_turn  fa4_pipe.yield }
    }
  }
}

// A loaded scalar that a lagging step needs is carried, and arithmetic on it is done again.
// CHECK-LABEL: @loaded_scalar
// CHECK:      %[[FIRST:.+]] = fa4_tile.load_scalar
// CHECK:      %[[LAST:.+]]:2 = scf.for %[[J:.+]] = {{.*}} iter_args(%{{.+}} = %{{.+}}, %[[OLD:.+]] = %[[FIRST]])
// CHECK-NEXT:   %[[PAGE:.+]] = fa4_tile.load_scalar %{{.+}}[%[[J]]]
// CHECK-NOT:    fa4_tile.load_scalar
// CHECK:        %[[ROW:.+]] = arith.muli %[[OLD]], %[[OLD]]
// CHECK-NOT:    fa4_tile.load_scalar
// CHECK:        fa4_tile.store "b" %{{.+}}, %{{.+}}[%[[ROW]]]
// CHECK-NEXT:   scf.yield %{{.+}}, %[[PAGE]]
// CHECK-NOT:  fa4_tile.load_scalar
// CHECK:      %[[END:.+]] = arith.muli %[[LAST]]#1, %[[LAST]]#1
// CHECK-NEXT: fa4_tile.store "b" %[[LAST]]#0, %{{.+}}[%[[END]]]
fa4_tile.kernel @loaded_scalar(%x: !view, %y: !view, %table: !fa4_tile.view<?xi32>) {
  fa4_pipe.role "r" warps 4 registers 64 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    scf.for %j = %c0 to %n step %c1 : i32 {
      %page = fa4_tile.load_scalar %table[%j] : !fa4_tile.view<?xi32>
      %row = arith.muli %page, %page : i32
      %a = fa4_pipe.step 0 -> !rows {
        %t = fa4_tile.load "a" %x[%row] axis 0 : !view -> !rows
        fa4_pipe.yield %t : !rows
      }
      fa4_pipe.step 1 lagging {
        fa4_tile.store "b" %a, %y[%row] axis 0 : !rows -> !view
        fa4_pipe.yield
      }
    }
  }
}

!halves = !fa4_tile.view<?x16xf16>
!factor = tensor<16x16xf16>
!sum = tensor<16x16xf32>

// Where only a warp's loads run ahead, one more round loads the last tile again, and there is no epilogue.
// CHECK-LABEL: @overrun
// CHECK-DAG:  %[[C1:.+]] = arith.constant 1 : i32
// CHECK-DAG:  %[[N:.+]] = fa4_tile.trip_count
// CHECK-DAG:  %[[LAST:.+]] = arith.subi %[[N]], %[[C1]]
// CHECK-DAG:  %[[END:.+]] = arith.addi %[[N]], %[[C1]]
// CHECK:      scf.for %[[J:.+]] = %[[C1]] to %[[END]]
// CHECK-NEXT:   %[[ROW:.+]] = arith.minsi %[[J]], %[[LAST]]
// CHECK-NEXT:   fa4_pipe.warp_mma
// CHECK-NEXT:   fa4_tile.load "a" %{{.+}}[%[[ROW]],
// CHECK-NOT:  fa4_pipe.warp_mma
// CHECK:      fa4_tile.store "b"
fa4_tile.kernel @overrun(%x: !halves, %y: !fa4_tile.view<?x16xf32>) {
  fa4_pipe.role "r" warps 1 registers 64 computes mma mma_sync {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    %zeros = arith.constant dense<0.0> : !sum
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
      %a = fa4_pipe.step 1 -> !factor {
        %t = fa4_tile.load "a" %x[%j, %c0] axis 0 : !halves -> !factor
        fa4_pipe.yield %t : !factor
      }
      %next = fa4_pipe.step 0 lagging -> !sum {
        %p = fa4_pipe.warp_mma %a, %a transposed plus %acc : !factor, !factor -> !sum
        fa4_pipe.yield %p : !sum
      }
      scf.yield %next : !sum
    }
    fa4_tile.store "b" %sum, %y[%c0, %c0] axis 0 : !sum -> !fa4_tile.view<?x16xf32>
  }
}
