// RUN: fa4-opt %s --split-input-file --verify-diagnostics

!x = tensor<1x4x1x64xbf16>
func.func @indices_of_other_queries(%x: !x, %indices: tensor<1x5x8xi32>) -> !x {
  // expected-error @below {{expected queries of key_indices to be 4}}
  %o = fa4.attention %x, %x, %x key_indices(%indices) : (!x, !x, !x, tensor<1x5x8xi32>) -> !x
  return %o : !x
}

// -----

!x = tensor<1x4x1x64xbf16>
func.func @indices_with_a_format(%x: !x, %indices: tensor<1x4x8xi32>) -> !x {
  // expected-error @below {{expected no qk_format with key_indices}}
  %o = fa4.attention %x, %x, %x key_indices(%indices) {qk_format = "fp8"} : (!x, !x, !x, tensor<1x4x8xi32>) -> !x
  return %o : !x
}

// -----

!x = tensor<1x4x1x64xbf16>
func.func @too_many_channels(%x: !x) -> !x {
  // expected-error @below {{expected key and key_tail to have the 64 channels of query, but got 64 and 64}}
  %o = fa4.attention %x, %x, %x key_tail(%x) : (!x, !x, !x, !x) -> !x
  return %o : !x
}

// -----

!x = tensor<1x4x1x128xbf16>
func.func @no_mma_takes_f32_scales(%x: !x) -> !x {
  // expected-error @below {{expected a qk_format that an MMA can take, but got fp8_block}}
  %o = fa4.attention %x, %x, %x {qk_format = "fp8_block"} : (!x, !x, !x) -> !x
  return %o : !x
}
