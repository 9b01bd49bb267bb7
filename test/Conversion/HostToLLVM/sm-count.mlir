// RUN: fa4-opt %s --fa4-convert-host-to-llvm | FileCheck %s

#abi = #fa4_host.abi<threads = 32, shared_bytes = 0, params = [<l2_bytes>]>
!t = tensor<?xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]

// The result's extent is read from a tensor whose other extent needs the device.
// CHECK-LABEL: llvm.func @fa4_partials(
// CHECK:         llvm.call @fa4rt_count_sms(%arg1,
// CHECK:         llvm.call @fa4rt_require_equal(
// CHECK-LABEL: llvm.func @fa4_partials_result_shapes(
// CHECK-NOT:     fa4rt_count_sms
// CHECK-LABEL: llvm.func @fa4_partials_workspace_bytes(
// CHECK:         llvm.call @fa4rt_count_sms(%arg0,
func.func @partials(%x: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : !t
  %sms = fa4_host.sm_count : index
  %splits = arith.minui %sms, %n : index
  %wide = tensor.empty(%splits, %n) : tensor<?x?xf32>
  %0 = fa4_host.launch @kernels::@k items(%splits) outs(%wide : tensor<?x?xf32>) abi #abi
  %rows = tensor.dim %0, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %0, %c1 : tensor<?x?xf32>
  fa4_host.require_equal %rows, %splits, "rows", "splits"
  %empty = tensor.empty(%columns) : !t
  %1 = fa4_host.launch @kernels::@k items(%rows)
      ins(%0 : tensor<?x?xf32>) outs(%empty : !t) abi #abi
  return %1 : !t
}

// CHECK-LABEL: llvm.func @fa4_per_sm_result_shapes(
// CHECK:         llvm.call @fa4rt_count_sms(%arg0,
// CHECK-LABEL: llvm.func @fa4_per_sm_workspace_bytes(
// CHECK-NOT:     fa4rt_count_sms
// CHECK:       {{^}}}
func.func @per_sm(%x: !t) -> !t {
  %sms = fa4_host.sm_count : index
  %empty = tensor.empty(%sms) : !t
  %0 = fa4_host.launch @kernels::@k items(%sms) outs(%empty : !t) abi #abi
  return %0 : !t
}
