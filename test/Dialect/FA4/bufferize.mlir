// DEFINE: %{bufferize} = --one-shot-bufferize="bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"
// RUN: fa4-opt %s %{bufferize} --canonicalize --emit-bytecode | fa4-opt | fa4-opt | FileCheck %s

!x = tensor<1x?x2x64xbf16>
!codes = tensor<1x?x2x64xf8E4M3FN>

// CHECK-LABEL: @captures
// CHECK:       %[[O:.*]] = memref.alloc(%{{.*}}) {{.*}} memref<1x?x2x64xbf16>
// CHECK-NEXT:  fa4.on_buffers %arg0, %arg1 outs(%[[O]]) :
// CHECK-NEXT:  ^bb0(%[[X:.*]]: tensor<1x?x2x64xbf16>, %[[SLOPES:.*]]: tensor<2xf32>):
// CHECK-NEXT:    fa4.attention %[[X]], %[[X]], %[[X]]
// CHECK:           tensor.extract %[[SLOPES]]
// CHECK:         fa4.return %output
// CHECK:       return %[[O]]
func.func @captures(%x: !x, %slopes: tensor<2xf32>) -> !x {
  %o, %unused = fa4.attention %x, %x, %x : (!x, !x, !x) -> (!x, tensor<1x2x?xf32>)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %head = arith.index_cast %h : i32 to index
    %slope = tensor.extract %slopes[%head] : tensor<2xf32>
    %scaled = arith.mulf %s, %slope : f32
    fa4.yield %scaled : f32
  }
  return %o : !x
}

// Dequantizing stays fused, so the codes are copied before they are overwritten.
// CHECK-LABEL: @fused
// CHECK:       %[[COPY:.*]] = memref.alloc
// CHECK:       memref.copy %arg1, %[[COPY]]
// CHECK:       memref.store %arg3, %arg1
// CHECK:       fa4.on_buffers %arg0, %[[COPY]], %arg2
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    %[[KV:.*]] = fa4.dequantize
// CHECK-NEXT:    fa4.attention %{{.*}}, %[[KV]], %[[KV]]
func.func @fused(%q: !x, %codes: !codes, %global: tensor<f32>, %code: f8E4M3FN) -> (!x, !codes) {
  %c0 = arith.constant 0 : index
  %kv = fa4.dequantize %codes, %global : (!codes, tensor<f32>) -> !x
  %changed = tensor.insert %code into %codes[%c0, %c0, %c0, %c0] : !codes
  %o = fa4.attention %q, %kv, %kv : (!x, !x, !x) -> !x
  return %o, %changed : !x, !codes
}

// The values are changed in place, so the codes no longer stand for them.
// CHECK-LABEL: @changed
// CHECK:       fa4.on_buffers %arg1, %arg2 outs(%[[KV:[a-z_0-9]+]])
// CHECK:       memref.store %arg3, %[[KV]]
// CHECK:       fa4.on_buffers %arg0, %[[KV]] outs
func.func @changed(%q: !x, %codes: !codes, %global: tensor<f32>, %value: bf16) -> !x {
  %c0 = arith.constant 0 : index
  %old = fa4.dequantize %codes, %global : (!codes, tensor<f32>) -> !x
  %kv = tensor.insert %value into %old[%c0, %c0, %c0, %c0] : !x
  %o = fa4.attention %q, %kv, %kv : (!x, !x, !x) -> !x
  return %o : !x
}
