// RUN: fa4-opt %s | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --mlir-print-op-generic | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --emit-bytecode | fa4-opt | FileCheck %s

// CHECK-DAG: #[[$ROLE:.+]] = #fa4_tile.role<name = "compute", warps = 8, registers = 240, steps = ["qk", "pv"], lagging = ["pv"], ping_pong = true>
// CHECK-DAG: #[[$SCHEDULE:.+]] = #fa4_tile.schedule<rows = 128, keys = 64, parts = 2, persistent = false, rescale_slack = 0, polynomial = 16, roles = [#[[$ROLE]]], rings = [#fa4_tile.ring<members = ["qk", "p"], depth = 2, in_place = true>]>
// CHECK-DAG: = #fa4_tile.schedule<l2_order = true, l2_hints = false>
#role = #fa4_tile.role<name = "compute", warps = 8, registers = 240, steps = ["qk", "pv"], lagging = ["pv"], ping_pong = true>
#ring = #fa4_tile.ring<members = ["qk", "p"], depth = 2, in_place = true>
#schedule = #fa4_tile.schedule<rows = 128, keys = 64, parts = 2, persistent = false, rescale_slack = 0,
                               polynomial = 16, roles = [#role], rings = [#ring]>

// CHECK-LABEL: fa4_tile.kernel @scheduled()
// CHECK-SAME: schedule #[[$SCHEDULE]] attributes {note = #fa4_tile.entry<dim = 64, dim_v = 32, masked = true, widens = false, schedule =
fa4_tile.kernel @scheduled() schedule #schedule attributes {
  note = #fa4_tile.entry<dim = 64, dim_v = 32, masked = true, widens = false, schedule = <keys = 16>>} {}

!view = !fa4_tile.view<?x8x64xbf16>
!half = tensor<128x64xbf16>
!wide = tensor<128x64xf32>
!rows = tensor<128xf32>

// CHECK-LABEL: fa4_tile.kernel @memory
// CHECK-SAME: (%[[X:.+]]: !fa4_tile.view<?x8x64xbf16>, %[[G:.+]]: !fa4_tile.view<f32>) {
fa4_tile.kernel @memory(%x: !view, %g: !fa4_tile.view<f32>) {
  // CHECK-NEXT: %[[I:.+]] = fa4_tile.work_item
  // CHECK-NEXT: %[[N:.+]] = fa4_tile.work_count
  // CHECK-NEXT: %[[S:.+]] = fa4_tile.grid_size
  // CHECK-NEXT: %[[E:.+]] = fa4_tile.extent %[[X]] axis 0 : !fa4_tile.view<?x8x64xbf16>
  // CHECK-NEXT: fa4_tile.trip_count %[[E]]
  %i = fa4_tile.work_item
  %n = fa4_tile.work_count
  %s = fa4_tile.grid_size
  %e = fa4_tile.extent %x axis 0 : !view
  %t = fa4_tile.trip_count %e
  // CHECK-NEXT: fa4_tile.load_scalar %[[G]] : !fa4_tile.view<f32>
  // CHECK-NEXT: %[[A:.+]] = fa4_tile.load "a" %[[X]][%[[I]], %[[N]], %[[S]]] axis 0 : !fa4_tile.view<?x8x64xbf16> -> tensor<128x64xbf16>
  // CHECK-NEXT: fa4_tile.store "b" %[[A]], %[[X]][%[[S]], %[[N]], %[[I]]] axis 1 : tensor<128x64xbf16> -> !fa4_tile.view<?x8x64xbf16>
  %f = fa4_tile.load_scalar %g : !fa4_tile.view<f32>
  %a = fa4_tile.load "a" %x[%i, %n, %s] axis 0 : !view -> !half
  fa4_tile.store "b" %a, %x[%s, %n, %i] axis 1 : !half -> !view
}

// CHECK-LABEL: func.func @arithmetic
func.func @arithmetic(%a: !half, %b: tensor<64x64xbf16>, %c: !wide, %r: !rows,
                      %codes: tensor<128x32xi8>, %scales: tensor<128x2xf8E8M0FNU>) {
  // CHECK-NEXT: fa4_tile.dot "ab" %arg0, %arg1 : tensor<128x64xbf16>, tensor<64x64xbf16> -> tensor<128x64xf32>
  // CHECK-NEXT: fa4_tile.dot "abc" %arg0, %arg1 transposed plus %arg2 :
  %0 = fa4_tile.dot "ab" %a, %b : !half, tensor<64x64xbf16> -> !wide
  %1 = fa4_tile.dot "abc" %a, %b transposed plus %c : !half, tensor<64x64xbf16> -> !wide
  // CHECK-NEXT: fa4_tile.reduce "max" kind max %arg2 : tensor<128x64xf32> -> tensor<128xf32>
  // CHECK-NEXT: fa4_tile.reduce kind add %arg2 : tensor<128x64xf32> -> tensor<128x8xf32>
  %2 = fa4_tile.reduce "max" kind max %c : !wide -> !rows
  %3 = fa4_tile.reduce kind add %c : !wide -> tensor<128x8xf32>
  // CHECK-NEXT: fa4_tile.convert "p" %arg2 : tensor<128x64xf32> -> tensor<128x64xbf16>
  // CHECK-NEXT: fa4_tile.dequantize "w" %arg4, %arg5 : tensor<128x32xi8>, tensor<128x2xf8E8M0FNU> -> tensor<128x64xbf16>
  %4 = fa4_tile.convert "p" %c : !wide -> !half
  %5 = fa4_tile.dequantize "w" %codes, %scales : tensor<128x32xi8>, tensor<128x2xf8E8M0FNU> -> !half
  // CHECK-NEXT: fa4_tile.scale_rows "s" %arg2 by %arg3 mostly_ones : tensor<128x64xf32>, tensor<128xf32>
  // CHECK-NEXT: fa4_tile.running_max %arg3, %arg3 of %arg2 times %arg3 : tensor<128xf32>, tensor<128x64xf32>
  // CHECK-NEXT: fa4_tile.exp2_polynomial %arg2 {coefficients = array<f32: 0.695116758, 2.500000e-01>} : tensor<128x64xf32>
  %6 = fa4_tile.scale_rows "s" %c by %r mostly_ones : !wide, !rows
  %7:4 = fa4_tile.running_max %r, %r of %c times %r : !rows, !wide
  %8 = fa4_tile.exp2_polynomial %c {coefficients = array<f32: 0.695116758, 0.25>} : !wide
  // CHECK-NEXT: fa4_tile.split "h" %arg2 : tensor<128x64xf32> -> tensor<128x128xbf16>
  %9 = fa4_tile.split "h" %c : !wide -> tensor<128x128xbf16>
  return
}

// CHECK-LABEL: func.func @shapes
func.func @shapes(%n: i32, %r: !rows, %c: !wide) {
  // CHECK-NEXT: fa4_tile.broadcast %arg1 : tensor<128xf32> -> tensor<128x64xf32>
  // CHECK-NEXT: %[[L:.+]] = fa4_tile.iota %arg0 : tensor<128xi32>
  // CHECK-NEXT: fa4_tile.prefix_mask %[[L]] : tensor<128xi32> -> tensor<128x64xi1>
  // CHECK-NEXT: fa4_tile.blend %arg2, %arg2 [1, 5] : tensor<128x64xf32>
  // CHECK-NEXT: fa4_tile.slice %arg2 column 48 : tensor<128x64xf32> -> tensor<128x16xf32>
  %0 = fa4_tile.broadcast %r : !rows -> !wide
  %1 = fa4_tile.iota %n : tensor<128xi32>
  %2 = fa4_tile.prefix_mask %1 : tensor<128xi32> -> tensor<128x64xi1>
  %3 = fa4_tile.blend %c, %c [1, 5] : !wide
  %4 = fa4_tile.slice %c column 48 : !wide -> tensor<128x16xf32>
  return
}

!pages = !fa4_tile.view<?x16x8x8xf8E4M3FN>
!ints = !fa4_tile.view<?xi32>
!scales = tensor<32x8xf8E4M3FN>
!index = tensor<32xi32>

// CHECK-LABEL: fa4_tile.kernel @serving
// CHECK-SAME: (%[[X:.+]]: !fa4_tile.view<?x16x8x8xf8E4M3FN>, %[[L:.+]]: !fa4_tile.view<?xi32>)
// CHECK-SAME: note = #fa4_tile.entry<rows = 8, key_bytes = 144, widens_mx = false, ragged = true, schedule =
fa4_tile.kernel @serving(%x: !pages, %l: !ints) attributes {
  note = #fa4_tile.entry<rows = 8, key_bytes = 144, widens_mx = false, ragged = true, schedule = <l2_order = true, l2_hints = false>>} {
  // CHECK-NEXT: %[[I:.+]] = fa4_tile.warp_item
  // CHECK-NEXT: %[[B:.+]] = fa4_tile.l2_bytes
  // CHECK-NEXT: %[[N:.+]] = fa4_tile.load_scalar %[[L]][%[[I]]] or %[[B]] : !fa4_tile.view<?xi32>
  // CHECK-NEXT: fa4_tile.count_below %[[L]], %[[I]] step 128 : !fa4_tile.view<?xi32>
  // CHECK-NEXT: fa4_tile.limit_items %[[N]] on %[[B]]
  // CHECK-NEXT: fa4_tile.await_launch
  %i = fa4_tile.warp_item
  %b = fa4_tile.l2_bytes
  %n = fa4_tile.load_scalar %l[%i] or %b : !ints
  %below = fa4_tile.count_below %l, %i step 128 : !ints
  fa4_tile.limit_items %n on %b
  fa4_tile.await_launch

  // CHECK-NEXT: %[[A:.+]] = fa4_tile.load "a" %[[X]][%[[I]], %[[I]], %[[I]], %[[I]]] then [%[[B]], %[[I]]] axis 1 valid %[[N]] evict last aligned interleaved :
  // CHECK-NEXT: fa4_tile.store "b" %[[A]], %[[X]][{{.*}}] then [%[[I]], %[[B]]] axis 1 valid %[[N]] evict first aligned :
  %a = fa4_tile.load "a" %x[%i, %i, %i, %i] then [%b, %i] axis 1 valid %n evict last aligned interleaved : !pages -> !scales
  fa4_tile.store "b" %a, %x[%i, %i, %i, %i] then [%i, %b] axis 1 valid %n evict first aligned : !scales -> !pages

  // CHECK:      fa4_tile.gather "c" %[[L]][%[[R:.+]]] : !fa4_tile.view<?xi32>[tensor<32xi32>] -> tensor<32xi32>
  // CHECK-NEXT: fa4_tile.scatter "d" %[[A]], %[[X]][%[[R]], %[[R]], %[[R]], %[[R]]] interleaved :
  %r = fa4_tile.iota %i : !index
  %c = fa4_tile.gather "c" %l[%r] : !ints[!index] -> !index
  fa4_tile.scatter "d" %a, %x[%r, %r, %r, %r] interleaved : !scales -> !pages[!index, !index, !index, !index]
}

// CHECK-LABEL: func.func @groups_and_pieces
func.func @groups_and_pieces(%n: i32, %r: !rows, %c: !wide, %early: i1, %late: i1) {
  // CHECK-NEXT: fa4_tile.reduce_rows kind max %arg1 in %arg0 : tensor<128xf32>
  // CHECK-NEXT: fa4_tile.reduce_rows kind add %arg2 in %arg0 : tensor<128x64xf32>
  // CHECK-NEXT: fa4_tile.hide_pieces %arg2 if[%arg3, %arg4] : tensor<128x64xf32>
  %0 = fa4_tile.reduce_rows kind max %r in %n : !rows
  %1 = fa4_tile.reduce_rows kind add %c in %n : !wide
  %2 = fa4_tile.hide_pieces %c if [%early, %late] : !wide
  return
}
