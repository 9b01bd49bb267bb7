// RUN: fa4-opt %s --fa4-outline | FileCheck %s

!x = tensor<1x9x4x64xf16>

// A function of nothing but fa4 ops can become an entry point as it is.
// CHECK-LABEL: func.func @alone
// CHECK-NEXT:    fa4.attention
func.func @alone(%x: !x) -> !x {
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
  return %o : !x
}

// CHECK-LABEL: func.func @mixed
// CHECK:         %[[SUM:.+]] = arith.addf
// CHECK:         %[[BUFFER:.+]] = bufferization.to_buffer %[[SUM]]
// CHECK-NOT:     fa4.attention
// CHECK:         call @mixed_attention_on_host(
// CHECK:         %[[O:.+]] = bufferization.to_tensor
// CHECK:         return %[[O]]
// CHECK:       func.func {{.*}}@mixed_attention(
// CHECK:         fa4.attention {{.*}} {causal}
func.func @mixed(%x: !x) -> !x {
  %twice = arith.addf %x, %x : !x
  %o = fa4.attention %twice, %twice, %twice {causal} : (!x, !x, !x) -> !x
  return %o : !x
}
