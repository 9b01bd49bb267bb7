// RUN: fa4-opt %s --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-specialize)))' | FileCheck %s

!in = !fa4_tile.view<?x128xf16>
!out = !fa4_tile.view<?x128xf32>
!half = tensor<128x128xf16>
!sum = tensor<128x128xf32>
!rows = tensor<128xf32>

#load = #fa4_tile.role<name = "load", warps = 1, registers = 24, steps = ["a", "b"]>
#mma = #fa4_tile.role<name = "mma", warps = 1, registers = 24, steps = ["ab"]>
#finish = #fa4_tile.role<name = "finish", warps = 4, registers = 200, steps = ["factors", "scale", "c"]>
#compute = #fa4_tile.role<name = "compute", warps = 8, registers = 200, steps = ["ab", "c"], ping_pong = true>
#b = #fa4_tile.ring<members = ["b"], depth = 3>

gpu.module @hopper [#nvvm.target<chip = "sm_90a">] {
  // CHECK-LABEL: @in_registers
  // CHECK-NOT:  schedule
  // CHECK-DAG:  %b = fa4_pipe.ring ["b"] depth 3 : !fa4_pipe.channel<tensor<128x128xf16>, shared>
  // CHECK-DAG:  %a = fa4_pipe.ring ["a"] depth 1 : !fa4_pipe.channel<tensor<128x128xf16>, shared>

  // A is waited for once, around the loop. The sum needs no channel.
  // CHECK:      fa4_pipe.role "compute" warps 8 registers 200
  // CHECK:        %[[A:.+]] = fa4_pipe.slot %a[%c0_i32]
  // CHECK-NEXT:   fa4_pipe.wait %[[A]]
  // CHECK:        %[[SUM:.+]] = scf.for %[[J:.+]] = %c0_i32 {{.*}} iter_args(%[[ACC:.+]] = %{{.+}}) ->
  // CHECK-NEXT:     fa4_pipe.step 0
  // CHECK-NEXT:       %[[B:.+]] = fa4_pipe.slot %b[%[[J]]]
  // CHECK-NEXT:       fa4_pipe.wait %[[B]]
  // CHECK-NEXT:       fa4_pipe.take_turn
  // CHECK-NEXT:       fa4_pipe.register_mma %[[A]], %[[B]] plus %[[ACC]]
  // CHECK-NEXT:       fa4_pipe.release %[[B]] after mma
  // CHECK:            fa4_pipe.pass_turn
  // CHECK:          scf.yield
  // CHECK:        fa4_pipe.release %[[A]] after mma
  // CHECK-NEXT:   fa4_tile.store "c" %[[SUM]]

  // CHECK:      fa4_pipe.role "load" warps 1 registers 24
  // CHECK:        %[[A:.+]] = fa4_pipe.slot %a[%c0_i32]
  // CHECK-NEXT:   fa4_pipe.acquire %[[A]]
  // CHECK-NEXT:   fa4_pipe.copy_in %[[A]], %arg0[%c0_i32, %c0_i32]
  // CHECK-NEXT:   fa4_pipe.commit %[[A]] after copy
  // CHECK-NEXT:   scf.for %[[J:.+]] = %c0_i32
  // CHECK-NEXT:     fa4_pipe.step 1
  // CHECK-NEXT:       %[[B:.+]] = fa4_pipe.slot %b[%[[J]]]
  // CHECK-NEXT:       fa4_pipe.acquire %[[B]]
  // CHECK-NEXT:       fa4_pipe.copy_in %[[B]], %arg0[%[[J]], %c0_i32]
  // CHECK-NEXT:       fa4_pipe.commit %[[B]] after copy
  fa4_tile.kernel @in_registers(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = [#compute, #load], rings = [#b]> {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    %zeros = arith.constant dense<0.0> : !sum
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> !half
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
      %b = fa4_tile.load "b" %x[%j, %c0] axis 0 : !in -> !half
      %next = fa4_tile.dot "ab" %a, %b plus %acc : !half, !half -> !sum
      scf.yield %next : !sum
    }
    fa4_tile.store "c" %sum, %y[%c0, %c0] axis 0 : !sum -> !out
  }
}

