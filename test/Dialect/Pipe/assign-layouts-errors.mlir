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
    // expected-error @below {{cannot run in role "r", whose rows layout needs a multiple of 128 rows, got 32}}
    %t = fa4_tile.iota %i : tensor<32xi32>
  }
}

fa4_tile.kernel @half_a_warpgroup() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  // expected-error @below {{"r" multiplies, so it needs whole warpgroups, but has 2 warps from warp 0}}
  fa4_pipe.role "r" warps 2 registers 24 mma wgmma {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !channel
    %p = fa4_pipe.register_mma %s, %s : !slot, !slot -> tensor<64x64xf32>
  }
}

fa4_tile.kernel @other_rows() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 8 registers 24 mma wgmma {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !channel
    // expected-error @below {{whose accumulator layout needs 128 rows, got 64}}
    %p = fa4_pipe.register_mma %s, %s : !slot, !slot -> tensor<64x64xf32>
  }
}

fa4_tile.kernel @part_of_a_group() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 4 registers 24 mma wgmma {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !channel
    %p = fa4_pipe.register_mma %s, %s : !slot, !slot -> tensor<64x64xf32>
    // expected-error @below {{whose accumulator layout cannot hold 'tensor<64x4xf32>'}}
    %t = fa4_tile.slice %p column 0 : tensor<64x64xf32> -> tensor<64x4xf32>
  }
}

fa4_tile.kernel @read_into_wgmma() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  %w = fa4_pipe.ring ["w"] depth 1 : !fa4_pipe.channel<tensor<64x64xf8E4M3FN>, shared>
  fa4_pipe.role "r" warps 4 registers 24 mma wgmma {
    %i = fa4_tile.work_item
    %bytes = fa4_pipe.slot %w[%i] : !fa4_pipe.channel<tensor<64x64xf8E4M3FN>, shared>
    %s = fa4_pipe.slot %c[%i] : !channel
    %p = fa4_pipe.register_mma %s, %s : !slot, !slot -> tensor<64x64xf32>
    // expected-error @below {{whose accumulator layout exchanges only 16- and 32-bit tiles with shared memory}}
    %t = fa4_pipe.read %bytes : !fa4_pipe.slot<tensor<64x64xf8E4M3FN>, shared> -> tensor<64x64xf8E4M3FN>
    %u = fa4_tile.slice %t column 0 : tensor<64x64xf8E4M3FN> -> tensor<64x32xf8E4M3FN>
  }
}

fa4_tile.kernel @rows_across_warps() {
  fa4_pipe.role "r" warps 8 registers 24 column_warps 2 {
    %zero = arith.constant 0.0 : f32
    %t = fa4_tile.broadcast %zero : f32 -> tensor<128x64xf32>
    // expected-error @below {{does not give a warp whole rows}}
    %max = fa4_tile.reduce "max" kind max %t : tensor<128x64xf32> -> tensor<128xf32>
  }
}

fa4_tile.kernel @tensor_memory() {
  %c = fa4_pipe.ring ["c"] depth 1 : !fa4_pipe.channel<tensor<128x8xf32>, tensor>
  fa4_pipe.role "r" warps 2 registers 24 {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !fa4_pipe.channel<tensor<128x8xf32>, tensor>
    // expected-error @below {{is not one whole warpgroup with a row per thread, or with 64 rows of 16 or 32 bits, as tensor memory needs}}
    %t = fa4_pipe.read %s : !fa4_pipe.slot<tensor<128x8xf32>, tensor> -> tensor<128x8xf32>
  }
}

!view = !fa4_tile.view<?x?xf16>
!square = tensor<32x32xf16>
!product = tensor<32x32xf32>

fa4_tile.kernel @two_warps(%x: !view) {
  // expected-error @below {{"r" has warp MMAs, so it needs one warp, but has 2}}
  fa4_pipe.role "r" warps 2 registers 24 computes mma mma_sync {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i, %i] axis 0 : !view -> !square
    %b = fa4_tile.load "b" %x[%i, %i] axis 0 : !view -> !square
    %p = fa4_pipe.warp_mma %a, %b : !square, !square -> !product
  }
}

fa4_tile.kernel @both_factors(%x: !view) {
  fa4_pipe.role "r" warps 1 registers 24 computes mma mma_sync {
    %i = fa4_tile.work_item
    // expected-error @below {{a tile is needed in two layouts, #fa4_pipe.layout<mma_across, warps = 1, run = 4> and #fa4_pipe.layout<mma, warps = 1>}}
    %a = fa4_tile.load "a" %x[%i, %i] axis 0 : !view -> !square
    %p = fa4_pipe.warp_mma %a, %a : !square, !square -> !product
  }
}

