//===- Memory.h - Global and shared memory --------------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_MEMORY_H
#define FA4_SIMULATOR_MACHINE_MEMORY_H

#include "Support/Chip.h"
#include "Support/Failure.h"

#include <cstdint>
#include <memory>
#include <set>
#include <vector>

namespace fa4sim {

/// Fills fresh memory. It is a NaN in every format that has one.
constexpr uint8_t poisonByte = 0xFF;

inline void checkAlignment(uint64_t address, uint64_t alignment,
                           std::string_view what) {
  if (address & (alignment - 1))
    fail(Status::MisalignedAddress, what, " ", hex(address),
         " is not a multiple of ", alignment);
}

/// The ranges of host memory that kernels may access. A device address is the
/// host address.
class GlobalMemory {
public:
  void add(uint64_t base, uint64_t bytes);
  /// Undoes one add(), or returns false if there was none like it.
  bool remove(uint64_t base, uint64_t bytes);

  bool contains(uint64_t address, uint64_t bytes);
  /// Fails unless all the bytes are accessible.
  uint8_t *access(uint64_t address, uint64_t bytes);

private:
  struct Range {
    uint64_t begin, end;
    bool operator<(const Range &other) const {
      return begin != other.begin ? begin < other.begin : end < other.end;
    }
  };

  void mergeRanges();

  std::multiset<Range> ranges;
  /// The union of `ranges`, sorted and disjoint. Empty when out of date.
  std::vector<Range> merged;
};

/// Memory that belongs to the simulated device, accessible while it lives.
class DeviceBuffer {
public:
  DeviceBuffer(GlobalMemory &memory, uint64_t bytes, uint64_t alignment);
  DeviceBuffer(const DeviceBuffer &) = delete;
  DeviceBuffer &operator=(const DeviceBuffer &) = delete;
  ~DeviceBuffer();

  uint8_t *data() const { return storage; }
  uint64_t address() const { return reinterpret_cast<uintptr_t>(storage); }

private:
  GlobalMemory &memory;
  uint64_t bytes;
  uint8_t *storage = nullptr;
};

/// The shared memory of one CTA.
class SharedMemory {
public:
  explicit SharedMemory(uint32_t end) : storage(end, poisonByte) {}

  /// Fails unless all the bytes are accessible.
  uint8_t *access(uint64_t address, uint64_t bytes) {
    if (address < begin || address + bytes > storage.size())
      failOutside(address, bytes);
    return storage.data() + address;
  }

private:
  [[noreturn]] void failOutside(uint64_t address, uint64_t bytes) const;

  static constexpr uint32_t begin = reservedSharedBytes;
  std::vector<uint8_t> storage;
};

/// Permutes the 16-byte chunks of rows that are `rowBytes` long (16 for no
/// swizzle), as both TMA and the tensor cores do.
inline uint32_t swizzle(uint32_t address, uint32_t rowBytes) {
  return address ^ ((address >> 7) & (rowBytes / 16 - 1)) << 4;
}

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_MEMORY_H
