#include "Counters.h"

using namespace fa4rt;

constexpr size_t kCounterBytes = 4, kBlockBytes = size_t{1} << 20;

int Counters::allocateIfFull() {
  if (next != end)
    return FA4_SUCCESS;
  // In any other mode, allocating would spoil a capture that is under way.
  constexpr int kRelaxedCapture = 2;
  int mode = kRelaxedCapture;
  if (int status = driver.call(driver.cuThreadExchangeStreamCaptureMode, &mode))
    return status;
  uintptr_t block;
  int status = driver.call(driver.cuMemAlloc_v2, &block, kBlockBytes);
  driver.cuThreadExchangeStreamCaptureMode.function(&mode);
  if (status == FA4_SUCCESS) {
    next = block;
    end = block + kBlockBytes;
  }
  return status;
}

int Counters::reserve() {
  std::lock_guard lock(mutex);
  return allocateIfFull();
}

int Counters::get(void *stream, uintptr_t &address) {
  int isCapturing;
  if (int status =
          driver.call(driver.cuStreamIsCapturing, stream, &isCapturing))
    return status;
  unsigned long long id = 0;
  if (!isCapturing)
    if (int status = driver.call(driver.cuStreamGetId, stream, &id))
      return status;

  std::lock_guard lock(mutex);
  if (auto known = ofStream.find(id); !isCapturing && known != ofStream.end()) {
    address = known->second;
    return FA4_SUCCESS;
  }
  if (int status = allocateIfFull())
    return status;
  if (int status =
          driver.check(driver.cuMemsetD8Async(next, 0, kCounterBytes, stream),
                       "cuMemsetD8Async"))
    return status;
  address = next;
  next += kCounterBytes;
  if (!isCapturing)
    ofStream[id] = address;
  return FA4_SUCCESS;
}

void Counters::discard(uintptr_t address) {
  std::lock_guard lock(mutex);
  for (auto entry = ofStream.begin(); entry != ofStream.end();)
    entry = entry->second == address ? ofStream.erase(entry) : std::next(entry);
}
