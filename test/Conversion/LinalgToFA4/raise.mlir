// RUN: fa4-opt %s --split-input-file --fa4-raise --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=matmul --implicit-check-not=linalg.softmax --implicit-check-not=linalg.generic
// Integration/raise.test runs each of these before and after.

// One head, with named ops and the scale on the key.
// CHECK-LABEL: @named
// CHECK:       fa4.attention {{.*}} {scale = 2.500000e-01 : f32} : (tensor<1x24x1x16xf16>, tensor<1x40x1x16xf16>, tensor<1x40x1x8xf16>) -> tensor<1x24x1x8xf32>
// CHECK-NEXT:  tensor.collapse_shape
// CHECK-NEXT:  return
func.func @named(%q: tensor<24x16xf16>, %k: tensor<40x16xf16>, %v: tensor<40x8xf16>) -> tensor<24x8xf32> {
  %four = arith.constant dense<4.0> : tensor<40x16xf16>
  %scaled = linalg.div ins(%k, %four : tensor<40x16xf16>, tensor<40x16xf16>) outs(%k : tensor<40x16xf16>) -> tensor<40x16xf16>
  %empty = tensor.empty() : tensor<16x40xf16>
  %turned = linalg.transpose ins(%scaled : tensor<40x16xf16>) outs(%empty : tensor<16x40xf16>) permutation = [1, 0]
  %zeros = arith.constant dense<0.0> : tensor<24x40xf32>
  %s = linalg.matmul ins(%q, %turned : tensor<24x16xf16>, tensor<16x40xf16>) outs(%zeros : tensor<24x40xf32>) -> tensor<24x40xf32>
  %p = linalg.softmax dimension(1) ins(%s : tensor<24x40xf32>) outs(%zeros : tensor<24x40xf32>) -> tensor<24x40xf32>
  %none = arith.constant dense<0.0> : tensor<24x8xf32>
  %o = linalg.matmul ins(%p, %v : tensor<24x40xf32>, tensor<40x8xf16>) outs(%none : tensor<24x8xf32>) -> tensor<24x8xf32>
  return %o : tensor<24x8xf32>
}

// -----

// Einsums over grouped heads with dynamic lengths. The causal mask is finite, as in JAX.
!q = tensor<?x?x2x3x16xbf16>
!kv = tensor<?x?x2x16xbf16>
!s = tensor<?x2x3x?x?xf32>
!o = tensor<?x?x2x3x16xf32>
#q = affine_map<(b, h, g, i, j, d) -> (b, i, h, g, d)>
#kv = affine_map<(b, h, g, i, j, d) -> (b, j, h, d)>
#s = affine_map<(b, h, g, i, j, d) -> (b, h, g, i, j)>
#all = affine_map<(b, h, g, i, j) -> (b, h, g, i, j)>

// CHECK-LABEL: @grouped
// CHECK:       %[[Q:.*]] = tensor.collapse_shape %arg0
// CHECK-NEXT:  fa4.attention %[[Q]], %arg1, %arg2 {align = "top_left", causal, scale = 2.500000e-01 : f32}
// CHECK-SAME:    -> tensor<?x?x6x16xf32>{{$}}
func.func @grouped(%q: !q, %k: !kv, %v: !kv) -> !o {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %q, %c0 : !q
  %queries = tensor.dim %q, %c1 : !q
  %keys = tensor.dim %k, %c1 : !kv
  %empty = tensor.empty(%batch, %queries, %keys) : !s
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !s) -> !s
  %dots = linalg.contract indexing_maps = [#q, #kv, #s] ins(%q, %k : !q, !kv) outs(%zeros : !s) -> !s
  %s = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]}
      ins(%dots : !s) outs(%empty : !s) {
  ^bb0(%dot: f32, %unused: f32):
    %scale = arith.constant 0.25 : f32
    %low = arith.constant -2.38e38 : f32
    %i = linalg.index 3 : index
    %j = linalg.index 4 : index
    %later = arith.cmpi slt, %i, %j : index
    %scaled = arith.mulf %scale, %dot : f32
    %masked = arith.select %later, %low, %scaled : f32
    linalg.yield %masked : f32
  } -> !s
  %p = linalg.softmax dimension(4) ins(%s : !s) outs(%empty : !s) -> !s
  %sequences = tensor.dim %p, %c0 : !s
  %fresh = tensor.empty(%sequences, %queries) : !o
  %none = linalg.fill ins(%zero : f32) outs(%fresh : !o) -> !o
  %o = linalg.contract indexing_maps = [#kv, #s, #q] ins(%v, %p : !kv, !s) outs(%none : !o) -> !o
  return %o : !o
}

