// The CTAs of a pair each widen half of K and V, and the MMAs read both halves.

// RUN: env FA4_SIM_SMS=2 fa4-run %s --chip=sm_100a --simulate --check --queries=700 --keys=900 | FileCheck %s
// CHECK: (bound 4e-03): ok

// RUN: fa4-opt %s --chip=sm_100a --emit=ptx | FileCheck %s --check-prefix=PTX
// PTX: tcgen05.mma.cta_group::2

!x = tensor<?x?x1x128xbf16>
!codes = tensor<?x?x1x128xf4E2M1FN>
!scales = tensor<?x?x1x8xf8E4M3FN>
!one = tensor<f32>

func.func @attention(%q: !x, %k4: !codes, %ks: !scales, %v4: !codes, %vs: !scales, %global: !one) -> !x {
  %k = fa4.dequantize %k4, %ks, %global : (!codes, !scales, !one) -> !x
  %v = fa4.dequantize %v4, %vs, %global : (!codes, !scales, !one) -> !x
  %o = fa4.attention %q, %k, %v {fa4_tile.schedule = #fa4_tile.schedule<name = "widening_pair_128">} : (!x, !x, !x) -> !x
  return %o : !x
}
