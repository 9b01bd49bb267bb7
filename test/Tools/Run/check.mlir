// RUN: rm -rf %t && mkdir %t && cd %t && %python %S/Inputs/arrays.py write %t
// RUN: fa4-run %s --check --simulate --input=q.npy --input=k.npy --input=v.npy \
// RUN:   --output=out.npy --output=lse.npy | FileCheck %s
// RUN: %python %S/Inputs/arrays.py verify_attention %t
// CHECK:      running @small on the simulator (sm_100a)
// CHECK-NEXT: output 0: bf16[2, 5, 1, 64], relative L2 error {{.*}}e-0{{[34]}} (bound 4e-03): ok
// CHECK-NEXT: output 1: f32[2, 1, 5], largest absolute error {{.*}} (bound 1e-03): ok

// RUN: not fa4-run %s --check --chip=sm_90a --input=v=nan.npy 2>&1 | FileCheck %s --check-prefix=NAN
// NAN: output 0: bf16[2, 77, 1, 64], relative L2 error nan (bound 4e-03): FAILED
// NAN: error: the results differ from the reference

// RUN: fa4-run %examples/fp4_kv.mlir --check --chip=sm_90a --queries=3 --keys=40 \
// RUN:   | FileCheck %s --check-prefix=FP4
// FP4:      running @fp4_kv on {{.*}} (sm_90a)
// FP4-NEXT: output 0: bf16[1, 3, 32, 128], relative L2 error {{.*}}e-03 (bound 4e-03): ok

!x = tensor<?x?x1x64xbf16>

func.func @small(%q: !x, %k: !x, %v: !x) -> (!x, tensor<?x1x?xf32>) {
  %o, %lse = fa4.attention %q, %k, %v {causal} : (!x, !x, !x) -> (!x, tensor<?x1x?xf32>)
  return %o, %lse : !x, tensor<?x1x?xf32>
}
