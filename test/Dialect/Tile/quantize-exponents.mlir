// RUN: sed 's/OPTIONS/pv_format = "nvfp4"/' %s | fa4-opt --fa4-calibrate --fa4-tile=chip=sm_100a -o %t.exact
// RUN: fa4-opt %t.exact --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-tile-quantize-exponents)))' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EXACT
// RUN: sed 's/OPTIONS/pv_format = "mxfp4", fast_softmax/' %s | fa4-opt --fa4-calibrate --fa4-tile=chip=sm_100a -o %t.fast
// RUN: fa4-opt %t.fast --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-tile-quantize-exponents)))' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST

// A block's scale comes from its largest score, so it divides the weights inside their exponent.
// CHECK:      fa4_tile.block_max
// FAST:       math.ceil
// CHECK:      %[[STEPS:[0-9]+]] = math.exp2 {{.*}} tensor<256x{{4|8}}xf32>
// EXACT:      %[[RATIOS:[0-9]+]] = math.exp2 {{.*}} tensor<256x128xf32>
// FAST:       %[[RATIOS:[0-9]+]] = math.fma {{.*}} tensor<256x128xf32>
// CHECK-NEXT: fa4_tile.round_weights {{.*}}%[[RATIOS]]{{.*}}%[[STEPS]]

!x = tensor<1x512x1x128xbf16>
func.func @f(%q: !x, %k: !x, %v: !x) -> !x {
  %o = fa4.attention %q, %k, %v {OPTIONS} : (!x, !x, !x) -> !x
  return %o : !x
}
