// RUN: fa4-opt %s --emit=ptx --line-info -o %t.ptx
// RUN: FileCheck %s < %t.ptx
// RUN: ptxas --gpu-name sm_90a %t.ptx -o /dev/null

// Embedded PTX always has lines, and they come off without a trace.
// RUN: fa4-opt %s --emit=ptx -o %t.plain.ptx
// RUN: not grep -F .loc %t.plain.ptx
// RUN: fa4-opt %s --fa4-embed-kernels=cubin=false -o %t.embedded.mlir
// RUN: fa4-opt %t.embedded.mlir --emit=ptx --line-info | cmp - %t.ptx
// RUN: fa4-opt %t.embedded.mlir --emit=ptx | cmp - %t.plain.ptx

// RUN: not fa4-opt %s --emit=cubin --line-info 2>&1 | FileCheck %s --check-prefix=FLAG
// RUN: not fa4-opt %s --line-info 2>&1 | FileCheck %s --check-prefix=FLAG
// FLAG: error: --line-info needs --emit=ptx

gpu.module @kernels [#nvvm.target<chip = "sm_90a", features = "+ptx86">] {
  llvm.func internal @helper() attributes {always_inline} {
    nvvm.pmevent id = 5
    llvm.return
  }

  // CHECK: .entry k
  llvm.func @k() attributes {nvvm.kernel} {
    // CHECK:      .loc [[HERE:[0-9]+]] [[@LINE+2]] 5
    // CHECK-NEXT: pmevent.mask 2;
    nvvm.pmevent id = 1
    // CHECK:      .loc [[ODD:[0-9]+]] 7 3
    // CHECK-NEXT: pmevent.mask 4;
    nvvm.pmevent id = 2 loc("a\22;\0Atrap; \\ 5% \C3\A9.mlir":7:3)
    // CHECK:      .loc [[MODEL:[0-9]+]] 8 1
    // CHECK-NEXT: pmevent.mask 8;
    nvvm.pmevent id = 3 loc(fused["layer"(callsite("model.py":8:1 at "main.py":1:1)), "x":2:2])
    // CHECK:      .loc {{[0-9]+}} 0 0
    // CHECK-NEXT: pmevent.mask 16;
    nvvm.pmevent id = 4 loc(unknown)
    // CHECK:      .loc [[HERE]] 18 5
    // CHECK-NEXT: pmevent.mask 32;
    llvm.call @helper() : () -> ()
    llvm.return
  }
}
// CHECK-DAG: .file [[HERE]] "{{.*}}line-info.mlir"
// CHECK-DAG: .file [[ODD]] "a%22;%0Atrap; %5C 5%25 %C3%A9.mlir"
// CHECK-DAG: .file [[MODEL]] "model.py"

func.func @f(%n: index, %x: tensor<8xf32>) {
  %0 = fa4_host.launch @kernels::@k items(%n) outs(%x : tensor<8xf32>)
  return
}
