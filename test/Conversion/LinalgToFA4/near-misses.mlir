// RUN: fa4-opt %s --split-input-file --fa4-raise --verify-diagnostics -o %t
// RUN: fa4-opt %s --split-input-file | diff - %t

// The wrong axis.
!x = tensor<16x16xf16>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> (!s) {
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(0) ins(%s : !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{not raised to 'fa4.attention': the softmax is not over the axis that the product sums}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o : !s
}

// -----

// Rounding the operands would change the result.
!x = tensor<16x16xf32>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> (!s) {
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{not raised to 'fa4.attention': expected the value to be a tensor of 'bf16' or 'f16', but got 'f32'}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o : !s
}

// -----

// No kernel has this dim.
!x = tensor<12x12xf16>
!s = tensor<12x12xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> (!s) {
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{not raised to 'fa4.attention': expected each dim to be a static multiple of 8 up to 576, but got 12}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o : !s
}

// -----

// Dropout.
!x = tensor<16x16xf16>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> (!s) {
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%zeros : !s) -> !s
  %kept = linalg.mul ins(%p, %other : !s, !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{not raised to 'fa4.attention': the softmax is changed before the product}}
  %o = linalg.matmul ins(%kept, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o : !s
}

// -----

// The weights are returned.
!x = tensor<16x16xf16>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> (!s, !s) {
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{not raised to 'fa4.attention': the scores or their softmax are also used elsewhere}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o, %p : !s, !s
}

// -----

// The product is added to something.
!x = tensor<16x16xf16>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> (!s) {
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{not raised to 'fa4.attention': the product with the softmax is not a sum of products from zero}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%other : !s) -> !s
  return %o : !s
}

// -----

// The scores are an argument.
!x = tensor<16x16xf16>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> (!s) {
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%other : !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{not raised to 'fa4.attention': the scores do not come from a product of queries and keys}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o : !s
}

// -----

// No region has this function.
!x = tensor<16x16xf16>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> (!s) {
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %bent = linalg.erf ins(%s : !s) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%bent : !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{not raised to 'fa4.attention': 'math.erf' cannot be in a score_mod}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o : !s
}

// -----

// Each score meets another.
!x = tensor<16x16xf16>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> (!s) {
  %zeros = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %turned = linalg.transpose ins(%s : !s) outs(%zeros : !s) permutation = [1, 0]
  %both = linalg.add ins(%s, %turned : !s, !s) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%both : !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{not raised to 'fa4.attention': the scores or their softmax are also used elsewhere}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o : !s
}

// -----

// The sum is of other powers.
!x = tensor<16x16xf16>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x, %other: !s) -> !s {
  %zeros = arith.constant dense<0.0> : !s
  %nothing = arith.constant dense<0.0> : tensor<16xf32>
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %powers = linalg.exp ins(%s : !s) outs(%zeros : !s) -> !s
  %others = linalg.exp ins(%other : !s) outs(%zeros : !s) -> !s
  %sums = linalg.reduce { arith.addf } ins(%others : !s) outs(%nothing : tensor<16xf32>) dimensions = [1]
  %spread = linalg.broadcast ins(%sums : tensor<16xf32>) outs(%zeros : !s) dimensions = [1]
  %p = linalg.div ins(%powers, %spread : !s, !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{is not the usual exp(s - max) / sum}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o : !s
}

// -----

// Each column is divided by a row's sum.
!x = tensor<16x16xf16>
!s = tensor<16x16xf32>
func.func @f(%q: !x, %k: !x, %v: !x) -> !s {
  %zeros = arith.constant dense<0.0> : !s
  %nothing = arith.constant dense<0.0> : tensor<16xf32>
  %s = linalg.matmul ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %powers = linalg.exp ins(%s : !s) outs(%zeros : !s) -> !s
  %sums = linalg.reduce { arith.addf } ins(%powers : !s) outs(%nothing : tensor<16xf32>) dimensions = [1]
  %spread = linalg.broadcast ins(%sums : tensor<16xf32>) outs(%zeros : !s) dimensions = [0]
  %p = linalg.div ins(%powers, %spread : !s, !s) outs(%zeros : !s) -> !s
  // expected-remark @below {{the softmax is not over the axis that the product sums}}
  %o = linalg.matmul ins(%p, %v : !s, !x) outs(%zeros : !s) -> !s
  return %o : !s
}

// -----

// Products without a softmax get no remark.
!x = tensor<16x16xf16>
func.func @f(%x: !x) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %first = linalg.matmul ins(%x, %x : !x, !x) outs(%zeros : !x) -> !x
  %powers = linalg.exp ins(%first : !x) outs(%zeros : !x) -> !x
  %second = linalg.matmul ins(%powers, %x : !x, !x) outs(%zeros : !x) -> !x
  return %second : !x
}
