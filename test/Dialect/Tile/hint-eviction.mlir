// RUN: fa4-opt %s --fa4-tile-hint-eviction --mlir-print-local-scope | FileCheck %s --implicit-check-not=evict

!view = !fa4_tile.view<?x64xf16>
!tile = tensor<64x64xf16>

// CHECK-LABEL: @hinted
// CHECK-SAME: ) {
// CHECK:       fa4_tile.load "own" {{.*}} evict first
// CHECK:       fa4_tile.load "streamed" {{.*}} evict last
// CHECK:       fa4_tile.store "inside" {{.*}} evict first
// CHECK:       fa4_tile.store "after" {{.*}} evict first
fa4_tile.kernel @hinted(%x: !view, %y: !view) schedule #fa4_tile.schedule<l2_hints = true> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %i = fa4_tile.work_item
  %trips = fa4_tile.trip_count %i
  %own = fa4_tile.load "own" %x[%i, %c0] axis 0 : !view -> !tile
  scf.for %j = %c0 to %trips step %c1 : i32 {
    %streamed = fa4_tile.load "streamed" %x[%j, %c0] axis 0 : !view -> !tile
    fa4_tile.store "inside" %streamed, %y[%j, %c0] axis 0 : !tile -> !view
  }
  fa4_tile.store "after" %own, %y[%i, %c0] axis 0 : !tile -> !view
}

// A loop over work items streams nothing.
// CHECK-LABEL: @persistent
// CHECK:       fa4_tile.load "own" {{.*}} evict first
fa4_tile.kernel @persistent(%x: !view) schedule #fa4_tile.schedule<l2_hints = true> {
  %first = fa4_tile.work_item
  %count = fa4_tile.work_count
  %grid = fa4_tile.grid_size
  scf.for %i = %first to %count step %grid : i32 {
    %own = fa4_tile.load "own" %x[%i, %i] axis 0 : !view -> !tile
  }
}

// CHECK-LABEL: @plain
// CHECK-SAME: ) {
// CHECK:       fa4_tile.load "own"
fa4_tile.kernel @plain(%x: !view) schedule #fa4_tile.schedule<l2_hints = false> {
  %i = fa4_tile.work_item
  %own = fa4_tile.load "own" %x[%i, %i] axis 0 : !view -> !tile
}