fa4_tile.kernel @part_of_eight_rows(%x: !view) {
  fa4_pipe.role "r" warps 1 registers 24 computes mma mma_sync {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i, %i] axis 0 : !view -> !square
    %b = fa4_tile.load "b" %x[%i, %i] axis 0 : !view -> !square
    %p = fa4_pipe.warp_mma %a, %b : !square, !square -> !product
    // expected-error @below {{whose mma layout cannot hold 'tensor<12xi32>'}}
    %r = fa4_tile.iota %i : tensor<12xi32>
  }
}

fa4_tile.kernel @reduced_runs(%x: !view) {
  fa4_pipe.role "r" warps 1 registers 24 computes mma mma_sync {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i, %i] axis 0 : !view -> !square
    %b = fa4_tile.load "b" %x[%i, %i] axis 0 : !view -> !square
    %p = fa4_pipe.warp_mma %a, %b : !square, !square -> !product
    // expected-error @below {{whose mma_across layout has runs of 4 columns here}}
    %m = fa4_tile.reduce kind max %p : !product -> tensor<32xf32>
  }
}

fa4_tile.kernel @groups_of_rows(%x: !view) {
  fa4_pipe.role "r" warps 1 registers 24 computes mma mma_sync {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i, %i] axis 0 : !view -> !square
    %b = fa4_tile.load "b" %x[%i, %i] axis 0 : !view -> !square
    %p = fa4_pipe.warp_mma %a, %b : !square, !square -> !product
    %r = fa4_tile.iota %i : tensor<32xi32>
    %f = arith.sitofp %r : tensor<32xi32> to tensor<32xf32>
    // expected-error @below {{whose mma layout does not give a thread whole rows}}
    %m = fa4_tile.reduce_rows kind max %f in %i : tensor<32xf32>
  }
}

fa4_tile.kernel @read_into_a_warp(%x: !view) {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 1 registers 24 computes mma mma_sync {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i, %i] axis 0 : !view -> !square
    %b = fa4_tile.load "b" %x[%i, %i] axis 0 : !view -> !square
    %p = fa4_pipe.warp_mma %a, %b : !square, !square -> !product
    %s = fa4_pipe.slot %c[%i] : !channel
    // expected-error @below {{whose mma layout exchanges no tiles with other roles}}
    %t = fa4_pipe.read %s : !slot -> tensor<64x64xf16>
  }
}

!bytes = !fa4_tile.view<?x?xi8>
!fp8 = !fa4_tile.view<?x?xf8E4M3FN>

fa4_tile.kernel @codes_also_widened_apart(%x: !view, %y: !fp8) {
  fa4_pipe.role "r" warps 1 registers 24 computes mma mma_sync {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i, %i] axis 0 : !view -> !square
    // expected-error @below {{a tile is needed in two layouts, #fa4_pipe.layout<mma, warps = 1, run = 8> and #fa4_pipe.layout<mma, warps = 1>}}
    %b = fa4_tile.load "b" %y[%i, %i] axis 0 : !fp8 -> tensor<32x32xf8E4M3FN>
    %p = fa4_pipe.warp_mma %a, %b transposed : !square, tensor<32x32xf8E4M3FN> -> !product
    %w = fa4_tile.dequantize "w" %b : tensor<32x32xf8E4M3FN> -> !square
  }
}

// In runs of two, a block of 16 would take more lanes than a row has.
fa4_tile.kernel @block_wider_than_a_turn(%x: !view, %y: !bytes, %z: !fp8) {
  fa4_pipe.role "r" warps 1 registers 24 computes mma mma_sync {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i, %i] axis 0 : !view -> !square
    // expected-error @below {{whose mma layout cannot hold 'tensor<32x2xf8E4M3FN>'}}
    %s = fa4_tile.load "s" %z[%i, %i] axis 0 : !fp8 -> tensor<32x2xf8E4M3FN>
    %c = fa4_tile.load "c" %y[%i, %i] axis 0 : !bytes -> tensor<32x16xi8>
    %w = fa4_tile.dequantize "w" %c, %s : tensor<32x16xi8>, tensor<32x2xf8E4M3FN> -> !product
    %p = fa4_pipe.warp_mma %a, %a transposed plus %w : !square, !square -> !product
  }
}
