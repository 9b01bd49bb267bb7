// RUN: fa4-opt %s --fa4-pipe-assign-layouts --verify-diagnostics

!channel = !fa4_pipe.channel<tensor<64x64xf16>, shared>
!slot = !fa4_pipe.slot<tensor<64x64xf16>, shared>

fa4_tile.kernel @wide_elements() {
  fa4_pipe.role "r" warps 4 registers 24 {
    // expected-error @below {{expected a tile of 1-, 8-, 16- or 32-bit elements, got 'tensor<128xf64>'}}
    %t = arith.constant dense<0.0> : tensor<128xf64>
  }
}

fa4_tile.kernel @constant() {
  fa4_pipe.role "r" warps 4 registers 24 {
    // expected-error @below {{must be a splat of a 32-bit value}}
    %t = arith.constant dense<0.0> : tensor<128xf16>
  }
}

fa4_tile.kernel @too_few_rows() {
  fa4_pipe.role "r" warps 4 registers 24 {
    %i = fa4_tile.work_item
    // expected-error @below {{cannot run in role "r", whose rows layout needs a multiple of 128 rows, got 64}}
    %t = fa4_tile.iota %i : tensor<64xi32>
  }
}

fa4_tile.kernel @half_a_warpgroup() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  // expected-error @below {{"r" multiplies, so it needs whole warpgroups, but has 2 warps from warp 0}}
  fa4_pipe.role "r" warps 2 registers 24 {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !channel
    %p = fa4_pipe.register_mma %s, %s : !slot, !slot -> tensor<64x64xf32>
  }
}

fa4_tile.kernel @other_rows() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 8 registers 24 {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !channel
    // expected-error @below {{whose wgmma layout needs 128 rows, got 64}}
    %p = fa4_pipe.register_mma %s, %s : !slot, !slot -> tensor<64x64xf32>
  }
}

fa4_tile.kernel @part_of_a_group() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 4 registers 24 {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !channel
    %p = fa4_pipe.register_mma %s, %s : !slot, !slot -> tensor<64x64xf32>
    // expected-error @below {{whose wgmma layout cannot hold 'tensor<64x4xf32>'}}
    %t = fa4_tile.slice %p column 0 : tensor<64x64xf32> -> tensor<64x4xf32>
  }
}

fa4_tile.kernel @read_into_wgmma() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 4 registers 24 {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !channel
    %p = fa4_pipe.register_mma %s, %s : !slot, !slot -> tensor<64x64xf32>
    // expected-error @below {{whose wgmma layout exchanges tiles with shared memory only by writing 16-bit ones}}
    %t = fa4_pipe.read %s : !slot -> tensor<64x64xf16>
  }
}

fa4_tile.kernel @tensor_memory() {
  %c = fa4_pipe.ring ["c"] depth 1 : !fa4_pipe.channel<tensor<128x8xf32>, tensor>
  fa4_pipe.role "r" warps 2 registers 24 {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !fa4_pipe.channel<tensor<128x8xf32>, tensor>
    // expected-error @below {{is not one whole warpgroup with a row per thread, as tensor memory needs}}
    %t = fa4_pipe.read %s : !fa4_pipe.slot<tensor<128x8xf32>, tensor> -> tensor<128x8xf32>
  }
}
