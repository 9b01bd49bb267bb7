// RUN: fa4-opt %s --fa4-embed-kernels | FileCheck %s --check-prefixes=CHECK,CUBIN
// RUN: env FA4_PTXAS=%t.missing fa4-opt %s --fa4-embed-kernels=cubin=false \
// RUN:   | FileCheck %s --implicit-check-not="bin ="

// CHECK: gpu.binary @ours [#gpu.object<#nvvm.target<chip = "sm_90a"{{.*}}, assembly = "{{.*}}.entry k
// CUBIN-SAME: "\7FELF
gpu.module @ours [#nvvm.target<chip = "sm_90a", features = "+ptx86">] {
  llvm.func @k() attributes {nvvm.kernel} {
    llvm.return
  }
}

// CHECK: gpu.module @theirs
gpu.module @theirs [#nvvm.target<chip = "sm_80">] {
}

// CHECK: fa4_host.launch @ours::@k
func.func @f(%n: index, %x: tensor<8xf32>) {
  %0 = fa4_host.launch @ours::@k items(%n) outs(%x : tensor<8xf32>)
  return
}
