// The passes that turn host functions into C entry points.

#ifndef FA4_CONVERSION_HOSTTOLLVM_PASSES_TD
#define FA4_CONVERSION_HOSTTOLLVM_PASSES_TD

include "mlir/Pass/PassBase.td"

def OutlinePass : Pass<"fa4-outline", "ModuleOp"> {
  let summary = "Replace the fa4 ops among foreign ones by calls on memrefs";
  let description = [{
    Each op moves to a function of its own, which can become an entry point.
    `--fa4-convert-host-to-llvm` will define the callees. On device memory:

    ```mlir
    %bytes = func.call @f_attention_sizes(%stream, %x)
    %workspace, %t1 = gpu.alloc async [%t0] (%bytes) : memref<?xi8>
    func.call @f_attention_on_device(%stream, %x, %o, %workspace)
    %t2 = gpu.dealloc async [%t1] %workspace
    ```

    On host memory:

    ```mlir
    func.call @f_attention_on_host(%x, %o)
    ```
  }];
  let options = [
    Option<"abi", "abi", "::mlir::fa4::Abi", "::mlir::fa4::Abi::Inferred",
           "How fa4 ops are called", "::mlir::fa4::getAbiNames()">];
  let dependentDialects = ["arith::ArithDialect", "func::FuncDialect",
                           "bufferization::BufferizationDialect",
                           "gpu::GPUDialect", "LLVM::LLVMDialect",
                           "memref::MemRefDialect", "tensor::TensorDialect"];
}

def LowerKernelsPass : Pass<"fa4-lower-kernels", "gpu::GPUModuleOp"> {
  let summary = "Run upstream's conversions to LLVM on our kernels";
  let description = [{
    A module that holds a `gpu.func` is another compiler's, and is left alone.

    ```mlir
    // Before
    scf.if %leader { nvgpu.mbarrier.init ... }
    // After
    llvm.cond_br %leader, ^init, ^next
    ```
  }];
}

def IsolateEntryPointsPass : Pass<"fa4-isolate-entry-points", "ModuleOp"> {
  let summary = "Keep only what an object file can hold";
  let description = [{
    In an object file nothing is left to lower foreign ops. This pass reports
    each function that launches kernels but cannot become an entry point, and
    erases whatever is neither such a function nor one of their kernel modules.

    ```mlir
    // Before
    func.func @attend(...) { fa4_host.launch @kernels::@attention ... }
    func.func @other(...) { linalg.matmul ... }
    // After
    func.func @attend(...) { fa4_host.launch @kernels::@attention ... }
    ```
  }];
  let dependentDialects = ["host::HostDialect"];
}

def EmbedKernelsPass : Pass<"fa4-embed-kernels", "ModuleOp"> {
  let summary = "Compile the launched kernel modules to PTX and cubins";
  let description = [{
    ```mlir
    gpu.module @kernels [#target] { llvm.func @k ... }
    ```
    becomes
    ```mlir
    gpu.binary @kernels [#gpu.object<#target, assembly = "...">,
                         #gpu.object<#target, bin = "...">]
    ```
    Modules that no `fa4_host.launch` names are left alone.
  }];
  let options = [
    Option<"cubin", "cubin", "bool", "true",
           "Run ptxas. The simulator needs only the PTX">];
  let dependentDialects = ["gpu::GPUDialect"];
}

def ConvertHostToLLVMPass : Pass<"fa4-convert-host-to-llvm", "ModuleOp"> {
  let summary = "Turn functions that launch kernels into C entry points";
  let description = [{
    ```mlir
    func.func @f(%x: tensor<?xf32>) -> tensor<?xf32>
    ```
    becomes three functions that call the runtime of `fa4-c/Runtime.h`:
    ```c
    int fa4_f(void *stream, const DLTensor *x, const DLTensor *result,
              void *workspace);
    int fa4_f_result_shapes(const DLTensor *x, int64_t *shape);
    int fa4_f_workspace_bytes(const DLTensor *x, size_t *bytes);
    ```
    A launch writes a returned tensor straight to the caller's memory, and any
    other to the workspace. All shapes are checked before the first launch.
    Views become strides, and constant tensors are embedded.
    A result that starts as another tensor shares its memory or is copied, as
    `fa4_host.launch` describes.

    A function that holds foreign ops, or that is called, keeps its launches.
    One from `--fa4-outline` also gets its twins on memrefs.
  }];
  let dependentDialects = ["arith::ArithDialect", "host::HostDialect",
                           "LLVM::LLVMDialect", "memref::MemRefDialect"];
}

#endif // FA4_CONVERSION_HOSTTOLLVM_PASSES_TD
