// RUN: fa4-opt %s --fa4-pipe-stream-columns | FileCheck %s

!wide = tensor<128x48xf32>
!half = tensor<128x48xf16>
!sums = !fa4_pipe.channel<!wide, tensor>
!sum = !fa4_pipe.slot<!wide, tensor>

// CHECK-LABEL: @chain
// CHECK:      %[[O:.+]] = fa4_pipe.slot %o
// CHECK:      fa4_pipe.acquire %[[OUT:.+]] :
// CHECK-NEXT: %[[A:.+]] = fa4_pipe.read %[[O]] : {{.*}} -> tensor<128x32xf32>
// CHECK-NEXT: %[[B:.+]] = fa4_tile.convert %[[A]]
// CHECK-NEXT: fa4_pipe.write %[[B]], %[[OUT]] :
// CHECK-NEXT: %[[C:.+]] = fa4_pipe.read %[[O]] column 32 : {{.*}} -> tensor<128x16xf32>
// CHECK-NEXT: %[[D:.+]] = fa4_tile.convert %[[C]]
// CHECK-NEXT: fa4_pipe.write %[[D]], %[[OUT]] column 32 :
// CHECK-NEXT: fa4_pipe.release %[[O]]
fa4_tile.kernel @chain() {
  %os = fa4_pipe.ring ["o"] depth 1 : !sums
  %outs = fa4_pipe.ring ["out"] depth 1 : !fa4_pipe.channel<!half, shared>
  fa4_pipe.role "r" warps 4 registers 64 {
    %i = fa4_tile.work_item
    %o = fa4_pipe.slot %os[%i] : !sums
    %out = fa4_pipe.slot %outs[%i] : !fa4_pipe.channel<!half, shared>
    %t = fa4_pipe.read %o : !sum -> !wide
    fa4_pipe.release %o after threads : !sum
    %h = fa4_tile.convert %t : !wide -> !half
    fa4_pipe.acquire %out : !fa4_pipe.slot<!half, shared>
    fa4_pipe.write %h, %out : !half -> !fa4_pipe.slot<!half, shared>
  }
}

// The acquire waits for this very release, so the read cannot move past it.
// CHECK-LABEL: @over_its_source
// CHECK:      %[[S:.+]] = fa4_pipe.read {{.*}} -> tensor<128x48xf32>
// CHECK-NEXT: fa4_pipe.release
// CHECK-NEXT: fa4_pipe.acquire
// CHECK-NEXT: fa4_tile.slice %[[S]] column 0
// CHECK:      fa4_tile.slice %[[S]] column 32
fa4_tile.kernel @over_its_source() {
  %ss, %ps = fa4_pipe.ring ["s", "p"] depth 1 in_place : !sums, !fa4_pipe.channel<!half, tensor>
  fa4_pipe.role "r" warps 4 registers 64 {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %ss[%i] : !sums
    %p = fa4_pipe.slot %ps[%i] : !fa4_pipe.channel<!half, tensor>
    %t = fa4_pipe.read %s : !sum -> !wide
    fa4_pipe.release %s after threads : !sum
    %h = fa4_tile.convert %t : !wide -> !half
    fa4_pipe.acquire %p : !fa4_pipe.slot<!half, tensor>
    fa4_pipe.write %h, %p : !half -> !fa4_pipe.slot<!half, tensor>
  }
}

// 32 columns are 16 bytes of codes and 2 scales.
// CHECK-LABEL: @dequantize
// CHECK:      %[[I:.+]] = fa4_tile.work_item
// CHECK:      fa4_tile.store "y" %{{.+}}, %{{.+}}[%[[I]], %[[I]]]
// CHECK-NEXT: %[[CODES:.+]] = fa4_tile.slice %{{.+}} column 16 : tensor<128x32xi8> -> tensor<128x16xi8>
// CHECK-NEXT: %[[SCALES:.+]] = fa4_tile.slice %{{.+}} column 2 : tensor<128x4xf8E4M3FN> -> tensor<128x2xf8E4M3FN>
// CHECK-NEXT: %[[W:.+]] = fa4_tile.dequantize "w" %[[CODES]], %[[SCALES]]
// CHECK:      %[[NEXT:.+]] = arith.addi %[[I]], %c32_i32
// CHECK-NEXT: fa4_tile.store "y" %[[W]], %{{.+}}[%[[I]], %[[NEXT]]]
fa4_tile.kernel @dequantize(%y: !fa4_tile.view<?x?xf16>) {
  fa4_pipe.role "r" warps 4 registers 64 {
    %i = fa4_tile.work_item
    %codes = arith.constant dense<1> : tensor<128x32xi8>
    %scales = arith.constant dense<1.0> : tensor<128x4xf8E4M3FN>
    %w = fa4_tile.dequantize "w" %codes, %scales : tensor<128x32xi8>, tensor<128x4xf8E4M3FN> -> tensor<128x64xf16>
    fa4_tile.store "y" %w, %y[%i, %i] axis 0 : tensor<128x64xf16> -> !fa4_tile.view<?x?xf16>
  }
}
