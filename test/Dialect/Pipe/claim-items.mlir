// RUN: fa4-opt %s --fa4-pipe-claim-items --split-input-file --verify-diagnostics -o %t
// RUN: fa4-opt %t --fa4-pipe-check-protocol --split-input-file | FileCheck %s

!tile = tensor<16x16xf16>
!view = !fa4_tile.view<?x16xf16>
!channel = !fa4_pipe.channel<!tile, shared>
!slot = !fa4_pipe.slot<!tile, shared>

// The loader claims between its copies and the end of the item, and every role reads the claim.
// CHECK-LABEL: @claimed(%{{.*}}) {
// CHECK: %item = fa4_pipe.ring ["item"] depth 2
// CHECK: "load"
// CHECK:   scf.while
// CHECK:     fa4_pipe.copy_in
// CHECK-NEXT: fa4_pipe.commit
// CHECK:     fa4_pipe.claim
// CHECK:     %[[NEXT:.+]] = fa4_pipe.read_item
// CHECK:     scf.yield %[[NEXT]],
// CHECK: "use"
// CHECK-NOT: fa4_pipe.claim
// CHECK:     %[[NEXT:.+]] = fa4_pipe.read_item
// CHECK:     scf.yield %[[NEXT]],
fa4_tile.kernel @claimed(%x: !view) schedule #fa4_tile.schedule<dynamic = true> {
  %a = fa4_pipe.ring ["a"] depth 1 : !channel
  fa4_pipe.role "load" warps 1 registers 24 copy tma {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %first = fa4_tile.work_item
    %count = fa4_tile.work_count
    %grid = fa4_tile.grid_size
    %r = scf.for %i = %first to %count step %grid iter_args(%done = %c0) -> i32 : i32 {
      %s = fa4_pipe.slot %a[%done] : !channel
      fa4_pipe.acquire %s : !slot
      fa4_pipe.copy_in %s, %x[%i, %c0] axis 0 : !slot, !view
      fa4_pipe.commit %s after copy : !slot
      %more = arith.addi %done, %c1 : i32
      scf.yield %more : i32
    }
  }
  fa4_pipe.role "use" warps 1 registers 24 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %first = fa4_tile.work_item
    %count = fa4_tile.work_count
    %grid = fa4_tile.grid_size
    %r = scf.for %i = %first to %count step %grid iter_args(%done = %c0) -> i32 : i32 {
      %s = fa4_pipe.slot %a[%done] : !channel
      fa4_pipe.wait %s : !slot
      fa4_pipe.release %s after threads : !slot
      %more = arith.addi %done, %c1 : i32
      scf.yield %more : i32
    }
  }
}

// -----

// expected-error @below {{a 'dynamic' schedule needs a role that issues loads}}
fa4_tile.kernel @no_loader() schedule #fa4_tile.schedule<dynamic = true> {
  fa4_pipe.role "r" warps 4 registers 24 {
    %first = fa4_tile.work_item
    %count = fa4_tile.work_count
    %grid = fa4_tile.grid_size
    scf.for %i = %first to %count step %grid : i32 {
    }
  }
}
