// Roles and channels written by hand: a product with one tile of B, 64 rows of A at a time.
// Three or more tiles of A go round the ring.

// RUN: %python %S/Inputs/products.py sm_90a %s 1x64x64 330x64x64

!rows = tensor<?x64xf16>
!square = tensor<64x64xf16>
!rows_view = !fa4_tile.view<?x64xf16>
!square_view = !fa4_tile.view<64x64xf16>
!channel = !fa4_pipe.channel<tensor<64x64xf16>, shared>
!slot = !fa4_pipe.slot<tensor<64x64xf16>, shared>

gpu.module @fa4_kernels [#nvvm.target<chip = "sm_90a", features = "+ptx86">] {
  fa4_tile.kernel @product(%a: !rows_view, %b: !square_view, %c: !rows_view) {
    %as = fa4_pipe.ring ["a"] depth 2 : !channel
    %bs = fa4_pipe.ring ["b"] depth 1 : !channel

    fa4_pipe.role "compute" warps 4 registers 128 mma wgmma {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c64 = arith.constant 64 : i32
      %m = fa4_tile.extent %a axis 0 : !rows_view
      %tiles = arith.ceildivui %m, %c64 : i32
      %trips = fa4_tile.trip_count %tiles
      %rhs = fa4_pipe.slot %bs[%c0] : !channel
      fa4_pipe.wait %rhs : !slot
      scf.for %i = %c0 to %trips step %c1 : i32 {
        %lhs = fa4_pipe.slot %as[%i] : !channel
        fa4_pipe.wait %lhs : !slot
        %wide = fa4_pipe.register_mma %lhs, %rhs : !slot, !slot -> tensor<64x64xf32>
        fa4_pipe.release %lhs after mma : !slot
        %narrow = fa4_tile.convert %wide : tensor<64x64xf32> -> !square
        %row = arith.muli %i, %c64 : i32
        fa4_tile.store "c" %narrow, %c[%row, %c0] axis 0 : !square -> !rows_view
      }
    }

    fa4_pipe.role "load" warps 1 registers 40 copy tma {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c64 = arith.constant 64 : i32
      %m = fa4_tile.extent %a axis 0 : !rows_view
      %tiles = arith.ceildivui %m, %c64 : i32
      %trips = fa4_tile.trip_count %tiles
      %rhs = fa4_pipe.slot %bs[%c0] : !channel
      fa4_pipe.copy_in %rhs, %b[%c0, %c0] axis 0 : !slot, !square_view
      fa4_pipe.commit %rhs after copy : !slot
      scf.for %i = %c0 to %trips step %c1 : i32 {
        %lhs = fa4_pipe.slot %as[%i] : !channel
        %row = arith.muli %i, %c64 : i32
        fa4_pipe.acquire %lhs : !slot
        fa4_pipe.copy_in %lhs, %a[%row, %c0] axis 0 : !slot, !rows_view
        fa4_pipe.commit %lhs after copy : !slot
      }
    }
  }
}

func.func @product(%a: !rows, %b: !square) -> !rows {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %a, %c0 : !rows
  %empty = tensor.empty(%m) : !rows
  %c = fa4_host.launch @fa4_kernels::@product items(%c1)
      ins(%a, %b : !rows, !square) outs(%empty : !rows)
  return %c : !rows
}
