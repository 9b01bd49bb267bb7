// RUN: fa4-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected an element of whole bytes, got 'f4E2M1FN'}}
!view = !fa4_tile.view<8xf4E2M1FN>

// -----

// expected-error @below {{expected argument 0 to be a view, got 'i32'}}
fa4_tile.kernel @k(%n: i32) {}

// -----

fa4_tile.kernel @k() {
  builtin.module {
    // expected-error @below {{cannot be inside another kernel}}
    fa4_tile.kernel @inner() {}
  }
}

// -----

fa4_tile.kernel @k(%a: !fa4_tile.view<?x64xf16>, %b: !fa4_tile.view<?x64xf16>) {
  %true = arith.constant true
  // expected-error @below {{cannot give a view; use the kernel's argument}}
  %c = arith.select %true, %a, %b : !fa4_tile.view<?x64xf16>
}

// -----

fa4_tile.kernel @k() {
  // expected-error @below {{expected a tile of numbers with one or two static sizes from 1 to 2048, got 'tensor<f32>'}}
  %x = arith.constant dense<0.0> : tensor<f32>
}

// -----

fa4_tile.kernel @k() {
  // expected-error @below {{expected a tile of numbers with one or two static sizes from 1 to 2048, got 'tensor<128x100000xf32>'}}
  %x = arith.constant dense<0.0> : tensor<128x100000xf32>
}

// -----

func.func @f(%v: !fa4_tile.view<?x64xf16>) {
  // expected-error @below {{expected an axis below 2, got 2}}
  %n = fa4_tile.extent %v axis 2 : !fa4_tile.view<?x64xf16>
  return
}

// -----

func.func @f(%v: !fa4_tile.view<?x64xf16>, %i: i32) {
  // expected-error @below {{expected 2 indices, got 1}}
  %t = fa4_tile.load "t" %v[%i] axis 0 : !fa4_tile.view<?x64xf16> -> tensor<8x64xf16>
  return
}

// -----

func.func @f(%v: !fa4_tile.view<?x64xf16>, %i: i32) {
  // expected-error @below {{expected a tile of 'f16', got 'f32'}}
  %t = fa4_tile.load "t" %v[%i, %i] axis 0 : !fa4_tile.view<?x64xf16> -> tensor<8x64xf32>
  return
}

// -----

func.func @f(%v: !fa4_tile.view<?x64xf16>, %i: i32, %t: tensor<8x64xf16>) {
  // expected-error @below {{expected an axis below 1, got 1}}
  fa4_tile.store "s" %t, %v[%i, %i] axis 1 : tensor<8x64xf16> -> !fa4_tile.view<?x64xf16>
  return
}

// -----

func.func @f(%v: !fa4_tile.view<?x64xf32>) {
  // expected-error @below {{expected a view of 'f32' with 0 axes, got '!fa4_tile.view<?x64xf32>'}}
  %x = fa4_tile.load_scalar %v : !fa4_tile.view<?x64xf32>
  return
}

// -----

func.func @f(%r: tensor<4xi32>) {
  // expected-error @below {{expected inputs with the result's shape or its rows, got 'tensor<4xi32>' for 'tensor<8x8xi32>'}}
  %x = fa4_tile.map (%r) : (tensor<4xi32>) -> tensor<8x8xi32> {
  ^bb0(%column: i32, %row: i32):
    fa4_tile.yield %row : i32
  }
  return
}

// -----

func.func @f(%r: tensor<4xi32>) {
  // expected-error @below {{expected a region that takes 'i32', 'i32', got 'i32'}}
  %x = fa4_tile.map (%r) : (tensor<4xi32>) -> tensor<4xi32> {
  ^bb0(%row: i32):
    fa4_tile.yield %row : i32
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{expected a region that yields 'f32'}}
  %x = fa4_tile.map () : () -> tensor<4x8xf32> {
  ^bb0(%column: i32):
    fa4_tile.yield %column : i32
  }
  return
}

// -----

