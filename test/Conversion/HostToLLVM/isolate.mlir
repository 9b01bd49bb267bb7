// RUN: fa4-opt %s --fa4-isolate-entry-points --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=@helper --implicit-check-not=@theirs

!t = tensor<8xf32>

// CHECK: gpu.binary @kernels
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]

// CHECK: func.func @f
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  return %0 : !t
}

gpu.module @theirs {
}

// expected-warning @below {{@helper has no fa4 op and is not compiled}}
func.func @helper() {
  return
}
