// A lowered kernel that passes a value through shared memory.
gpu.module @fa4_kernels [#nvvm.target<chip = "sm_90a", features = "+ptx86", verifyTarget = false>] {
  llvm.mlir.global external @shared() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>
  llvm.func @swap(%data: !llvm.ptr<1>) attributes {nvvm.kernel} {
    %thread = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !llvm.ptr<3>
    %slot = llvm.getelementptr %shared[%thread] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i32
    llvm.store %thread, %slot : i32, !llvm.ptr<3>
    nvvm.barrier0
    %first = llvm.load %shared : !llvm.ptr<3> -> i32
    llvm.store %first, %data : i32, !llvm.ptr<1>
    llvm.return
  }
}
