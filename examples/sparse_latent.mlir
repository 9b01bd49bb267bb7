// DeepSeek-V3.2's attention: 128 heads share one latent row, whose first 512 channels are also
// the value, and each query sees only the keys that it lists.
!q = tensor<?x?x128x576xbf16>
!latent = tensor<?x?x1x576xbf16>
!v = tensor<?x?x1x512xbf16>
!indices = tensor<?x?x128xi32>
!o = tensor<?x?x128x512xbf16>

func.func @sparse_latent(%q: !q, %latent: !latent, %indices: !indices) -> !o {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %batch = tensor.dim %latent, %c0 : !latent
  %keys = tensor.dim %latent, %c1 : !latent
  %v = tensor.extract_slice %latent[0, 0, 0, 0] [%batch, %keys, 1, 512] [1, 1, 1, 1] : !latent to !v
  %o = fa4.attention %q, %latent, %v key_indices(%indices) {scale = 0.0722 : f32}
      : (!q, !latent, !v, !indices) -> !o
  return %o : !o
}
