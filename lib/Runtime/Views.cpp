// Turns slices, transposes and reshapes into strides.

#include "Error.h"
#include "Tensor.h"

using namespace fa4rt;

static int64_t getStride(const DLTensor &tensor, int64_t axis) {
  return getStrideBytes(tensor, axis) / getElementBytes(tensor);
}

/// Wraps around rather than overflow on strides that no memory could have.
static int64_t times(int64_t x, int64_t y) {
  return static_cast<int64_t>(static_cast<uint64_t>(x) * y);
}

static void begin(DLTensor &view, int64_t rank, int64_t *layout,
                  const DLTensor &source) {
  view = source;
  view.ndim = static_cast<int>(rank);
  view.shape = layout;
  view.strides = layout + rank;
}

static bool isWithin(int64_t offset, int64_t size, int64_t step,
                     int64_t extent) {
  __int128 last = offset + __int128{size - 1} * step;
  return size == 0 || (size > 0 && offset >= 0 && offset < extent &&
                       last >= 0 && last < extent);
}

int fa4rt_slice(DLTensor *view, const char *name, int64_t rank, int64_t *layout,
                const DLTensor *source, const int64_t *ranges,
                const int64_t *axes) {
  begin(*view, rank, layout, *source);
  for (int64_t axis = 0; axis < source->ndim; ++axis) {
    const int64_t *range = ranges + 3 * axis;
    if (!isWithin(range[0], range[1], range[2], source->shape[axis]))
      return invalidArgument(name, " must lie within the ", source->shape[axis],
                             " elements of axis ", axis, ", got ", range[1],
                             " from ", range[0], " in steps of ", range[2]);
    view->byte_offset += times(range[0], getStrideBytes(*source, axis));
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t *range = ranges + 3 * axes[axis];
    view->shape[axis] = range[1];
    view->strides[axis] = times(range[2], getStride(*source, axes[axis]));
  }
  return FA4_SUCCESS;
}

/// Negative if an extent is, or if the count overflows.
static int64_t countElements(const DLTensor &tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.ndim; ++axis)
    if (tensor.shape[axis] < 0 ||
        __builtin_mul_overflow(count, tensor.shape[axis], &count))
      return -1;
  return count;
}

int fa4rt_reshape(DLTensor *view, const char *name, int64_t rank,
                  int64_t *layout, const DLTensor *source) {
  begin(*view, rank, layout, *source);
  int64_t count = countElements(*source);
  if (count < 0 || countElements(*view) != count)
    return invalidArgument(name, " must have ", count, " elements, got ",
                           countElements(*view));
  if (count == 0 || !source->strides) {
    view->strides = nullptr;
    return FA4_SUCCESS;
  }

  // From the inside out, each axis takes its elements from an evenly spaced
  // run.
  int64_t next = source->ndim, run = 1, stride = 1;
  for (int64_t axis = rank; axis-- > 0;) {
    while (run % view->shape[axis] != 0) {
      int64_t own = getStride(*source, --next);
      if (source->shape[next] == 1)
        continue;
      if (run == 1)
        stride = own;
      else if (own != times(stride, run))
        return invalidArgument(name, " joins axis ", next,
                               " to the next, so its stride must be ",
                               times(stride, run), " elements, got ", own);
      run *= source->shape[next];
    }
    view->strides[axis] = stride;
    stride = times(stride, view->shape[axis]);
    run /= view->shape[axis];
  }
  return FA4_SUCCESS;
}