// -----

// A softmax written out, with a reciprocal. Rows that a finite value hides altogether stay the mean of V.
!x = tensor<2x24x16xf16>
!s = tensor<2x24x24xf32>
!rows = tensor<2x24xf32>
#all = affine_map<(h, i, j) -> (h, i, j)>
#row = affine_map<(h, i, j) -> (h, i)>

// CHECK-LABEL: @finite_mask
// CHECK:       fa4.attention
// CHECK-SAME:    score_mod
// CHECK:       tensor.extract %arg3
// CHECK:       arith.select
// CHECK-NOT:   mask_mod
func.func @finite_mask(%q: !x, %k: !x, %v: !x, %live: tensor<2x24xi1>) -> tensor<2x24x16xf32> {
  %zeros = arith.constant dense<0.0> : !s
  %dots = linalg.batch_matmul indexing_maps = [affine_map<(h, i, j, d) -> (h, i, d)>, affine_map<(h, i, j, d) -> (h, j, d)>, affine_map<(h, i, j, d) -> (h, i, j)>]
      ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %s = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%dots, %live : !s, tensor<2x24xi1>) outs(%zeros : !s) {
  ^bb0(%dot: f32, %keep: i1, %unused: f32):
    %low = arith.constant -1.0e30 : f32
    %masked = arith.select %keep, %dot, %low : f32
    linalg.yield %masked : f32
  } -> !s
  %lowest = arith.constant dense<0xFF800000> : !rows
  %max = linalg.reduce { arith.maxnumf } ins(%s : !s) outs(%lowest : !rows) dimensions = [2]
  %spread = linalg.broadcast ins(%max : !rows) outs(%zeros : !s) dimensions = [2]
  %gaps = linalg.sub ins(%s, %spread : !s, !s) outs(%zeros : !s) -> !s
  %powers = linalg.exp ins(%gaps : !s) outs(%zeros : !s) -> !s
  %nothing = arith.constant dense<0.0> : !rows
  %sums = linalg.reduce { arith.addf } ins(%powers : !s) outs(%nothing : !rows) dimensions = [2]
  %inverses = linalg.reciprocal ins(%sums : !rows) outs(%nothing : !rows) -> !rows
  %factors = linalg.broadcast ins(%inverses : !rows) outs(%zeros : !s) dimensions = [2]
  %p = linalg.mul ins(%powers, %factors : !s, !s) outs(%zeros : !s) -> !s
  %none = arith.constant dense<0.0> : tensor<2x24x16xf32>
  %o = linalg.batch_matmul ins(%p, %v : !s, !x) outs(%none : tensor<2x24x16xf32>) -> tensor<2x24x16xf32>
  return %o : tensor<2x24x16xf32>
}

// -----

