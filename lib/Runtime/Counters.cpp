#include "Counters.h"

#include "Resident.h"

using namespace fa4rt;

constexpr size_t kCounterBytes = 16, kBlockBytes = size_t{1} << 20;
constexpr size_t kHalf = kBlockBytes / kCounterBytes / 2;

int Counters::reserve() {
  return block ? FA4_SUCCESS
               : allocateResident(driver, /*contents=*/nullptr, kBlockBytes,
                                  block);
}

int Counters::get(void *stream, uintptr_t &address) {
  int isCapturing;
  if (int status =
          driver.call(driver.cuStreamIsCapturing, stream, &isCapturing))
    return status;
  size_t index = isCapturing ? kHalf + captures++ % kHalf : launches++ % kHalf;
  address = block + index * kCounterBytes;
  return FA4_SUCCESS;
}
