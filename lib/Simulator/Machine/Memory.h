//===- Memory.h - Global and shared memory --------------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_MEMORY_H
#define FA4_SIMULATOR_MACHINE_MEMORY_H

#include "Machine/Journal.h"
#include "Machine/Observer.h"
#include "Support/Chip.h"
#include "Support/Failure.h"

#include <cstdint>
#include <cstring>
#include <map>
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

/// Set in the address of what the device has allocated. No process has memory
/// there, so the host faults on such an address, as it does with a GPU.
constexpr uint64_t deviceBit = uint64_t{1} << 54;

/// The ranges that kernels may access. Their bytes lie at the address without
/// `deviceBit`.
class GlobalMemory {
public:
  void add(uint64_t base, uint64_t bytes);
  /// Undoes one add(), or returns false if there was none like it.
  bool remove(uint64_t base, uint64_t bytes);

  bool contains(uint64_t address, uint64_t bytes);
  /// Fails unless all the bytes are accessible.
  uint8_t *access(uint64_t address, uint64_t bytes);
  /// Like access(), for bytes that a kernel is about to change.
  uint8_t *modify(uint64_t address, uint64_t bytes) {
    uint8_t *data = access(address, bytes);
    if (journal)
      journal->note({data, bytes});
    return data;
  }

  Journal *journal = nullptr;

  /// For each buffer, as its address and its size, the bytes that were
  /// accessed.
  using Traffic = std::map<std::pair<uint64_t, uint64_t>, uint64_t>;
  /// If set, it counts every access.
  Traffic *traffic = nullptr;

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
  uint64_t address() const {
    return reinterpret_cast<uintptr_t>(storage) | deviceBit;
  }

private:
  GlobalMemory &memory;
  uint64_t bytes;
  uint8_t *storage = nullptr;
};

/// The shared memory of one CTA. Each function fails unless all the bytes are
/// accessible. Observer says what `lanes` means.
class SharedMemory {
public:
  SharedMemory(uint32_t end, unsigned rank, const Observers &observers)
      : rank(rank), observers(observers), storage(end, poisonByte) {}

  /// Unseen by observers, so only for checking bounds ahead of an access.
  uint8_t *access(uint64_t offset, uint64_t bytes) {
    if (offset < begin || offset + bytes > storage.size())
      failOutside(offset, bytes);
    return storage.data() + offset;
  }
  uint8_t *use(SharedUse use, uint32_t offset, uint32_t bytes,
               LaneMask lanes = allLanes) {
    uint8_t *data = access(offset, bytes);
    observers.tell(&Observer::sharedAccess, rank, use, offset, bytes, lanes);
    return data;
  }
  const uint8_t *read(uint32_t offset, uint32_t bytes,
                      LaneMask lanes = allLanes) {
    return use(SharedUse::Read, offset, bytes, lanes);
  }
  /// An ordinary store by threads.
  void store(uint32_t offset, const void *data, uint32_t bytes,
             LaneMask lanes = allLanes) {
    bool changes = std::memcmp(access(offset, bytes), data, bytes) != 0;
    std::memcpy(use(changes ? SharedUse::Write : SharedUse::Rewrite, offset,
                    bytes, lanes),
                data, bytes);
  }
  bool isObserved() const { return !observers.empty(); }
  uint32_t end() const { return storage.size(); }

private:
  [[noreturn]] void failOutside(uint64_t address, uint64_t bytes) const;

  static constexpr uint32_t begin = reservedSharedBytes;
  unsigned rank;
  const Observers &observers;
  std::vector<uint8_t> storage;
};

/// Permutes the 16-byte chunks of rows that are `rowBytes` long (16 for no
/// swizzle), as both TMA and the tensor cores do.
inline uint32_t swizzle(uint32_t address, uint32_t rowBytes) {
  return address ^ ((address >> 7) & (rowBytes / 16 - 1)) << 4;
}

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_MEMORY_H