// A causal mask written out as a constant, for the last two of four tokens.
// CHECK-LABEL: @triangle
// CHECK:       fa4.attention {{.*}} {causal, scale = 1.000000e+00 : f32} : {{.*}} -> tensor<1x2x1x8xf32>{{$}}
func.func @triangle(%q: tensor<2x8xf16>, %k: tensor<8x4xf16>, %v: tensor<4x8xf16>) -> tensor<2x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x4xf32>
  %bias = arith.constant dense<[[0.0, 0.0, 0.0, 0xFF800000], [0.0, 0.0, 0.0, 0.0]]> : tensor<2x4xf32>
  %dots = linalg.matmul ins(%q, %k : tensor<2x8xf16>, tensor<8x4xf16>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
  %s = linalg.add ins(%dots, %bias : tensor<2x4xf32>, tensor<2x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
  %p = linalg.softmax dimension(1) ins(%s : tensor<2x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
  %none = arith.constant dense<0.0> : tensor<2x8xf32>
  %o = linalg.matmul ins(%p, %v : tensor<2x4xf32>, tensor<4x8xf16>) outs(%none : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %o : tensor<2x8xf32>
}

// -----

// Transposed scores, with a run-time scale, a cap, and a mask that is one key off causal.
!s = tensor<40x24xf32>
#all = affine_map<(j, i) -> (j, i)>

// CHECK-LABEL: @shifted
// CHECK:       fa4.attention
// CHECK-NOT:     causal
// CHECK-SAME:    window = array<i64: -1, 1>
// CHECK-SAME:    score_mod
// CHECK:       math.tanh
// CHECK-NOT:   mask_mod
func.func @shifted(%q: tensor<16x24xf16>, %k: tensor<40x16xf16>, %v: tensor<8x40xf16>, %factor: tensor<f32>) -> tensor<8x24xf32> {
  %scale = tensor.extract %factor[] : tensor<f32>
  %zeros = arith.constant dense<0.0> : !s
  %dots = linalg.matmul ins(%k, %q : tensor<40x16xf16>, tensor<16x24xf16>) outs(%zeros : !s) -> !s
  %s = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%dots : !s) {
  ^bb0(%dot: f32):
    %hidden = arith.constant 0xFF800000 : f32
    %one = arith.constant 1 : index
    %j = linalg.index 0 : index
    %i = linalg.index 1 : index
    %next = arith.addi %i, %one : index
    %keep = arith.cmpi sle, %j, %next : index
    %scaled = arith.mulf %dot, %scale : f32
    %capped = math.tanh %scaled : f32
    %masked = arith.select %keep, %capped, %hidden : f32
    linalg.yield %masked : f32
  } -> !s
  %p = linalg.softmax dimension(0) ins(%s : !s) outs(%zeros : !s) -> !s
  %none = arith.constant dense<0.0> : tensor<8x24xf32>
  %o = linalg.matmul ins(%v, %p : tensor<8x40xf16>, !s) outs(%none : tensor<8x24xf32>) -> tensor<8x24xf32>
  return %o : tensor<8x24xf32>
}

// -----

// The product starts from a bias, a generated mask has an offset, and the division comes last.
!s = tensor<24x40xf32>
!o = tensor<24x8xf32>

// CHECK-LABEL: @late
// CHECK-NOT:   tensor.generate
// CHECK:       fa4.attention
// CHECK-SAME:    score_mod
// CHECK:       tensor.extract %arg3
// CHECK:       mask_mod
// CHECK:       arith.cmpi sle
func.func @late(%q: tensor<24x16xf16>, %k: tensor<16x40xf16>, %v: tensor<40x8xf16>, %bias: !s) -> !o {
  %past = scf.execute_region -> index {
    %count = arith.constant 5 : index
    scf.yield %count : index
  }
  %mask = tensor.generate {
  ^bb0(%i: index, %j: index):
    %zero = arith.constant 0.0 : f32
    %hidden = arith.constant 0xFF800000 : f32
    %position = affine.apply affine_map<(i, past) -> (i + past)>(%i, %past)
    %keep = arith.cmpi sle, %j, %position : index
    %term = arith.select %keep, %zero, %hidden : f32
    tensor.yield %term : f32
  } : !s
  %dots = linalg.matmul ins(%q, %k : tensor<24x16xf16>, tensor<16x40xf16>) outs(%bias : !s) -> !s
  %s = linalg.add ins(%dots, %mask : !s, !s) outs(%mask : !s) -> !s
  %powers = linalg.exp ins(%s : !s) outs(%s : !s) -> !s
  %nothing = arith.constant dense<0.0> : tensor<24xf32>
  %sums = linalg.reduce { arith.addf } ins(%powers : !s) outs(%nothing : tensor<24xf32>) dimensions = [1]
  %none = arith.constant dense<0.0> : !o
  %weighted = linalg.matmul ins(%powers, %v : !s, tensor<40x8xf16>) outs(%none : !o) -> !o
  %spread = linalg.broadcast ins(%sums : tensor<24xf32>) outs(%none : !o) dimensions = [1]
  %o = linalg.div ins(%weighted, %spread : !o, !o) outs(%none : !o) -> !o
  return %o : !o
}
