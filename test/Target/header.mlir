// Names are data: whatever they hold, the header is valid C and C++.
// RUN: env FA4_PTXAS=%t.missing fa4-opt %s --emit=header -o %t.h
// RUN: FileCheck %s < %t.h
// RUN: %cc -fsyntax-only -Wall -Werror -x c %t.h
// RUN: %cc -fsyntax-only -Wall -Werror -x c++ %t.h

#abi = #fa4_host.abi<threads = 32, shared_bytes = 0>
!t = tensor<f32>
gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90a">, assembly = "">]

// CHECK:      * input 0 (int): tensor<?x64xf4E2M1FN>, as bytes with the last extent halved
// CHECK-NEXT: * input 1 (___oops): tensor<f32>
// CHECK-NEXT: * output 0: tensor<f32>
// CHECK:      int fa4_f_____error(
// CHECK-NEXT:     void *stream,
// CHECK-NEXT:     const DLTensor *input0,
// CHECK-NEXT:     const DLTensor *input1,
// CHECK-NEXT:     const DLTensor *output0,
// CHECK-NEXT:     void *workspace);
// CHECK:      int fa4_f_____error_result_shapes(
// CHECK:          int64_t *shape0
// CHECK:      int fa4_f_____error_workspace_bytes(
// CHECK:          size_t *bytes);
func.func @"f*/;\0A#error"(%int: tensor<?x64xf4E2M1FN>, %x: !t loc("*/ oops")) -> !t {
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !t
  %0 = fa4_host.launch @kernels::@k items(%c1) outs(%empty : !t) abi #abi
  return %0 : !t
}
