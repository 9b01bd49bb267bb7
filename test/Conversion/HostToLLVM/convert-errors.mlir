// RUN: fa4-opt %s --fa4-convert-host-to-llvm --split-input-file --verify-diagnostics

!t = tensor<8xf32>
#abi = #fa4_host.abi<threads = 32, shared_bytes = 0>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
// expected-error @below {{the C name 'fa4_last_error' belongs to the runtime}}
func.func @last_error(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t) abi #abi
  return %0 : !t
}

// -----

!t = tensor<8xf32>
#abi = #fa4_host.abi<threads = 32, shared_bytes = 0>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
// expected-note @below {{taken here}}
func.func @a.b(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t) abi #abi
  return %0 : !t
}
// expected-error @below {{the C name 'fa4_a_b' is taken}}
func.func @a_b(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t) abi #abi
  return %0 : !t
}

// -----

!t = tensor<8xf32>
#abi = #fa4_host.abi<threads = 32, shared_bytes = 0>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
// expected-note @below {{taken here}}
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t) abi #abi
  return %0 : !t
}
// expected-error @below {{the C name 'fa4_f_result_shapes' is taken}}
func.func @f_result_shapes(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t) abi #abi
  return %0 : !t
}

// -----

!t = tensor<8xf32>
#abi = #fa4_host.abi<threads = 32, shared_bytes = 0>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  // expected-error @below {{needs an abi; lower its kernel first}}
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  return %0 : !t
}

// -----

!t = tensor<8xf32>
#abi = #fa4_host.abi<threads = 32, shared_bytes = 0>
gpu.module @kernels {
  llvm.func @k()
}
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  // expected-error @below {{needs its kernel in a 'gpu.binary'}}
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t) abi #abi
  return %0 : !t
}

// -----

!t = tensor<8xf32>
#abi = #fa4_host.abi<threads = 32, shared_bytes = 0>
// expected-error @below {{expected the binary to hold PTX}}
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, bin = "">]
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t) abi #abi
  return %0 : !t
}

// -----

!t = tensor<8xf32>
#abi = #fa4_host.abi<threads = 32, shared_bytes = 0>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  // expected-error @below {{must have at most 128 parameters, got 129}}
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
      abi <threads = 32, shared_bytes = 0, params = [
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>,
        <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>, <items>]>
  return %0 : !t
}
