// RUN: fa4-opt %s | fa4-opt | FileCheck %s

gpu.module @kernels {
  llvm.func @copy() attributes {nvvm.kernel} {
    llvm.return
  }
}

// CHECK-LABEL: @launch
func.func @launch(%x: tensor<?x64xf32>, %n: index) -> tensor<?x64xf32> {
  %empty = tensor.empty(%n) : tensor<?x64xf32>
  // CHECK: fa4_host.launch @kernels::@copy items(%{{.*}}) ins(%{{.*}} : tensor<?x64xf32>) outs(%{{.*}} : tensor<?x64xf32>)
  %0 = fa4_host.launch @kernels::@copy items(%n)
      ins(%x : tensor<?x64xf32>) outs(%empty : tensor<?x64xf32>)
  // CHECK: fa4_host.launch persistent @kernels::@copy
  // CHECK-SAME: abi <threads = 128, shared_bytes = 1024, params = [
  // CHECK-SAME: <tensor_map of 0 box [8, 32] swizzle 128>, <pointer of 1>,
  // CHECK-SAME: <extent of 1 axis 0>, <stride of 1 axis 0>, <items>]>
  %1 = fa4_host.launch persistent @kernels::@copy items(%n)
      ins(%0 : tensor<?x64xf32>) outs(%empty : tensor<?x64xf32>)
      abi <threads = 128, shared_bytes = 1024, params = [
        <tensor_map of 0 box [8, 32] swizzle 128>, <pointer of 1>,
        <extent of 1 axis 0>, <stride of 1 axis 0>, <items>]>
  return %1 : tensor<?x64xf32>
}

// CHECK-LABEL: @ragged
func.func @ragged(%x: tensor<?x?x8x64xf16>) -> tensor<?x?x8x64xf16> {
  // CHECK: fa4_host.sm_count : index
  %sms = fa4_host.sm_count : index
  // CHECK: params = [<ragged_map of 0 axis 1 box [1, 16, 1, 64] swizzle 128>, <l2_bytes>]>
  %0 = fa4_host.launch @kernels::@copy items(%sms) outs(%x : tensor<?x?x8x64xf16>)
      abi <threads = 128, shared_bytes = 0, params = [
        <ragged_map of 0 axis 1 box [1, 16, 1, 64] swizzle 128>, <l2_bytes>]>
  return %0 : tensor<?x?x8x64xf16>
}

// CHECK-LABEL: @require_equal
func.func @require_equal(%a: index, %b: index) {
  // CHECK: fa4_host.require_equal %{{.*}}, %{{.*}}, "k's batch", "q's batch"
  fa4_host.require_equal %a, %b, "k's batch", "q's batch"
  return
}
