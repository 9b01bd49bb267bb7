// RUN: fa4-opt %s --split-input-file --fa4-outline=abi=device --verify-diagnostics | FileCheck %s

!x = tensor<1x?x2x64xbf16>

// The ABI is the same with or without other ops, and a stream spares the wait.
// CHECK-LABEL: func.func @bare(
// CHECK-NOT:   gpu.wait [
// CHECK:       gpu.alloc async
// CHECK:       call @bare_attention_on_device(
// CHECK-NOT:   gpu.wait [
// CHECK:       return
func.func @bare(%stream: !llvm.ptr {fa4.stream}, %x: !x) -> !x {
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
  return %o : !x
}

// -----

!m = memref<1x9x2x64xf16, strided<[2304, 256, 128, 2]>>
!t = tensor<1x9x2x64xf16>

// expected-note @+1 {{copy this buffer first}}
func.func @strided(%x: !m, %o: memref<1x9x2x64xf16>) {
  // expected-error @+1 {{expected each buffer to have a last stride of 1, but got 2}}
  fa4.on_buffers %x outs(%o) : (!m, memref<1x9x2x64xf16>) -> () {
  ^bb0(%a: !t):
    %b = fa4.attention %a, %a, %a : (!t, !t, !t) -> !t
    fa4.return %b : !t
  }
  return
}

// -----

!m = memref<1x9x2x64xf16>
!t = tensor<1x9x2x64xf16>

func.func @on_the_stack(%o: !m) {
  // expected-note @+1 {{it is allocated here}}
  %x = memref.alloca() : !m
  // expected-error @+1 {{expected all buffers of this op on the device, but one is in host memory}}
  fa4.on_buffers %x outs(%o) : (!m, !m) -> () {
  ^bb0(%a: !t):
    %b = fa4.attention %a, %a, %a : (!t, !t, !t) -> !t
    fa4.return %b : !t
  }
  return
}
