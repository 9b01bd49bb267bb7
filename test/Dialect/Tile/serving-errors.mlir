// RUN: fa4-opt %s --split-input-file --verify-diagnostics

!view = !fa4_tile.view<?x16x64xf16>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  // expected-error @below {{expected two indices for each further piece of a multiple of 16 rows along a later axis than 0, got 1 for 'tensor<32x64xf16>'}}
  %t = fa4_tile.load "a" %x[%i, %i, %i] then [%i] axis 1 : !view -> tensor<32x64xf16>
}

// -----

!view = !fa4_tile.view<?x16x64xf16>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  // expected-error @below {{got 4 for 'tensor<32x64xf16>'}}
  %t = fa4_tile.load "a" %x[%i, %i, %i] then [%i, %i, %i, %i] axis 1 : !view -> tensor<32x64xf16>
}

// -----

!view = !fa4_tile.view<?xi32>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  %r = fa4_tile.iota %i : tensor<32xi32>
  // expected-error @below {{along a later axis than 0, got 2 for 'tensor<32xi32>'}}
  fa4_tile.store "a" %r, %x[%i] then [%i, %i] axis 0 : tensor<32xi32> -> !view
}

// -----

!view = !fa4_tile.view<?x16x2x8xf8E4M3FN>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  // expected-error @below {{expected an interleaved tile to lie along axis 1}}
  %t = fa4_tile.load "a" %x[%i, %i, %i, %i] axis 0 interleaved : !view -> tensor<32x8xf8E4M3FN>
}

// -----

!view = !fa4_tile.view<?x6x2x8xf8E4M3FN>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  // expected-error @below {{expected an interleaved view to have four axes, a multiple of 4 tokens and a static last axis, got '!fa4_tile.view<?x6x2x8xf8E4M3FN>'}}
  %t = fa4_tile.load "a" %x[%i, %i, %i, %i] axis 1 interleaved : !view -> tensor<32x8xf8E4M3FN>
}

// -----

!view = !fa4_tile.view<?xf32>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  %r = fa4_tile.iota %i : tensor<32xi32>
  // expected-error @below {{expected an interleaved view to have four axes}}
  %t = fa4_tile.gather "a" %x[%r] interleaved : !view[tensor<32xi32>] -> tensor<32xf32>
}

// -----

!view = !fa4_tile.view<?xf32>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  %r = fa4_tile.iota %i : tensor<32xi32>
  // expected-error @below {{expected the same number of rows, got 64 and 32}}
  %t = fa4_tile.gather "a" %x[%r] : !view[tensor<32xi32>] -> tensor<64xf32>
}

// -----

!view = !fa4_tile.view<f32>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  // expected-error @below {{the default is an element of the view}}
  %s = "fa4_tile.load_scalar"(%x, %i) <{operandSegmentSizes = array<i32: 1, 0, 1>}> : (!view, i32) -> f32
}

// -----

!view = !fa4_tile.view<?xf32>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  // expected-error @below {{expected a view of 'i32' with 1 axes, got '!fa4_tile.view<?xf32>'}}
  %n = fa4_tile.count_below %x, %i step 1 : !view
}

// -----

!view = !fa4_tile.view<?x?xi32>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  // expected-error @below {{expected a view of 'i32' with 1 axes, got '!fa4_tile.view<?x?xi32>'}}
  %n = fa4_tile.count_below %x, %i step 1 : !view
}

// -----

!view = !fa4_tile.view<?xi32>
fa4_tile.kernel @k(%x: !view) {
  %i = fa4_tile.work_item
  // expected-error @below {{must be inside 'fa4_tile.threads'}}
  %n = fa4_tile.read %x[%i] : !view
}

// -----

func.func @f(%t: tensor<8x32xf16>, %n: i32) {
  // expected-error @below {{operand #0 must be tile or row vector of f32}}
  %r = fa4_tile.reduce_rows kind add %t in %n : tensor<8x32xf16>
  return
}

// -----

func.func @f(%t: tensor<8x32xf32>) {
  // expected-error @below {{expected pieces of whole groups of columns, got 0 for 'tensor<8x32xf32>'}}
  %r = fa4_tile.hide_pieces %t if [] : tensor<8x32xf32>
  return
}

// -----

func.func @f(%t: tensor<8x8xf32>, %c: i1) {
  // expected-error @below {{expected pieces of whole groups of columns, got 2 for 'tensor<8x8xf32>'}}
  %r = fa4_tile.hide_pieces %t if [%c, %c] : tensor<8x8xf32>
  return
}
