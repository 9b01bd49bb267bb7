// RUN: fa4-opt %s --fa4-pipe-overlap-mmas | FileCheck %s

!channel = !fa4_pipe.channel<tensor<64x64xf16>, shared>
!slot = !fa4_pipe.slot<tensor<64x64xf16>, shared>
!sum = tensor<64x64xf32>

fa4_tile.kernel @k() {
  %ks, %vs = fa4_pipe.ring ["k", "v"] depth 2 : !channel, !channel

  // CHECK-LABEL: "overlapped"
  // CHECK:      %[[K:.+]] = fa4_pipe.slot %k
  // CHECK-NEXT: %[[V:.+]] = fa4_pipe.slot %v
  // CHECK-NEXT: %[[S:.+]] = fa4_pipe.register_mma async %[[K]]
  // CHECK-NEXT: %[[O:.+]] = fa4_pipe.register_mma async %[[V]]
  // CHECK-NEXT: %[[S_DONE:.+]] = fa4_pipe.await %[[S]] pending 1
  // CHECK-NEXT: fa4_pipe.release %[[K]]
  // CHECK-NEXT: %[[P:.+]] = math.exp2 %[[S_DONE]]
  // CHECK-NEXT: %[[O_DONE:.+]] = fa4_pipe.await %[[O]] pending 0
  // CHECK-NEXT: fa4_pipe.release %[[V]]
  // CHECK-NEXT: arith.addf %[[O_DONE]], %[[P]]
  fa4_pipe.role "overlapped" warps 4 registers 128 mma wgmma {
    %i = fa4_tile.work_item
    %k = fa4_pipe.slot %ks[%i] : !channel
    %v = fa4_pipe.slot %vs[%i] : !channel
    %s = fa4_pipe.register_mma %k, %k : !slot, !slot -> !sum
    fa4_pipe.release %k after mma : !slot
    %o = fa4_pipe.register_mma %v, %v : !slot, !slot -> !sum
    fa4_pipe.release %v after mma : !slot
    %p = math.exp2 %s : !sum
    %r = arith.addf %o, %p : !sum
  }

  // CHECK-LABEL: "before_loop"
  // CHECK:      %[[S:.+]] = fa4_pipe.register_mma async
  // CHECK-NEXT: fa4_pipe.await %[[S]] pending 0
  // CHECK-NEXT: scf.for
  fa4_pipe.role "before_loop" warps 4 registers 128 mma wgmma {
    %i = fa4_tile.work_item
    %k = fa4_pipe.slot %ks[%i] : !channel
    %s = fa4_pipe.register_mma %k, %k : !slot, !slot -> !sum
    scf.for %j = %i to %i step %i : i32 {}
    %p = math.exp2 %s : !sum
  }
}
