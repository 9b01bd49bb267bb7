/* Calls an exported SDPA. The arguments are the shapes of Q and of K. Q, K and
 * V come from the standard input, and the result goes to the standard output.
 */

#include "block.h"

#include <stdio.h>
#include <stdlib.h>

/* The simulator's, which has the driver's names. */
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuMemAlloc_v2(void **address, size_t bytes);
int cuMemcpyHtoD_v2(void *target, const void *source, size_t bytes);
int cuMemcpyDtoH_v2(void *target, void *source, size_t bytes);

static void require(int holds, const char *what) {
  if (!holds) {
    fprintf(stderr, "%s failed: %s\n", what, fa4_last_error());
    exit(1);
  }
}

static size_t countBytes(const int64_t *shape) {
  return 2 * (size_t)(shape[0] * shape[1] * shape[2] * shape[3]);
}

static DLTensor allocate(int64_t *shape) {
  DLTensor tensor = {.device = {kDLCUDA, 0},
                     .ndim = 4,
                     .dtype = {kDLBfloat, 16, 1},
                     .shape = shape};
  require(!cuMemAlloc_v2(&tensor.data, countBytes(shape)), "allocating");
  return tensor;
}

static char staged[1 << 20];

static DLTensor upload(int64_t *shape) {
  DLTensor tensor = allocate(shape);
  require(fread(staged, countBytes(shape), 1, stdin) == 1, "reading");
  require(!cuMemcpyHtoD_v2(tensor.data, staged, countBytes(shape)),
          "uploading");
  return tensor;
}

int main(int argc, char **argv) {
  int64_t sizes[8];
  require(argc == 9, "parsing");
  for (int i = 0; i < 8; ++i)
    sizes[i] = atoll(argv[i + 1]);
  void *context, *workspace = NULL;
  require(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) &&
              !cuCtxSetCurrent(context),
          "starting");

  DLTensor q = upload(sizes), k = upload(sizes + 4), v = upload(sizes + 4);
  DLTensor out = allocate(sizes);
  size_t bytes;
  require(!fa4_block_workspace_bytes(&q, &k, &v, &bytes),
          "sizing the workspace");
  require(!bytes || !cuMemAlloc_v2(&workspace, bytes), "allocating");
  require(!fa4_block(NULL, &q, &k, &v, &out, workspace), "the call");
  require(!cuMemcpyDtoH_v2(staged, out.data, countBytes(sizes)), "downloading");
  return fwrite(staged, countBytes(sizes), 1, stdout) != 1;
}
