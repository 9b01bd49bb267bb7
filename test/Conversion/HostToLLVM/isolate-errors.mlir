// RUN: fa4-opt %s --fa4-isolate-entry-points --split-input-file --verify-diagnostics

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  // expected-error @below {{cannot compile @f: 'arith.addf' would compute on a device tensor}}
  %1 = arith.addf %0, %x : !t
  return %1 : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func private @log()
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  // expected-error @below {{expected only scalar arithmetic beside the kernels, got 'func.call'}}
  func.call @log() : () -> ()
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  return %0 : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  // expected-error @below {{result 0 must be computed by a kernel, got an argument}}
  return %x : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  // expected-error @below {{result 0 must be computed by a kernel, got an empty tensor}}
  return %empty : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f(%x: !t) -> (!t, !t) {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  // expected-error @below {{results must be distinct, but result 1 repeats an earlier one}}
  return %0, %0 : !t, !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
// expected-error @below {{or f4E2M1FN, got 'i32'}}
func.func @f(%n: i32) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  return %0 : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
// expected-error @below {{expected FP4 to have a static, even last extent, got 'tensor<7xf4E2M1FN>'}}
func.func @f(%x: tensor<7xf4E2M1FN>) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  return %0 : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
// expected-error @below {{expected an argument or a result}}
func.func @f() {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  return
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  // expected-error @below {{'tensor.dim' needs a constant axis below 1}}
  %n = tensor.dim %x, %c1 : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  return %0 : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  // expected-error @below {{a launch must not read a 'tensor.empty'}}
  %0 = fa4_host.launch @kernels::@k items(%c1) ins(%empty : !t) outs(%empty : !t)
  return %0 : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f() -> !t {
  // expected-error @below {{'fa4_host.sm_count' needs the function to have an argument}}
  %sms = fa4_host.sm_count : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%sms) outs(%empty : !t)
  return %0 : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
// expected-error @below {{expected one block, got 2}}
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  return %0 : !t
^unreachable:
  return %x : !t
}

// -----

!t = tensor<8xf32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
func.func @f(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
  return %0 : !t
}
func.func @g(%x: !t) {
  // expected-error @below {{cannot compile @f: 'func.call' would pass it device tensors}}
  %0 = call @f(%x) : (!t) -> !t
  return
}

// -----

func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{'arith.addf' would compute on a device tensor}}
  %0 = arith.addf %x, %x : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// expected-error @below {{expected a function with an fa4 op, got none}}
module {
}

// -----

!t = tensor<8xf32>
module {
  // expected-error @below {{launches kernels, so it must be a top-level 'func.func'}}
  module {
    gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]
    func.func @f(%x: !t) -> !t {
      %c1 = arith.constant 1 : index
      %empty = tensor.empty() : !t
      %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t)
      return %0 : !t
    }
  }
}
