// --fa4-pipeline leaves foreign ops to the compiler that runs it. An object has no such compiler.
// RUN: fa4-opt %s --fa4-pipeline="chip=sm_90a cubin=false" | FileCheck %s
// RUN: echo untouched > %t.o
// RUN: not fa4-opt %s --chip=sm_90a --emit=obj -o %t.o 2>&1 | FileCheck %s --check-prefix=OBJECT
// RUN: grep untouched %t.o

!x = tensor<?x?x1x64xbf16>

// CHECK-DAG: llvm.func internal @fa4_residual_attention(
// CHECK-DAG: llvm.func @fa4_plain(
func.func @plain(%x: !x) -> !x {
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
  return %o : !x
}

// CHECK-DAG: func.func @residual(
func.func @residual(%x: !x) -> !x {
  // CHECK-DAG: call @residual_attention_on_host(%{{.*}}, %[[BUFFER:[a-z_0-9]+]])
  // CHECK-DAG: %[[O:.*]] = bufferization.to_tensor %[[BUFFER]] restrict
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
  // CHECK-DAG: arith.addf %[[O]], %arg0
  // OBJECT: pipeline.mlir:[[@LINE+1]]:10: error: cannot compile @residual: 'arith.addf' would compute on a device tensor
  %sum = arith.addf %o, %x : !x
  return %sum : !x
}
