// RUN: fa4-opt %s --fa4-tile-split-rows --verify-diagnostics

#halves = #fa4_tile.schedule<parts = 2>
!view = !fa4_tile.view<?xi32>
!rows = tensor<4xi32>

fa4_tile.kernel @odd(%y: !view) schedule #halves {
  %i = fa4_tile.work_item
  // expected-error @below {{cannot split 5 rows into 2 parts}}
  %r = fa4_tile.iota %i : tensor<5xi32>
  fa4_tile.store "y" %r, %y[%i] axis 0 : tensor<5xi32> -> !view
}

fa4_tile.kernel @not_rowwise(%y: !view) schedule #halves {
  %i = fa4_tile.work_item
  // expected-error @below {{'tensor.from_elements' op cannot be split by rows}}
  %r = tensor.from_elements %i, %i, %i, %i : !rows
  fa4_tile.store "y" %r, %y[%i] axis 0 : !rows -> !view
}

fa4_tile.kernel @square(%x: !fa4_tile.view<?x?xf16>, %y: !fa4_tile.view<?x?xf32>) schedule #halves {
  %i = fa4_tile.work_item
  %a = fa4_tile.load "a" %x[%i, %i] axis 0 : !fa4_tile.view<?x?xf16> -> tensor<32x32xf16>
  // expected-error @below {{needs the whole of a tile whose rows are being split}}
  %p = fa4_tile.dot "p" %a, %a : tensor<32x32xf16>, tensor<32x32xf16> -> tensor<32x32xf32>
  fa4_tile.store "y" %p, %y[%i, %i] axis 0 : tensor<32x32xf32> -> !fa4_tile.view<?x?xf32>
}

fa4_tile.kernel @carried_but_not_stored(%y: !view) schedule #halves {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %trips = fa4_tile.trip_count %c1
  %first = fa4_tile.iota %c0 : !rows
  %last = scf.for %j = %c0 to %trips step %c1 iter_args(%old = %first) -> !rows : i32 {
    %r = fa4_tile.iota %j : !rows
    fa4_tile.store "y" %r, %y[%j] axis 0 : !rows -> !view
    // expected-error @below {{needs the whole of a tile whose rows are being split}}
    scf.yield %r : !rows
  }
}

fa4_tile.kernel @store_in_a_branch(%y: !view) schedule #halves {
  %i = fa4_tile.work_item
  %odd = arith.trunci %i : i32 to i1
  %r = fa4_tile.iota %i : !rows
  // expected-error @below {{cannot be scheduled}}
  scf.if %odd {
    fa4_tile.store "y" %r, %y[%i] axis 0 : !rows -> !view
  }
}

!pages = !fa4_tile.view<?x16xf32>

fa4_tile.kernel @loaded_in_pieces(%x: !pages) schedule #halves {
  %i = fa4_tile.work_item
  // expected-error @below {{cannot be split by rows}}
  %r = fa4_tile.load "x" %x[%i, %i] then [%i, %i] axis 1 : !pages -> tensor<32xf32>
  fa4_tile.store "y" %r, %x[%i, %i] axis 1 : tensor<32xf32> -> !pages
}

fa4_tile.kernel @stored_in_pieces(%x: !pages) schedule #halves {
  %i = fa4_tile.work_item
  %r = fa4_tile.load "x" %x[%i, %i] axis 1 : !pages -> tensor<32xf32>
  // expected-error @below {{needs the whole of a tile whose rows are being split}}
  fa4_tile.store "y" %r, %x[%i, %i] then [%i, %i] axis 1 : tensor<32xf32> -> !pages
}

fa4_tile.kernel @groups_of_rows(%x: !pages) schedule #halves {
  %i = fa4_tile.work_item
  %r = fa4_tile.load "x" %x[%i, %i] axis 1 : !pages -> tensor<32xf32>
  // expected-error @below {{cannot be split by rows}}
  %sums = fa4_tile.reduce_rows kind add %r in %i : tensor<32xf32>
  fa4_tile.store "y" %sums, %x[%i, %i] axis 1 : tensor<32xf32> -> !pages
}
