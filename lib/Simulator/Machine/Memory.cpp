//===- Memory.cpp - Global and shared memory ------------------------------===//

#include "Machine/Memory.h"

#include <algorithm>
#include <cstdlib>

namespace fa4sim {

void GlobalMemory::add(uint64_t base, uint64_t bytes) {
  ranges.insert({base, base + bytes});
  merged.clear();
}

bool GlobalMemory::remove(uint64_t base, uint64_t bytes) {
  auto found = ranges.find({base, base + bytes});
  if (found == ranges.end())
    return false;
  ranges.erase(found);
  merged.clear();
  return true;
}

void GlobalMemory::mergeRanges() {
  for (const Range &range : ranges) {
    if (!merged.empty() && range.begin <= merged.back().end)
      merged.back().end = std::max(merged.back().end, range.end);
    else
      merged.push_back(range);
  }
}

bool GlobalMemory::contains(uint64_t address, uint64_t bytes) {
  if (merged.empty())
    mergeRanges();
  auto range = std::ranges::upper_bound(merged, address, {}, &Range::end);
  return range != merged.end() && range->begin <= address &&
         bytes <= range->end - address;
}

uint8_t *GlobalMemory::access(uint64_t address, uint64_t bytes) {
  if (contains(address, bytes)) {
    if (traffic) {
      auto range = std::ranges::upper_bound(merged, address, {}, &Range::end);
      (*traffic)[{range->begin, range->end - range->begin}] += bytes;
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr): kernels compute addresses.
    return reinterpret_cast<uint8_t *>(address & ~deviceBit);
  }

  std::string nearest;
  auto above = std::ranges::upper_bound(merged, address, {}, &Range::begin);
  if (above != merged.begin()) {
    const Range &below = *std::prev(above);
    nearest = concat("; it is at offset ", address - below.begin,
                     " of a buffer of ", below.end - below.begin, " bytes");
  }
  fail(Status::IllegalAddress, "access of ", bytes, " bytes at ", hex(address),
       " is outside global memory", nearest);
}

DeviceBuffer::DeviceBuffer(GlobalMemory &memory, uint64_t bytes,
                           uint64_t alignment)
    : memory(memory), bytes(bytes) {
  // The gap at the end keeps an overrun from landing in a neighbouring buffer.
  constexpr uint64_t gap = 256, limit = uint64_t{1} << 40;
  void *allocated = nullptr;
  if (bytes > limit ||
      posix_memalign(&allocated, std::max(alignment, gap), bytes + gap) != 0)
    fail(Status::OutOfMemory, "cannot allocate ", bytes, " bytes");
  storage = static_cast<uint8_t *>(allocated);
  memory.add(address(), bytes);
}

DeviceBuffer::~DeviceBuffer() {
  memory.remove(address(), bytes);
  std::free(storage);
}

void SharedMemory::failOutside(uint64_t address, uint64_t bytes) const {
  fail(Status::IllegalAddress, "access of ", bytes, " bytes at ", hex(address),
       " is outside shared memory, which spans ", hex(begin), " to ",
       hex(storage.size()));
}

} // namespace fa4sim
