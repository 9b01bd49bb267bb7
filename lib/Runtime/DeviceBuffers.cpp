// Describes a host compiler's device memrefs and stream to a compiled function.

#include "Context.h"
#include "Tensor.h"

using namespace fa4rt;

int fa4rt_find_device(void *stream, int64_t *device) {
  const Driver *driver;
  if (int status = Driver::getCurrent(driver))
    return status;
  // The default streams have these handles, and belong to the current context.
  bool isDefault = reinterpret_cast<uintptr_t>(stream) <= 2;
  CUcontext context = nullptr;
  if (int status = isDefault
                       ? driver->check(driver->cuCtxGetCurrent(&context),
                                       "cuCtxGetCurrent")
                       : driver->call(driver->cuStreamGetCtx, stream, &context))
    return status;
  *device = 0;
  if (!context)
    return FA4_SUCCESS;

  if (int status = driver->check(driver->cuCtxPushCurrent_v2(context),
                                 "cuCtxPushCurrent"))
    return status;
  CUdevice found = 0;
  int status = driver->check(driver->cuCtxGetDevice(&found), "cuCtxGetDevice");
  driver->cuCtxPopCurrent_v2(&context);
  *device = found;
  return status;
}

/// Counts the offset, the last extent and the other strides in pairs of codes.
static int packCodes(int64_t &offset, DLTensor &tensor) {
  int last = tensor.ndim - 1;
  bool isWhole = offset % 2 == 0;
  for (int axis = 0; axis < last; ++axis) {
    isWhole &= tensor.strides[axis] % 2 == 0 || tensor.shape[axis] <= 1;
    tensor.strides[axis] /= 2;
  }
  offset /= 2;
  tensor.shape[last] /= 2;
  return isWhole
             ? FA4_SUCCESS
             : invalidArgument("each row of FP4 must start at a whole byte");
}

int fa4rt_describe(DLTensor *tensor, int64_t element, int64_t rank,
                   int64_t *layout, int64_t device) {
  size_t bytes = 0;
  if (int status = fa4rt_reserve(tensor, element, rank, layout + 2, &bytes))
    return status;
  tensor->data = reinterpret_cast<void *>(layout[0]);
  tensor->device = {kDLCUDA, static_cast<int32_t>(device)};
  tensor->strides = layout + 2 + rank;
  if (element == FA4RT_F4E2M1)
    if (int status = packCodes(layout[1], *tensor))
      return status;
  tensor->byte_offset = layout[1] * getElementBytes(*tensor);
  return FA4_SUCCESS;
}
