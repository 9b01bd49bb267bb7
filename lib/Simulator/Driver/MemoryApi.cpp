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

/// Which side of a copy is the host's.
enum class Host : uint8_t { Neither, Source, Target, ByAddress };

uint8_t *hostBytes(uint64_t address) {
  if (!address || address & deviceBit)
    fail(Status::InvalidValue, hex(address), " is not host memory");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): either side may be the host's.
  return reinterpret_cast<uint8_t *>(address);
}

Status copy(const char *entryPoint, Host host, uint64_t target, uint64_t source,
            size_t bytes) {
  return enterDriver(entryPoint, Needs::Context, [&](Driver &driver) {
    if (!bytes)
      return;
    auto isHosts = [&](Host side, uint64_t address) {
      return host == side ||
             (host == Host::ByAddress && !(address & deviceBit));
    };
    bool toHost = isHosts(Host::Target, target);
    bool fromHost = isHosts(Host::Source, source);
    std::memmove(
        toHost ? hostBytes(target) : deviceBytes(driver, target, bytes),
        fromHost ? hostBytes(source) : deviceBytes(driver, source, bytes),
        bytes);
    if (toHost != fromHost)
      (toHost ? driver.counters.bytesToHost : driver.counters.bytesToDevice) +=
          bytes;
  });
}

uint64_t toAddress(const void *pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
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

FA4SIM_EXPORT cuPointerGetAttributes(unsigned count, const int *attributes,
                                     void **values, uint64_t address) {
  return enterDriver(__func__, Needs::Init, [&](Driver &) {
    constexpr int memoryType = 2, isManaged = 8;
    constexpr unsigned deviceMemory = 2;
    for (unsigned i = 0; i < count; ++i) {
      int attribute = (&dereference(attributes, "attributes"))[i];
      if (attribute != memoryType && attribute != isManaged)
        fail(Status::InvalidValue, "attribute ", attribute,
             " is not simulated");
      void *value = (&dereference(values, "data"))[i];
      dereference(static_cast<unsigned *>(value), "an element of data") =
          attribute == memoryType && address & deviceBit ? deviceMemory : 0;
    }
  });
}

FA4SIM_EXPORT cuMemcpyHtoD_v2(uint64_t target, const void *source,
                              size_t bytes) {
  return copy(__func__, Host::Source, target, toAddress(source), bytes);
}

FA4SIM_EXPORT cuMemcpyHtoDAsync_v2(uint64_t target, const void *source,
                                   size_t bytes, void * /*stream*/) {
  return copy(__func__, Host::Source, target, toAddress(source), bytes);
}

FA4SIM_EXPORT cuMemcpyDtoH_v2(void *target, uint64_t source, size_t bytes) {
  return copy(__func__, Host::Target, toAddress(target), source, bytes);
}

FA4SIM_EXPORT cuMemcpyDtoDAsync_v2(uint64_t target, uint64_t source,
                                   size_t bytes, void * /*stream*/) {
  return copy(__func__, Host::Neither, target, source, bytes);
}

FA4SIM_EXPORT cuMemcpyAsync(uint64_t target, uint64_t source, size_t bytes,
                            void * /*stream*/) {
  return copy(__func__, Host::ByAddress, target, source, bytes);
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
