// Gives buffers in host memory copies on the device, for the length of a call.

#include "Context.h"
#include "Tensor.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <optional>
#include <vector>

using namespace fa4rt;

namespace {
/// A memref. It has a byte for each FP4 code, and its copy has half that.
struct Staged {
  Staged(int64_t element, int64_t rank, const int64_t *layout, bool isOutput)
      : sizes(layout + 2, layout + 2 + rank),
        strides(layout + 2 + rank, layout + 2 + 2 * rank), shape(sizes),
        isFp4(element == FA4RT_F4E2M1), isOutput(isOutput) {
    if (isFp4)
      shape.back() /= 2;
    fa4rt_reserve(&tensor, element, rank, shape.data(), &bytes);
    tensor.device = {kDLCUDA, 0};
    start = reinterpret_cast<uint8_t *>(layout[0]) +
            layout[1] * getElementBytes(tensor);
  }

  /// Calls `visit` with each element, in row-major order.
  template <typename Visit>
  void forEach(Visit &&visit, uint8_t *first, size_t axis = 0) const {
    if (axis == sizes.size())
      return visit(first);
    for (int64_t i = 0; i < sizes[axis]; ++i)
      forEach(visit, first + i * strides[axis] * getElementBytes(tensor),
              axis + 1);
  }

  std::vector<uint8_t> gather() const {
    std::vector<uint8_t> dense(bytes);
    size_t count = 0, width = getElementBytes(tensor);
    forEach(
        [&](const uint8_t *element) {
          if (isFp4)
            dense[count / 2] |= (*element & 0xf) << count % 2 * 4;
          else
            std::memcpy(&dense[count * width], element, width);
          ++count;
        },
        start);
    return dense;
  }

  void scatter(const std::vector<uint8_t> &dense) const {
    size_t count = 0, width = getElementBytes(tensor);
    forEach(
        [&](uint8_t *element) {
          if (isFp4)
            *element = dense[count / 2] >> count % 2 * 4 & 0xf;
          else
            std::memcpy(element, &dense[count * width], width);
          ++count;
        },
        start);
  }

  std::vector<int64_t> sizes, strides, shape;
  bool isFp4, isOutput;
  uint8_t *start;
  DLTensor tensor{};
  size_t bytes = 0;
};

struct Call {
  explicit Call(const Driver &driver) : driver(driver), context(driver) {}

  const Driver &driver;
  ScopedContext context;
  std::deque<Staged> buffers;
  std::vector<uintptr_t> allocations;
};
} // namespace

/// A call does not return before it has finished, so a thread has only one.
static thread_local std::optional<Call> call;

static int begin() {
  if (call)
    return FA4_SUCCESS;
  const Driver *driver;
  if (int status = Driver::getCurrent(driver))
    return status;
  return call.emplace(*driver).context.enter(0);
}

static int allocate(void *&memory, size_t bytes) {
  uintptr_t address = 0;
  if (bytes > 0) {
    if (int status =
            call->driver.call(call->driver.cuMemAlloc_v2, &address, bytes))
      return status;
    call->allocations.push_back(address);
  }
  memory = reinterpret_cast<void *>(address);
  return FA4_SUCCESS;
}

/// The CPU would crash on it, or read it only by luck.
static int refuseDeviceMemory(const Staged &staged) {
  constexpr int kAttributes[] = {/*memory type=*/2, /*is managed=*/8};
  constexpr unsigned kDevice = 2;
  unsigned type = 0, isManaged = 0;
  void *values[] = {&type, &isManaged};
  if (int status = call->driver.call(call->driver.cuPointerGetAttributes, 2U,
                                     kAttributes, values,
                                     reinterpret_cast<uintptr_t>(staged.start)))
    return status;
  if (type != kDevice || isManaged)
    return FA4_SUCCESS;
  return invalidArgument("a buffer must be in host memory, got device memory; "
                         "compile with abi=device");
}

int fa4rt_stage(DLTensor **tensor, int64_t element, int64_t rank,
                const int64_t *layout, int64_t isOutput) {
  if (int status = begin())
    return status;
  Staged &staged =
      call->buffers.emplace_back(element, rank, layout, isOutput != 0);
  *tensor = &staged.tensor;
  if (int status = allocate(staged.tensor.data, staged.bytes))
    return status;
  if (staged.bytes == 0)
    return FA4_SUCCESS;
  if (int status = refuseDeviceMemory(staged); status || isOutput)
    return status;
  return call->driver.call(call->driver.cuMemcpyHtoD_v2,
                           getAddress(staged.tensor), staged.gather().data(),
                           staged.bytes);
}

int fa4rt_stage_workspace(void **workspace, const size_t *bytes) {
  return allocate(*workspace, *bytes);
}

int fa4rt_unstage() {
  const Driver &driver = call->driver;
  for (const Staged &staged : call->buffers) {
    if (!staged.isOutput || staged.bytes == 0)
      continue;
    std::vector<uint8_t> dense(staged.bytes);
    if (int status = driver.call(driver.cuMemcpyDtoH_v2, dense.data(),
                                 getAddress(staged.tensor), staged.bytes))
      return status;
    staged.scatter(dense);
  }
  for (uintptr_t address : call->allocations)
    if (int status = driver.call(driver.cuMemFree_v2, address))
      return status;
  call.reset();
  return FA4_SUCCESS;
}

int fa4rt_exit_on_error(int status, const char *place) {
  if (status == FA4_SUCCESS)
    return status;
  std::fprintf(stderr, "%s: error: %s\n", place, fa4_last_error());
  call.reset();
  std::exit(EXIT_FAILURE);
}
