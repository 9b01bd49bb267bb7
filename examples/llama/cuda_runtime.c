// The few functions that upstream's GPU lowering calls. Debian's MLIR has no
// libmlir_cuda_runtime.so, and these also run on the simulator.

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static void *driver;

static void check(int status, const char *name) {
  if (status == 0)
    return;
  fprintf(stderr, "%s failed with CUDA error %d\n", name, status);
  exit(EXIT_FAILURE);
}

/// The driver's function `name`. Every argument that is passed fits a register.
static int (*find(const char *name))() {
  void *function = dlsym(driver, name);
  check(function ? 0 : -1, name);
  return (int (*)())function;
}

#define CUDA(name, ...) check(find(#name)(__VA_ARGS__), #name)

/// Loads the driver that fa4's runtime does, and makes the first GPU current.
static void enter(void) {
  static void *context;
  if (!driver) {
    const char *path = getenv("FA4_DRIVER");
    driver = dlopen(path && *path ? path : "libcuda.so.1", RTLD_NOW);
    check(driver ? 0 : -1, "loading the driver");
    CUDA(cuInit, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, 0);
  }
  CUDA(cuCtxSetCurrent, context);
}

void *mgpuModuleLoadJIT(const char *ptx, int optimizationLevel) {
  void *module;
  enter();
  CUDA(cuModuleLoadData, &module, ptx);
  return module;
}

/// It is called as the process exits, when the driver may be gone.
void mgpuModuleUnload(void *module) {}

void *mgpuModuleGetFunction(void *module, const char *name) {
  void *function;
  CUDA(cuModuleGetFunction, &function, module, name);
  return function;
}

void mgpuLaunchKernel(void *function, intptr_t gridX, intptr_t gridY,
                      intptr_t gridZ, intptr_t blockX, intptr_t blockY,
                      intptr_t blockZ, int32_t sharedBytes, void *stream,
                      void **parameters, void **extra) {
  if (gridX && gridY && gridZ)
    CUDA(cuLaunchKernel, function, gridX, gridY, gridZ, blockX, blockY, blockZ,
         sharedBytes, stream, parameters, extra);
}

void *mgpuStreamCreate(void) {
  const unsigned nonBlocking = 1;
  void *stream;
  enter();
  CUDA(cuStreamCreate, &stream, nonBlocking);
  return stream;
}

void mgpuStreamDestroy(void *stream) { CUDA(cuStreamDestroy_v2, stream); }
void mgpuStreamSynchronize(void *stream) { CUDA(cuStreamSynchronize, stream); }
void mgpuStreamWaitEvent(void *stream, void *event) {
  CUDA(cuStreamWaitEvent, stream, event, 0);
}

void *mgpuEventCreate(void) {
  const unsigned untimed = 2;
  void *event;
  CUDA(cuEventCreate, &event, untimed);
  return event;
}

void mgpuEventRecord(void *event, void *stream) {
  CUDA(cuEventRecord, event, stream);
}
void mgpuEventDestroy(void *event) { CUDA(cuEventDestroy_v2, event); }

void *mgpuMemAlloc(uint64_t bytes, void *stream, bool isHostShared) {
  void *memory = NULL;
  enter();
  if (bytes)
    CUDA(cuMemAlloc_v2, &memory, bytes);
  return memory;
}

/// The driver waits for what may still use the memory.
void mgpuMemFree(void *memory, void *stream) { CUDA(cuMemFree_v2, memory); }

void mgpuMemcpy(void *target, void *source, size_t bytes, void *stream) {
  CUDA(cuMemcpyAsync, target, source, bytes, stream);
}

// With use-generic-functions, `memref.alloc` calls these, and so is on the
// device too.

void *_mlir_memref_to_llvm_alloc(size_t bytes) {
  return mgpuMemAlloc(bytes, NULL, false);
}
void _mlir_memref_to_llvm_free(void *memory) { mgpuMemFree(memory, NULL); }
