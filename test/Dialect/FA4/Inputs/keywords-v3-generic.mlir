"builtin.module"() ({
  "func.func"() <{function_type = (tensor<?x?x2x64xbf16>, tensor<?xi32>, tensor<f32>, tensor<2xf32>, tensor<?x?xi1>, tensor<?x?xi32>, tensor<?x16x2x64xf4E2M1FN>, tensor<?x16x2x4xf8E4M3FN>, tensor<?x2x?xf32>) -> (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x16x2x64xf4E2M1FN>, tensor<?x?x2x64xbf16>), sym_name = "f"}> ({
  ^bb0(%arg0: tensor<?x?x2x64xbf16>, %arg1: tensor<?xi32>, %arg2: tensor<f32>, %arg3: tensor<2xf32>, %arg4: tensor<?x?xi1>, %arg5: tensor<?x?xi32>, %arg6: tensor<?x16x2x64xf4E2M1FN>, %arg7: tensor<?x16x2x4xf8E4M3FN>, %arg8: tensor<?x2x?xf32>):
    %0 = "fa4.mean"(%arg0, %arg1) <{keywords = ["lengths"]}> : (tensor<?x?x2x64xbf16>, tensor<?xi32>) -> tensor<?x2x64xf32>
    %1 = "fa4.mean"(%arg0) : (tensor<?x?x2x64xbf16>) -> tensor<?x2x64xf32>
    %2 = "fa4.project"(%arg0, %1, %0) <{keywords = ["offset"]}> : (tensor<?x?x2x64xbf16>, tensor<?x2x64xf32>, tensor<?x2x64xf32>) -> tensor<?x2x?xf32>
    %3:2 = "fa4.quantize"(%arg0, %arg1, %0, %arg2) <{keywords = ["lengths", "offset", "global_scale"]}> : (tensor<?x?x2x64xbf16>, tensor<?xi32>, tensor<?x2x64xf32>, tensor<f32>) -> (tensor<?x?x2x64xf8E4M3FN>, tensor<f32>)
    %4 = "fa4.dequantize"(%3#0, %3#1) <{scale_layout = "row_major"}> : (tensor<?x?x2x64xf8E4M3FN>, tensor<f32>) -> tensor<?x?x2x64xbf16>
    %5 = "fa4.classify"(%arg0, %arg0, %arg4, %arg1) <{keywords = ["mask", "kv_lengths"]}> : (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?xi1>, tensor<?xi32>) -> tensor<?x?x?x?xi8>
    %6 = "fa4.attention"(%arg0, %4, %arg0, %5, %arg3, %arg4, %arg2, %arg1, %2, %arg8) <{align = "top_left", causal, keywords = ["tile_map", "sinks", "mask", "scale", "kv_lengths", "key_term", "query_term"]}> : (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x?x?xi8>, tensor<2xf32>, tensor<?x?xi1>, tensor<f32>, tensor<?xi32>, tensor<?x2x?xf32>, tensor<?x2x?xf32>) -> tensor<?x?x2x64xbf16>
    %7 = "fa4.attention"(%arg0, %arg0, %arg0) <{qk_format = "nvfp4"}> : (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>) -> tensor<?x?x2x64xbf16>
    %8:2 = "fa4.append"(%arg0, %arg5, %arg6, %arg2, %arg7) <{keywords = ["global_scale", "scales"], scale_layout = "interleaved"}> : (tensor<?x?x2x64xbf16>, tensor<?x?xi32>, tensor<?x16x2x64xf4E2M1FN>, tensor<f32>, tensor<?x16x2x4xf8E4M3FN>) -> (tensor<?x16x2x64xf4E2M1FN>, tensor<?x16x2x4xf8E4M3FN>)
    %9:4 = "fa4.attention_backward"(%arg0, %arg0, %arg0, %arg0, %arg0, %arg8, %2, %arg3) <{keywords = ["dlse", "sinks"]}> : (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x2x?xf32>, tensor<?x2x?xf32>, tensor<2xf32>) -> (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<2xf32>)
    "func.return"(%6, %7, %8#0, %9#0) : (tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x16x2x64xf4E2M1FN>, tensor<?x?x2x64xbf16>) -> ()
  }) : () -> ()
}) : () -> ()