gpu.module @blackwell [#nvvm.target<chip = "sm_100a">] {
  // CHECK-LABEL: @in_tensor_memory
  // CHECK:      %ab = fa4_pipe.ring ["ab"] depth 1 : !fa4_pipe.channel<tensor<128x128xf32>, tensor>

  // From the second iteration on, the previous sum is scaled in place. Tickets count on across
  // work items.
  // CHECK:      fa4_pipe.role "finish"
  // CHECK:        scf.for {{.*}} iter_args(%{{.+}} = %c0_i32, %[[DONE:.+]] = %c0_i32)
  // CHECK:          %[[ALL:.+]] = arith.addi %[[DONE]], %[[N:[0-9]+]]
  // CHECK-NEXT:     %[[LAST:.+]] = arith.subi %[[ALL]], %c1_i32
  // CHECK:          scf.for %[[J:.+]] = %c0_i32 to %[[N]]
  // CHECK-NEXT:       %[[LATER:.+]] = arith.cmpi ne, %[[J]], %c0_i32
  // CHECK-NEXT:       %[[TICKET:.+]] = arith.addi %[[DONE]], %[[J]]
  // CHECK-NEXT:       %[[PREVIOUS:.+]] = arith.subi %[[TICKET]], %c1_i32
  // CHECK:            scf.if %[[LATER]]
  // CHECK-NEXT:         %[[SLOT:.+]] = fa4_pipe.slot %ab[%[[PREVIOUS]]]
  // CHECK-NEXT:         fa4_pipe.wait %[[SLOT]]
  // CHECK-NEXT:         %[[OLD:.+]] = fa4_pipe.read %[[SLOT]]
  // CHECK-NEXT:         %[[NEW:.+]] = fa4_tile.scale_rows %[[OLD]]
  // CHECK-NEXT:         fa4_pipe.write %[[NEW]], %[[SLOT]]
  // CHECK-NEXT:         fa4_pipe.release %[[SLOT]] after threads
  // CHECK:          %[[SLOT:.+]] = fa4_pipe.slot %ab[%[[LAST]]]
  // CHECK-NEXT:     fa4_pipe.wait %[[SLOT]]
  // CHECK:          scf.yield %{{.+}}, %[[ALL]]

  // CHECK:      fa4_pipe.role "mma"
  // CHECK:        %[[LATER:.+]] = arith.cmpi ne
  // CHECK:        fa4_pipe.acquire %[[SLOT:.+]] :
  // CHECK-NEXT:   fa4_pipe.mma {{.*}} into %[[SLOT]] accumulate %[[LATER]]
  // CHECK-NEXT:   fa4_pipe.commit %[[SLOT]] after mma
  fa4_tile.kernel @in_tensor_memory(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = [#finish, #mma, #load]> {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %zeros = arith.constant dense<0.0> : !sum
    %first = fa4_tile.work_item
    %count = fa4_tile.work_count
    %grid = fa4_tile.grid_size
    scf.for %item = %first to %count step %grid : i32 {
      %n = fa4_tile.trip_count %item
      %a = fa4_tile.load "a" %x[%item, %c0] axis 0 : !in -> !half
      %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
        %b = fa4_tile.load "b" %x[%j, %c0] axis 0 : !in -> !half
        %factors = fa4_tile.load "factors" %y[%c0, %j] axis 0 : !out -> !rows
        %scaled = fa4_tile.scale_rows "scale" %acc by %factors : !sum, !rows
        %next = fa4_tile.dot "ab" %a, %b plus %scaled : !half, !half -> !sum
        scf.yield %next : !sum
      }
      fa4_tile.store "c" %sum, %y[%item, %c0] axis 0 : !sum -> !out
    }
  }
}