func.func @f() {
  %x = fa4_tile.map () : () -> i32 {
  ^bb0(%column: i32):
    // expected-error @below {{cannot be in a 'fa4_tile.map', which computes one scalar at a time}}
    %item = fa4_tile.work_item
    fa4_tile.yield %item : i32
  }
  return
}

// -----

func.func @f(%a: tensor<64x32xf16>, %b: tensor<32x32xf8E4M3FN>) {
  // expected-error @below {{expected two tiles of one 16- or 8-bit float type and a tile of f32}}
  %c = fa4_tile.dot "c" %a, %b : tensor<64x32xf16>, tensor<32x32xf8E4M3FN> -> tensor<64x32xf32>
  return
}

// -----

func.func @f(%a: tensor<64x16xf16>) {
  // expected-error @below {{expected a multiple of 16 columns to become twice as many, got 16 and 16}}
  %b = fa4_tile.split "b" %a : tensor<64x16xf16> -> tensor<64x16xbf16>
  return
}

// -----

func.func @f(%r: tensor<32xf32>, %s: tensor<64x16xf32>) {
  // expected-error @below {{expected the same number of rows, got 64 and 32}}
  %m:4 = fa4_tile.running_max %r, %r of %s times %r : tensor<32xf32>, tensor<64x16xf32>
  return
}

// -----

func.func @f(%r: tensor<32xi32>, %view: !fa4_tile.view<?x?x?xi32>) {
  // expected-error @below {{expected a view of 'i32' with 2 axes}}
  %b = fa4_tile.recurs %r in %view after %r : tensor<32xi32>, !fa4_tile.view<?x?x?xi32> -> tensor<32xi1>
  return
}

// -----

func.func @f(%a: tensor<64x16xf16>, %b: tensor<32x16xf16>) {
  // expected-error @below {{expected equal contracted sizes, got 16 and 32}}
  %c = fa4_tile.dot "c" %a, %b : tensor<64x16xf16>, tensor<32x16xf16> -> tensor<64x16xf32>
  return
}

// -----

func.func @f(%a: tensor<64x16xf16>, %b: tensor<16x32xf16>) {
  // expected-error @below {{expected a result of 64 x 32, got 'tensor<64x16xf32>'}}
  %c = fa4_tile.dot "c" %a, %b : tensor<64x16xf16>, tensor<16x32xf16> -> tensor<64x16xf32>
  return
}

// -----

func.func @f(%a: tensor<64x24xf16>, %b: tensor<24x16xf16>) {
  // expected-error @below {{expected K and N to be multiples of 16, got 24 and 16}}
  %c = fa4_tile.dot "c" %a, %b : tensor<64x24xf16>, tensor<24x16xf16> -> tensor<64x16xf32>
  return
}

// -----

func.func @f(%a: tensor<64x16xf32>) {
  // expected-error @below {{expected a row vector or 8 columns of f32, got 'tensor<64x4xf32>'}}
  %r = fa4_tile.reduce kind add %a : tensor<64x16xf32> -> tensor<64x4xf32>
  return
}

// -----

func.func @f(%a: tensor<64x12xf32>) {
  // expected-error @below {{expected a multiple of 8 columns, got 12}}
  %r = fa4_tile.reduce kind add %a : tensor<64x12xf32> -> tensor<64xf32>
  return
}

// -----

func.func @f(%a: tensor<64x16xf32>) {
  // expected-error @below {{expected the same number of rows, got 64 and 32}}
  %r = fa4_tile.reduce kind add %a : tensor<64x16xf32> -> tensor<32xf32>
  return
}

// -----

func.func @f(%c: tensor<8x32xi8>, %s: tensor<8x2xf8E4M3FN>) {
  // expected-error @below {{a scale for every 16 of 64 codes, got 'tensor<8x2xf8E4M3FN>'}}
  %w = fa4_tile.dequantize "w" %c, %s : tensor<8x32xi8>, tensor<8x2xf8E4M3FN> -> tensor<8x64xf16>
  return
}

