// RUN: fa4-opt %s --fa4-lower-kernels | FileCheck %s

// CHECK-LABEL: gpu.module @ours
// CHECK:       llvm.cond_br
gpu.module @ours {
  llvm.func @kernel(%leader: i1) {
    scf.if %leader {
      nvvm.barrier0
    }
    llvm.return
  }
}

// CHECK-LABEL: gpu.module @theirs
// CHECK:       gpu.func
// CHECK:       scf.if
gpu.module @theirs {
  gpu.func @kernel(%leader: i1) kernel {
    scf.if %leader {
      gpu.barrier
    }
    gpu.return
  }
}
