// Calls prefill.mlir, compiled ahead of time. See docs/c-abi.md.

#include "prefill.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 4, HEADS = 32, KV_HEADS = 8, DIM = 128 };

static uint16_t queries[TOKENS][HEADS][DIM], output[TOKENS][HEADS][DIM];
static uint16_t values[TOKENS][KV_HEADS][DIM];
static float logSums[HEADS][TOKENS];

static void *driver;

// A real program has its own allocator. This one asks whichever driver fa4
// uses.
#define CUDA(name, ...)                                                        \
  check(((int (*)())dlsym(driver, #name))(__VA_ARGS__), #name)

static void check(int status, const char *what) {
  if (status != 0) {
    fprintf(stderr, "%s failed with %d\n", what, status);
    exit(1);
  }
}

static DLTensor upload(const void *data, size_t bytes, int64_t *shape) {
  void *memory;
  CUDA(cuMemAlloc_v2, &memory, bytes);
  CUDA(cuMemcpyHtoD_v2, memory, data, bytes);
  return (DLTensor){memory, {kDLCUDA, 0}, 4, {kDLBfloat, 16, 1},
                    shape,  NULL,         0};
}

// A bfloat16 is the upper half of a float.
typedef union {
  float value;
  uint32_t bits;
} Float;

int main(void) {
  driver = dlopen(getenv("FA4_DRIVER") ? getenv("FA4_DRIVER") : "libcuda.so.1",
                  RTLD_NOW);
  check(!driver, "loading the CUDA driver");
  void *context;
  CUDA(cuInit, 0);
  CUDA(cuDevicePrimaryCtxRetain, &context, 0);
  CUDA(cuCtxSetCurrent, context);

  // With queries of zero, each token gets the mean of the values up to its own.
  for (int token = 0; token < TOKENS; ++token)
    values[token][0][0] = (Float){.value = (float)token}.bits >> 16;
  int64_t shape[] = {1, TOKENS, HEADS, DIM},
          kvShape[] = {1, TOKENS, KV_HEADS, DIM};
  DLTensor q = upload(queries, sizeof queries, shape);
  DLTensor kv = upload(values, sizeof values, kvShape);
  DLTensor out = upload(output, sizeof output, shape);
  DLTensor lse = upload(logSums, sizeof logSums, (int64_t[]){1, HEADS, TOKENS});
  lse.ndim = 3;
  lse.dtype = (DLDataType){kDLFloat, 32, 1};

  if (fa4_prefill(/*stream=*/NULL, &q, &kv, &kv, &out, &lse,
                  /*workspace=*/NULL)) {
    fprintf(stderr, "%s\n", fa4_last_error());
    return 1;
  }
  CUDA(cuMemcpyDtoH_v2, output, out.data, sizeof output);
  for (int token = 0; token < TOKENS; ++token)
    printf("%g\n", (Float){.bits = (uint32_t)output[token][0][0] << 16}.value);
  return 0;
}
