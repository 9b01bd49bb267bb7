// RUN: fa4-opt %s --split-input-file --verify-diagnostics

!x = tensor<1x4x2x64xbf16>
func.func @short_dim(%x: tensor<4x48xbf16>) {
  // expected-error @+1 {{expected the source's last axis to be a static multiple of 32, but got 'tensor<4x48xbf16>'; the formats are nvfp4}}
  %c, %s, %g = fa4.quantize %x : (tensor<4x48xbf16>) -> (tensor<4x48xf4E2M1FN>, tensor<4x3xf8E4M3FN>, tensor<f32>)
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @fp4_without_scales(%x: !x) {
  // expected-error @+1 {{expected a known format, but got 'f4E2M1FN' codes and no scales; the formats are nvfp4}}
  %c, %g = fa4.quantize %x : (!x) -> (tensor<1x4x2x64xf4E2M1FN>, tensor<f32>)
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @fp8_with_e4m3_scales(%x: !x) {
  // expected-error @+1 {{and fp8_block (f8E4M3FN, an f32 per 128)}}
  %c, %s, %g = fa4.quantize %x : (!x) -> (tensor<1x4x2x64xf8E4M3FN>, tensor<1x4x2x4xf8E4M3FN>, tensor<f32>)
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @wrong_block(%x: !x) {
  // expected-error @+1 {{expected scales of type 'tensor<1x4x2x2xf8E8M0FNU>', but got 'tensor<1x4x2x4xf8E8M0FNU>'; the formats are nvfp4}}
  %c, %s, %g = fa4.quantize %x : (!x) -> (tensor<1x4x2x64xf8E4M3FN>, tensor<1x4x2x4xf8E8M0FNU>, tensor<f32>)
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @given_scale(%x: !x, %given: tensor<1x2xf32>) {
  // expected-error @+1 {{expected a global_scale of the result's type, 'tensor<f32>', but got 'tensor<1x2xf32>'}}
  %c, %g = fa4.quantize %x global_scale(%given) : (!x, tensor<1x2xf32>) -> (tensor<1x4x2x64xf8E4M3FN>, tensor<f32>)
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @offset_heads(%x: !x, %o: tensor<3x64xf32>) {
  // expected-error @+1 {{expected heads of offset to be 2 as in source, but got 3}}
  %c, %g = fa4.quantize %x offset(%o) : (!x, tensor<3x64xf32>) -> (tensor<1x4x2x64xf8E4M3FN>, tensor<f32>)
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @unknown_keyword(%x: !x, %o: tensor<f32>) {
  // expected-error @+1 {{expected the keyword global_scale, offset, lengths or cu_seqlens, but got "scale"}}
  %c, %g = fa4.quantize %x scale(%o) : (!x, tensor<f32>) -> (tensor<1x4x2x64xf8E4M3FN>, tensor<f32>)
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @repeated_keyword(%x: !x, %t: tensor<1x2x4xf32>) {
  // expected-error @+1 {{expected the keyword "key_term" only once}}
  %o = fa4.attention %x, %x, %x key_term(%t) key_term(%t) : (!x, !x, !x, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @missing_keyword(%x: !x, %t: tensor<1x2x4xf32>) {
  // expected-error @+1 {{expected 3 operands and one for each of 0 keywords, but got 4}}
  %o = "fa4.attention"(%x, %x, %x, %t) : (!x, !x, !x, tensor<1x2x4xf32>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @term_length(%x: !x, %t: tensor<1x2x5xf32>) {
  // expected-error @+1 {{expected keys of key_term to be 4 as in key, but got 5}}
  %o = fa4.attention %x, %x, %x key_term(%t) : (!x, !x, !x, tensor<1x2x5xf32>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @unknown_format(%x: !x) {
  // expected-error @+1 {{'qk_format' failed to satisfy constraint: the string nvfp4, mxfp4, mxfp8, fp8, fp8_e5m2 or fp8_block}}
  %o = fa4.attention %x, %x, %x {qk_format = "int4"} : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @calibrated_dim(%x: tensor<1x4x2x40xf16>) {
  // expected-error @+1 {{expected dim of query to be a multiple of 32 when quantized, but got 40; that holds for nvfp4, mxfp4, mxfp8, fp8, fp8_e5m2 or fp8_block}}
  %o = fa4.attention %x, %x, %x {qk_format = "fp8"} : (tensor<1x4x2x40xf16>, tensor<1x4x2x40xf16>, tensor<1x4x2x40xf16>) -> tensor<1x4x2x40xf16>
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @calibrated_terms(%x: !x, %t: tensor<1x2x4xf32>) {
  // expected-error @+1 {{expected no query_term or key_term where qk_format calibrates the key}}
  %o = fa4.attention %x, %x, %x key_term(%t) {qk_format = "fp8"} : (!x, !x, !x, tensor<1x2x4xf32>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @mean_shape(%x: !x) {
  // expected-error @+1 {{expected result to be [batch, heads, dim], but got rank 2}}
  %m = fa4.mean %x : (!x) -> tensor<2x64xf32>
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @project_heads(%x: !x, %v: tensor<3x64xf32>) {
  // expected-error @+1 {{expected the result's heads to be a multiple of 2, but got 3}}
  %t = fa4.project %x, %v : (!x, tensor<3x64xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @quantized_query(%x: !x, %c: tensor<1x4x2x64xf8E4M3FN>, %g: tensor<f32>) {
  %d = fa4.dequantize %c, %g : (tensor<1x4x2x64xf8E4M3FN>, tensor<f32>) -> !x
  // expected-error @+1 {{expected no qk_format for a quantized query}}
  %o = fa4.attention %d, %x, %x {qk_format = "nvfp4"} : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @other_key_format(%x: !x, %c: tensor<1x4x2x64xf8E4M3FN>, %g: tensor<f32>) {
  %d = fa4.dequantize %c, %g : (tensor<1x4x2x64xf8E4M3FN>, tensor<f32>) -> !x
  // expected-error @+1 {{expected qk_format to be the key's format, fp8, but got nvfp4}}
  %o = fa4.attention %x, %d, %x {qk_format = "nvfp4"} : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @dynamic_offset(%x: !x, %o: tensor<2x?xf32>) {
  // expected-error @+1 {{expected dim of offset to be static, but got ?}}
  %c, %g = fa4.quantize %x offset(%o) : (!x, tensor<2x?xf32>) -> (tensor<1x4x2x64xf8E4M3FN>, tensor<f32>)
  return
}
