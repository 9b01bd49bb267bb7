// REQUIRES: plugin
// DEFINE: %{opt} = mlir-opt --load-dialect-plugin=%lib/FA4Plugin.so --load-pass-plugin=%lib/FA4Plugin.so

// Stock mlir-opt with the plugin does what fa4-opt does.
// RUN: %{opt} %examples/fp4_kv.mlir --pass-pipeline='builtin.module(fa4-decompose)' -o %t
// RUN: fa4-opt %examples/fp4_kv.mlir --fa4-decompose | diff - %t

// RUN: %{opt} %examples/fp4_kv.mlir --pass-pipeline='builtin.module(fa4-pipeline{chip=sm_90a})' -o %t
// RUN: fa4-opt %examples/fp4_kv.mlir --fa4-pipeline=chip=sm_90a | diff - %t

// The buffers that fa4 ops write to are freed.
// RUN: %{opt} %examples/backward.mlir --one-shot-bufferize=bufferize-function-boundaries \
// RUN:   --buffer-deallocation-pipeline | FileCheck %s
// CHECK:     fa4.on_buffers {{.*}} outs(%[[O:[a-z_0-9]+]], %[[LSE:[a-z_0-9]+]])
// CHECK-DAG: memref.dealloc %[[O]] :
// CHECK-DAG: memref.dealloc %[[LSE]] :

// RUN: %{opt} %s --verify-diagnostics

func.func @verified(%x: tensor<1x1x1x4xf16>) {
  // expected-error @+1 {{expected dim of query to be a multiple of 8}}
  %o = fa4.attention %x, %x, %x : (tensor<1x1x1x4xf16>, tensor<1x1x1x4xf16>, tensor<1x1x1x4xf16>) -> tensor<1x1x1x4xf16>
  return
}