// -----

func.func @f(%c: tensor<8x32xi8>, %s: tensor<16x4xf8E4M3FN>) {
  // expected-error @below {{expected the same number of rows, got 8 and 16}}
  %w = fa4_tile.dequantize "w" %c, %s : tensor<8x32xi8>, tensor<16x4xf8E4M3FN> -> tensor<8x64xf16>
  return
}

// -----

func.func @f(%t: tensor<8x8xf32>, %r: tensor<4xf32>) {
  // expected-error @below {{expected the same number of rows, got 8 and 4}}
  %s = fa4_tile.scale_rows %t by %r : tensor<8x8xf32>, tensor<4xf32>
  return
}

// -----

func.func @f(%x: i32) {
  // expected-error @below {{expected a result of 'i32', got 'tensor<8xf32>'}}
  %t = fa4_tile.broadcast %x : i32 -> tensor<8xf32>
  return
}

// -----

func.func @f(%r: tensor<4xf32>) {
  // expected-error @below {{expected the same number of rows, got 4 and 8}}
  %t = fa4_tile.broadcast %r : tensor<4xf32> -> tensor<8x4xf32>
  return
}

// -----

func.func @f(%r: tensor<4xi32>) {
  // expected-error @below {{expected the same number of rows, got 4 and 8}}
  %m = fa4_tile.prefix_mask %r : tensor<4xi32> -> tensor<8x4xi1>
  return
}

// -----

func.func @f(%t: tensor<8x32xf32>) {
  // expected-error @below {{expected a range of the columns of 'tensor<8x32xf32>', got 'tensor<8x16xf32>' at column 24}}
  %s = fa4_tile.slice %t column 24 : tensor<8x32xf32> -> tensor<8x16xf32>
  return
}

// -----

func.func @f(%a: tensor<32x64xf8E4M3FN>, %b: tensor<32x16xf8E4M3FN>) {
  // expected-error @below {{expected a transposed lhs to hold 16-bit floats}}
  %c = fa4_tile.dot "c" %a transposed, %b : tensor<32x64xf8E4M3FN>, tensor<32x16xf8E4M3FN> -> tensor<64x16xf32>
  return
}

// -----

func.func @f(%x: tensor<64x16xf32>, %view: !fa4_tile.view<?x?xf32>, %i: i32) {
  // expected-error @below {{expected counters in a view of i32 with one axis}}
  fa4_tile.store "x" %x, %view[%i, %i] axis 0 accumulates as %i after %i in %view : !fa4_tile.view<?x?xf32>
      : tensor<64x16xf32> -> !fa4_tile.view<?x?xf32>
  return
}

// -----

func.func @f(%x: tensor<64x16xf32>, %view: !fa4_tile.view<?x?xf32>, %counters: !fa4_tile.view<?xi32>, %i: i32) {
  // expected-error @below {{expected counters only where it accumulates}}
  fa4_tile.store "x" %x, %view[%i, %i] axis 0 as %i after %i in %counters : !fa4_tile.view<?xi32>
      : tensor<64x16xf32> -> !fa4_tile.view<?x?xf32>
  return
}

// -----

func.func @f(%x: tensor<64x16xf16>, %view: !fa4_tile.view<?x?xf16>, %i: i32) {
  // expected-error @below {{can accumulate only f32}}
  fa4_tile.store "x" %x, %view[%i, %i] axis 0 accumulates : tensor<64x16xf16> -> !fa4_tile.view<?x?xf16>
  return
}

// -----

// expected-error @below {{expected a role that uses tcgen05 or tma to have one warp, and to compute nothing in registers}}
#role = #fa4_tile.role<name = "r", warps = 4, registers = 24, copy = tma, steps = ["a"]>

// -----

// expected-error @below {{expected 'column_warps' to divide the role's 4 warps, got 3}}
#role = #fa4_tile.role<name = "r", warps = 4, registers = 24, column_warps = 3, steps = ["a"]>
