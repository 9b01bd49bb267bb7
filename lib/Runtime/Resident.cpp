#include "Resident.h"

using namespace fa4rt;

/// Uses a stream of its own, since any other may be busy or being captured.
static int fill(const Driver &driver, uintptr_t block, const void *contents,
                size_t bytes) {
  constexpr unsigned kNonBlocking = 1;
  void *stream;
  if (int status = driver.call(driver.cuStreamCreate, &stream, kNonBlocking))
    return status;
  int status =
      contents ? driver.call(driver.cuMemcpyHtoDAsync_v2, block, contents,
                             bytes, stream)
               : driver.check(driver.cuMemsetD8Async(block, 0, bytes, stream),
                              "cuMemsetD8Async");
  if (status == FA4_SUCCESS)
    status = driver.call(driver.cuStreamSynchronize, stream);
  int destroyed = driver.call(driver.cuStreamDestroy_v2, stream);
  return status ? status : destroyed;
}

static int allocate(const Driver &driver, const void *contents, size_t bytes,
                    uintptr_t &address) {
  uintptr_t block;
  if (int status = driver.call(driver.cuMemAlloc_v2, &block, bytes))
    return status;
  if (int status = fill(driver, block, contents, bytes)) {
    driver.cuMemFree_v2.function(block);
    return status;
  }
  address = block;
  return FA4_SUCCESS;
}

int fa4rt::allocateResident(const Driver &driver, const void *contents,
                            size_t bytes, uintptr_t &address) {
  // In any other mode, allocating would spoil a capture that is under way.
  constexpr int kRelaxedCapture = 2;
  int mode = kRelaxedCapture;
  if (int status = driver.call(driver.cuThreadExchangeStreamCaptureMode, &mode))
    return status;
  int status = allocate(driver, contents, bytes, address);
  driver.cuThreadExchangeStreamCaptureMode.function(&mode);
  return status;
}
