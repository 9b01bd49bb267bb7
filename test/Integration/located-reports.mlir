// The simulator reports a faulty hand-written kernel at its line here. The compiler would refuse
// these faults, so the passes that check the protocol are left out.

// DEFINE: %{fault} =
// DEFINE: %{prepare} = gpu.module(fa4_tile.kernel(fa4-pipe-assign-layouts,fa4-pipe-allocate))
// DEFINE: %{run} = sed '%{fault}' %s > %t.mlir \
// DEFINE:   && fa4-opt %t.mlir --pass-pipeline='builtin.module(%{prepare},fa4-convert-to-nvgpu)' \
// DEFINE:     --mlir-print-debuginfo -o %t.lowered.mlir \
// DEFINE:   && not fa4-run %t.lowered.mlir --chip=sm_90a --simulate 2>&1 | FileCheck %s -DFILE=%t.mlir

// RUN: fa4-run %s --chip=sm_90a --simulate

// The last tile is never loaded.
// REDEFINE: %{fault} = s/loads = arith.constant 3/loads = arith.constant 2/
// RUN: %{run} --check-prefix=DEADLOCK

!rows = tensor<192x64xf16>
!view = !fa4_tile.view<192x64xf16>
!channel = !fa4_pipe.channel<tensor<64x64xf16>, shared>
!slot = !fa4_pipe.slot<tensor<64x64xf16>, shared>

gpu.module @fa4_kernels [#nvvm.target<chip = "sm_90a", features = "+ptx86">] {
  fa4_tile.kernel @square(%a: !view, %c: !view) {
    %as = fa4_pipe.ring ["a"] depth 1 : !channel

    fa4_pipe.role "compute" warps 4 registers 128 mma wgmma {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c3 = arith.constant 3 : i32
      %c64 = arith.constant 64 : i32
      scf.for %i = %c0 to %c3 step %c1 : i32 {
        %tile = fa4_pipe.slot %as[%i] : !channel
        // DEADLOCK: from [[FILE]]:[[@LINE+1]]{{[^0-9].*}}waits for the mbarrier
        fa4_pipe.wait %tile : !slot
        %wide = fa4_pipe.register_mma %tile, %tile : !slot, !slot -> tensor<64x64xf32>
        fa4_pipe.release %tile after mma : !slot
        %narrow = fa4_tile.convert %wide : tensor<64x64xf32> -> tensor<64x64xf16>
        %row = arith.muli %i, %c64 : i32
        fa4_tile.store "c" %narrow, %c[%row, %c0] axis 0 : tensor<64x64xf16> -> !view
      }
    }

    fa4_pipe.role "load" warps 1 registers 40 copy tma {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %loads = arith.constant 3 : i32
      %c64 = arith.constant 64 : i32
      scf.for %i = %c0 to %loads step %c1 : i32 {
        %tile = fa4_pipe.slot %as[%i] : !channel
        %row = arith.muli %i, %c64 : i32
        fa4_pipe.acquire %tile : !slot
        fa4_pipe.copy_in %tile, %a[%row, %c0] axis 0 : !slot, !view
        fa4_pipe.commit %tile after copy : !slot
      }
    }
  }
}

func.func @square(%a: !rows) -> !rows {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !rows
  %c = fa4_host.launch @fa4_kernels::@square items(%c1) ins(%a : !rows) outs(%empty : !rows)
  return %c : !rows
}
