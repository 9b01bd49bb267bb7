// Calls the functions of updates.mlir, in place and not.

#include "fa4-c/Runtime.h"
#include "updates.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 4, COLUMNS = 4, WORDS = 2 * ROWS * COLUMNS };

static _Alignas(16) struct {
  int32_t x[WORDS], y[WORDS], z[WORDS], workspace[WORDS];
} memory;

static int64_t shape[] = {ROWS, COLUMNS};
static int64_t dense[] = {COLUMNS, 1}, padded[] = {2 * COLUMNS, 1};
static DLTensor x, y, z;

static DLTensor describe(void *data, int64_t *strides) {
  return (DLTensor){data, {kDLCUDA, 0}, 2, {kDLInt, 32, 1}, shape, strides, 0};
}

static void reset(int64_t *xStrides) {
  for (int i = 0; i < WORDS; ++i) {
    memory.x[i] = 10 * (i / (int)xStrides[0]);
    memory.y[i] = memory.z[i] = -1;
  }
  x = describe(memory.x, xStrides);
  y = describe(memory.y, dense);
  z = describe(memory.z, dense);
}

static void printLastColumn(const char *name, const DLTensor *tensor) {
  printf(" %s =", name);
  for (int row = 0; row < ROWS; ++row)
    printf(" %d", ((int32_t *)tensor->data)[row * tensor->strides[0] + 3]);
}

static void report(const char *what, int status) {
  printf("%s:", what);
  if (status) {
    printf(" %d %s\n", status, fa4_last_error());
  } else {
    printLastColumn("x", &x);
    printLastColumn("y", &y);
    printLastColumn("z", &z);
    printf("\n");
  }
  reset(dense);
}

static void update(void) {
  report("copied", fa4_chain(NULL, &x, &y, NULL));
  DLTensor unstrided = describe(memory.x, NULL);
  report("in place", fa4_chain(NULL, &x, &unstrided, NULL));
  reset(padded);
  report("padded, in place", fa4_chain(NULL, &x, &x, NULL));
  reset(padded);
  report("padded, copied", fa4_chain(NULL, &x, &y, NULL));
  y = describe(memory.x, padded);
  report("other strides", fa4_chain(NULL, &x, &y, NULL));
  y.data = memory.x + COLUMNS;
  report("overlap", fa4_chain(NULL, &x, &y, NULL));
  x.data = NULL;
  report("null data", fa4_chain(NULL, &x, &y, NULL));

  report("fork", fa4_fork(NULL, &x, &y, &z, NULL));
  report("fork, last in place", fa4_fork(NULL, &x, &y, &x, NULL));
  report("fork, first in place", fa4_fork(NULL, &x, &x, &z, NULL));
  report("branch", fa4_branch(NULL, &x, &y, &z, NULL));
}

static void countSms(void) {
  int64_t extents[2] = {0};
  size_t bytes = 0;
  int status = fa4_per_sm_result_shapes(&x, extents);
  printf("shapes: %d, %d rows\n", status, (int)extents[0]);
  status = fa4_per_sm_workspace_bytes(&x, &bytes);
  printf("workspace: %d, %zu bytes\n", status, bytes);

  DLTensor placeholder = describe(NULL, NULL);
  fa4rt_set_load_only(1);
  report("load only", fa4_per_sm(NULL, &placeholder, &placeholder, NULL));
  fa4rt_set_load_only(0);
  report("per SM", fa4_per_sm(NULL, &x, &y, memory.workspace));
}

int main(int argc, char **argv) {
  if (argc != 2)
    return EXIT_FAILURE;
  int (*registerMemory)(const void *, size_t);
  *(void **)&registerMemory =
      dlsym(dlopen(argv[1], RTLD_NOW), "fa4sim_register_memory");
  registerMemory(&memory, sizeof(memory));
  reset(dense);
  countSms();
  update();
  return EXIT_SUCCESS;
}
