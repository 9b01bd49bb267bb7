module {
  func.func @f(%arg0: tensor<?x?x2x64xbf16>, %arg1: tensor<?xi32>, %arg2: tensor<f32>, %arg3: tensor<2xf32>, %arg4: tensor<?x?xi1>, %arg5: tensor<?x?xi32>, %arg6: tensor<?x16x2x64xf4E2M1FN>, %arg7: tensor<?x16x2x4xf8E4M3FN>, %arg8: tensor<?x2x?xf32>) -> (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x16x2x64xf4E2M1FN>, tensor<?x?x2x64xbf16>) {
    %0 = fa4.mean %arg0 lengths(%arg1) : (tensor<?x?x2x64xbf16>, tensor<?xi32>) -> tensor<?x2x64xf32>
    %1 = fa4.mean %arg0 : (tensor<?x?x2x64xbf16>) -> tensor<?x2x64xf32>
    %2 = fa4.project %arg0, %1 offset(%0) : (tensor<?x?x2x64xbf16>, tensor<?x2x64xf32>, tensor<?x2x64xf32>) -> tensor<?x2x?xf32>
    %codes, %globalScale = fa4.quantize %arg0 lengths(%arg1) offset(%0) global_scale(%arg2) : (tensor<?x?x2x64xbf16>, tensor<?xi32>, tensor<?x2x64xf32>, tensor<f32>) -> (tensor<?x?x2x64xf8E4M3FN>, tensor<f32>)
    %3 = fa4.dequantize %codes, %globalScale {scale_layout = "row_major"} : (tensor<?x?x2x64xf8E4M3FN>, tensor<f32>) -> tensor<?x?x2x64xbf16>
    %4 = fa4.classify %arg0, %arg0 mask(%arg4) kv_lengths(%arg1) : (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?xi1>, tensor<?xi32>) -> tensor<?x?x?x?xi8>
    %output = fa4.attention %arg0, %3, %arg0 tile_map(%4) sinks(%arg3) mask(%arg4) scale(%arg2) kv_lengths(%arg1) key_term(%2) query_term(%arg8) {align = "top_left", causal} : (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x?x?xi8>, tensor<2xf32>, tensor<?x?xi1>, tensor<f32>, tensor<?xi32>, tensor<?x2x?xf32>, tensor<?x2x?xf32>) -> tensor<?x?x2x64xbf16>
    %output_0 = fa4.attention %arg0, %arg0, %arg0 {qk_format = "nvfp4"} : (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>) -> tensor<?x?x2x64xbf16>
    %updatedCache, %updatedScales = fa4.append %arg0, %arg5, %arg6 global_scale(%arg2) scales(%arg7) {scale_layout = "interleaved"} : (tensor<?x?x2x64xbf16>, tensor<?x?xi32>, tensor<?x16x2x64xf4E2M1FN>, tensor<f32>, tensor<?x16x2x4xf8E4M3FN>) -> (tensor<?x16x2x64xf4E2M1FN>, tensor<?x16x2x4xf8E4M3FN>)
    %5:4 = fa4.attention_backward %arg0, %arg0, %arg0, %arg0, %arg0, %arg8 dlse(%2) sinks(%arg3) : (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x2x?xf32>, tensor<?x2x?xf32>, tensor<2xf32>) -> (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<2xf32>)
    return %output, %output_0, %updatedCache, %5#0 : tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x16x2x64xf4E2M1FN>, tensor<?x?x2x64xbf16>
  }
}

