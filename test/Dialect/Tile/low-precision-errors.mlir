// RUN: fa4-opt %s --split-input-file --verify-diagnostics

func.func @fp4_without_scales(%x: tensor<64x32xi8>) {
  // expected-error @+1 {{expected FP4 with scales, or FP8 with E8M0 scales or none, got codes of 'i8'}}
  %y = fa4_tile.dequantize "y" %x : tensor<64x32xi8> -> tensor<64x64xf16>
  return
}

// -----

func.func @too_few_codes(%x: tensor<64x64xf32>, %g: f32) {
  // expected-error @+1 {{expected 64 codes in a row}}
  %y = fa4_tile.quantize "y" %x over %g : tensor<64x64xf32>, f32 -> tensor<64x32xf8E4M3FN>
  return
}

// -----

func.func @one_sided_scales(%x: tensor<64x32xi8>, %s: tensor<64x4xf8E4M3FN>) {
  // expected-error @+1 {{expected scales of one type for both factors, and a transposed rhs}}
  %y = fa4_tile.dot "y" %x, %x transposed scales %s : tensor<64x32xi8>, tensor<64x32xi8>, tensor<64x4xf8E4M3FN> -> tensor<64x64xf32>
  return
}

// -----

func.func @shallow_fp8(%x: tensor<64x16xf8E4M3FN>) {
  // expected-error @+1 {{expected factors with rows of a multiple of 32 bytes}}
  %y = fa4_tile.dot "y" %x, %x transposed : tensor<64x16xf8E4M3FN>, tensor<64x16xf8E4M3FN> -> tensor<64x64xf32>
  return
}

// -----

func.func @convert_between_narrow(%x: tensor<64x32xf8E4M3FN>) {
  // expected-error @+1 {{expected to narrow f32 or to widen 16 bits to it}}
  %y = fa4_tile.convert %x : tensor<64x32xf8E4M3FN> -> tensor<64x32xf16>
  return
}

// -----

func.func @not_transposed(%x: tensor<64x32xf8E4M3FN>) {
  // expected-error @+1 {{expected a tile and its transpose}}
  %y = fa4_tile.transpose "y" %x : tensor<64x32xf8E4M3FN> -> tensor<64x32xf8E4M3FN>
  return
}

// -----

func.func @too_few_terms(%x: tensor<64x32xf32>, %f: f32, %t: tensor<16xf32>) {
  // expected-error @+1 {{expected a term for each of 32 columns}}
  %y = fa4_tile.add_columns "y" %x times %f plus %t : (tensor<64x32xf32>, f32, tensor<16xf32>) -> tensor<64x32xf32>
  return
}

// -----

func.func @skipped_addend(%x: tensor<64x32xf32>, %f: tensor<64xf32>) {
  // expected-error @+1 {{cannot skip rows that it adds to}}
  %y = fa4_tile.scale_rows %x by %f mostly_ones plus %x : tensor<64x32xf32>, tensor<64xf32>
  return
}

// -----

func.func @partial_run(%v: !fa4_tile.view<48xf32>, %i: tensor<64xi32>) {
  // expected-error @+1 {{expected a view whose last axis is a static multiple of 32}}
  %y = fa4_tile.gather "y" %v[%i] : !fa4_tile.view<48xf32>[tensor<64xi32>] -> tensor<64x32xf32>
  return
}
