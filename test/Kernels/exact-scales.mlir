// Quantized bytes are the same on every chip, so no scale comes from an approximate division.
// The simulator would not tell: it rounds those exactly.

// RUN: fa4-opt %s --chip=sm_90a --emit=ptx | FileCheck %s --implicit-check-not='{{(div|rcp)\.(full|approx)}}'
// RUN: fa4-opt %s --chip=sm_100a --emit=ptx | FileCheck %s --implicit-check-not='{{(div|rcp)\.(full|approx)}}'
// CHECK: div.rn.f32

!x = tensor<?x?x4x96xbf16>
!codes = tensor<?x?x4x96xf4E2M1FN>
!scales = tensor<?x?x4x6xf8E4M3FN>

func.func @by_token(%x: !x) -> tensor<?x4x?xf32> {
  %q:3 = fa4.quantize %x {search} : (!x) -> (!codes, !scales, tensor<?x4x?xf32>)
  return %q#2 : tensor<?x4x?xf32>
}

func.func @by_head(%x: !x) -> tensor<?x4xf32> {
  %q:3 = fa4.quantize %x : (!x) -> (!codes, !scales, tensor<?x4xf32>)
  return %q#2 : tensor<?x4xf32>
}

func.func @by_group(%x: !x) -> !x {
  %rounded = fa4.fake_quantize %x {format = "nvfp4"} : (!x) -> !x
  return %rounded : !x
}
