// Attention as another compiler might leave it, with a main for mlir-runner.
// The second key's score is ln 3 above the first's, so the output is 3/4 of its value.

!q = tensor<1x8xf16>
!kv = tensor<2x8xf16>
!s = tensor<1x2xf32>
!o = tensor<1x8xf32>

func.func @attend(%q: !q, %k: !kv, %v: !kv) -> !o {
  %empty = tensor.empty() : tensor<8x2xf16>
  %turned = linalg.transpose ins(%k : !kv) outs(%empty : tensor<8x2xf16>) permutation = [1, 0]
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %turned : !q, tensor<8x2xf16>) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%zeros : !s) -> !s
  %none = arith.constant dense<0.0> : !o
  %o = linalg.matmul ins(%p, %v : !s, !kv) outs(%none : !o) -> !o
  return %o : !o
}

func.func @main() -> f32 {
  %q = arith.constant dense<0.1373> : !q
  %kv = arith.constant dense<[[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
                              [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]> : !kv
  %o = call @attend(%q, %kv, %kv) : (!q, !kv, !kv) -> !o
  %c0 = arith.constant 0 : index
  %first = tensor.extract %o[%c0, %c0] : !o
  return %first : f32
}
