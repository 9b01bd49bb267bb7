// RUN: fa4-opt %s --fa4-pipe-commit-early | FileCheck %s

!chunk = tensor<128x32xf16>
!p = !fa4_pipe.slot<tensor<128x64xf16>, tensor>
!v = !fa4_pipe.slot<tensor<64x64xf16>, shared>
!o = !fa4_pipe.slot<tensor<128x64xf32>, tensor>
!ps = !fa4_pipe.channel<tensor<128x64xf16>, tensor>
!vs = !fa4_pipe.channel<tensor<64x64xf16>, shared>
!os = !fa4_pipe.channel<tensor<128x64xf32>, tensor>

// CHECK-LABEL: @early() {
// CHECK:      fa4_pipe.write
// CHECK-NEXT: fa4_pipe.commit_early
// CHECK-NEXT: fa4_pipe.write {{.*}} column 32
// CHECK-NEXT: fa4_pipe.commit
// CHECK:      fa4_pipe.wait_early
// CHECK-NEXT: fa4_pipe.mma {{.*}} contracts [0, 32] {{.*}} accumulate %false
// CHECK:      fa4_pipe.wait %
// CHECK:      fa4_pipe.mma {{.*}} contracts [32, 32] {{.*}} accumulate %true
fa4_tile.kernel @early() schedule #fa4_tile.schedule<early_columns = 32> {
  %ps = fa4_pipe.ring ["p"] depth 1 : !ps
  %vs = fa4_pipe.ring ["v"] depth 1 : !vs
  %os = fa4_pipe.ring ["o"] depth 1 : !os
  fa4_pipe.role "softmax" warps 4 registers 64 {
    %c0 = arith.constant 0 : i32
    %ones = arith.constant dense<1.0> : !chunk
    %p = fa4_pipe.slot %ps[%c0] : !ps
    fa4_pipe.write %ones, %p : !chunk -> !p
    fa4_pipe.write %ones, %p column 32 : !chunk -> !p
    fa4_pipe.commit %p after threads : !p
  }
  fa4_pipe.role "mma" warps 1 registers 24 mma tcgen05 {
    %c0 = arith.constant 0 : i32
    %false = arith.constant false
    %p = fa4_pipe.slot %ps[%c0] : !ps
    %v = fa4_pipe.slot %vs[%c0] : !vs
    %o = fa4_pipe.slot %os[%c0] : !os
    fa4_pipe.wait %p : !p
    fa4_pipe.mma %p, %v into %o accumulate %false : !p, !v, !o
  }
}
