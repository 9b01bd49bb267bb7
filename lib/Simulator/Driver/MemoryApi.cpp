//===- MemoryApi.cpp - Entry points for device memory ---------------------===//

#include "Driver/Driver.h"

#include <cstring>

using namespace fa4sim;

namespace {

uint8_t *deviceBytes(Driver &driver, uint64_t address, size_t bytes) {
  if (!driver.global.contains(address, bytes))
    fail(Status::InvalidValue, "the ", bytes, " bytes at ", hex(address),
         " are not all device memory");
  return driver.global.access(address, bytes);
}

template <typename T>
Status fill(const char *entryPoint, uint64_t address, T value, size_t count) {
  return enterDriver(entryPoint, Needs::Context, [&](Driver &driver) {
    if (address % sizeof(T) || count > SIZE_MAX / sizeof(T))
      fail(Status::InvalidValue, "cannot set ", count, " values of ", sizeof(T),
           " bytes at ", hex(address));
    if (count)
      std::fill_n(reinterpret_cast<T *>(
                      deviceBytes(driver, address, count * sizeof(T))),
                  count, value);
  });
}

} // namespace

FA4SIM_EXPORT cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  return enterDriver(__func__, Needs::Context, [&](Driver &driver) {
    uint64_t &result = dereference(address, "dptr");
    if (!bytes)
      fail(Status::InvalidValue, "cannot allocate 0 bytes");
    auto buffer = std::make_unique<DeviceBuffer>(driver.global, bytes, 256);
    std::memset(buffer->data(), poisonByte, bytes);
    result = buffer->address();
    driver.allocations[result] = std::move(buffer);
  });
}

FA4SIM_EXPORT cuMemFree_v2(uint64_t address) {
  return enterDriver(__func__, Needs::Init, [&](Driver &driver) {
    if (address && !driver.allocations.erase(address))
      fail(Status::InvalidValue, hex(address), " is not an allocation");
  });
}

FA4SIM_EXPORT cuMemcpyHtoD_v2(uint64_t target, const void *source,
                              size_t bytes) {
  return enterDriver(__func__, Needs::Context, [&](Driver &driver) {
    if (bytes)
      std::memmove(deviceBytes(driver, target, bytes),
                   &dereference(static_cast<const char *>(source), "srcHost"),
                   bytes);
  });
}

FA4SIM_EXPORT cuMemcpyDtoH_v2(void *target, uint64_t source, size_t bytes) {
  return enterDriver(__func__, Needs::Context, [&](Driver &driver) {
    if (bytes)
      std::memmove(&dereference(static_cast<char *>(target), "dstHost"),
                   deviceBytes(driver, source, bytes), bytes);
  });
}

FA4SIM_EXPORT cuMemcpyDtoDAsync_v2(uint64_t target, uint64_t source,
                                   size_t bytes, void * /*stream*/) {
  return enterDriver(__func__, Needs::Context, [&](Driver &driver) {
    if (bytes)
      std::memmove(deviceBytes(driver, target, bytes),
                   deviceBytes(driver, source, bytes), bytes);
  });
}

FA4SIM_EXPORT cuMemsetD8_v2(uint64_t address, uint8_t value, size_t count) {
  return fill(__func__, address, value, count);
}

FA4SIM_EXPORT cuMemsetD32_v2(uint64_t address, uint32_t value, size_t count) {
  return fill(__func__, address, value, count);
}

FA4SIM_EXPORT cuMemsetD8Async(uint64_t address, uint8_t value, size_t count,
                              void * /*stream*/) {
  return fill(__func__, address, value, count);
}

FA4SIM_EXPORT cuMemsetD32Async(uint64_t address, uint32_t value, size_t count,
                               void * /*stream*/) {
  return fill(__func__, address, value, count);
}
