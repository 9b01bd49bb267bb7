// Gives a launch's outputs the elements that they start with.

#include "Context.h"
#include "Error.h"
#include "LoadOnly.h"
#include "Tensor.h"

using namespace fa4rt;

/// The innermost axis on which `tensor` is not dense, or -1.
static int findGap(const DLTensor &tensor) {
  int64_t bytes = getElementBytes(tensor);
  for (int axis = tensor.ndim; axis-- > 0; bytes *= tensor.shape[axis])
    if (tensor.shape[axis] > 1 && getStrideBytes(tensor, axis) != bytes)
      return axis;
  return -1;
}

int fa4rt_clear(const DLTensor *tensor, const char *name, void *stream) {
  if (isEmpty(*tensor) || isLoadOnly())
    return FA4_SUCCESS;
  if (int status = checkDevice(*tensor, name, *tensor, name))
    return status;
  if (int axis = findGap(*tensor); axis >= 0)
    return invalidArgument(name, " must be dense, got a gap on axis ", axis);

  const Driver *driver;
  if (int status = Driver::getCurrent(driver))
    return status;
  ScopedContext context(*driver);
  if (int status = context.enter(tensor->device.device_id))
    return status;
  return driver->check(driver->cuMemsetD8Async(getAddress(*tensor), 0,
                                               getDenseBytes(*tensor), stream),
                       "cuMemsetD8Async");
}

/// Both have one shape.
static bool isSameMemory(const DLTensor &a, const DLTensor &b) {
  for (int axis = 0; axis < a.ndim; ++axis)
    if (getKernelStride(a, axis) != getKernelStride(b, axis))
      return false;
  return getAddress(a) == getAddress(b);
}

static int checkCopy(const DLTensor &target, const char *targetName,
                     const DLTensor &source, const char *sourceName,
                     bool inPlace) {
  int sourceGap = findGap(source), targetGap = findGap(target);
  if (sourceGap >= 0 || targetGap >= 0)
    return invalidArgument(
        targetName, " starts as a copy of ", sourceName,
        ", so both must be dense, got a gap on axis ",
        sourceGap >= 0 ? sourceGap : targetGap, " of ",
        sourceGap >= 0 ? sourceName : targetName,
        inPlace ? "; pass the same tensor as the input and the output to "
                  "update it in place"
                : "");
  auto [low, high] = std::minmax({getAddress(target), getAddress(source)});
  if (high - low < getDenseBytes(source))
    return invalidArgument(targetName, " must not overlap part of ", sourceName,
                           ", got addresses ", high - low, " bytes apart");
  return FA4_SUCCESS;
}

int fa4rt_copy(const DLTensor *target, const char *targetName,
               const DLTensor *source, const char *sourceName, int64_t inPlace,
               void *stream) {
  if (isEmpty(*target) || isLoadOnly())
    return FA4_SUCCESS;
  if (int status = checkDevice(*source, sourceName, *source, sourceName))
    return status;
  if (int status = checkDevice(*target, targetName, *source, sourceName))
    return status;
  if (int status = checkLayout(*source, sourceName))
    return status;
  if (int status = checkLayout(*target, targetName))
    return status;
  if (isSameMemory(*target, *source))
    return inPlace
               ? FA4_SUCCESS
               : invalidArgument(targetName, " must not be the same tensor as ",
                                 sourceName,
                                 ", whose old elements the "
                                 "function still needs");
  if (int status = checkCopy(*target, targetName, *source, sourceName, inPlace))
    return status;

  const Driver *driver;
  if (int status = Driver::getCurrent(driver))
    return status;
  ScopedContext context(*driver);
  if (int status = context.enter(target->device.device_id))
    return status;
  return driver->call(driver->cuMemcpyDtoDAsync_v2, getAddress(*target),
                      getAddress(*source), getDenseBytes(*source), stream);
}
