//===- TensorMap.cpp - Tensor maps and the boxes that TMA copies ----------===//

#include "Machine/TensorMap.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

namespace fa4sim {
namespace {

constexpr unsigned maxBoxExtent = 256, maxElementBytes = 8, chunkBytes = 16;

/// One run of a box along axis 0.
struct BoxRow {
  uint32_t sharedAddress, bytes;
  /// The part inside the tensor, and its offset in the row.
  std::span<uint8_t> global;
  size_t offset;
};

template <typename Visit>
void forEachRow(const TensorMap &map, const TensorMap::Coordinates &origin,
                GlobalMemory &global, bool isStore, uint32_t sharedAddress,
                Visit visit) {
  int64_t first = std::max(origin[0], 0);
  int64_t end = std::min(int64_t{origin[0]} + map.counts[0],
                         static_cast<int64_t>(map.extents[0]));
  uint32_t rowBytes = map.counts[0] * map.elementBytes;
  uint32_t rows = map.boxBytes() / rowBytes;

  for (uint32_t index = 0; index < rows; ++index) {
    bool isInside = first < end;
    uint64_t address = map.base + first * map.elementBytes;
    for (uint32_t axis = 1, rest = index; axis < map.rank; ++axis) {
      // A negative position wraps around to beyond any extent.
      uint64_t position =
          origin[axis] + int64_t{rest % map.counts[axis]} * map.steps[axis];
      rest /= map.counts[axis];
      isInside &= position < map.extents[axis];
      address += position * map.strides[axis];
    }
    BoxRow row{sharedAddress + index * rowBytes, rowBytes, {}, 0};
    if (isInside) {
      size_t bytes = (end - first) * map.elementBytes;
      row.global = {isStore ? global.modify(address, bytes)
                            : global.access(address, bytes),
                    bytes};
      row.offset = (first - origin[0]) * map.elementBytes;
    }
    visit(row);
  }
}

bool isWellFormed(const TensorMap &map) {
  return map.mark == TensorMap::validMark && map.rank >= 1 &&
         map.rank <= TensorMap::maxRank && map.elementBytes >= 1 &&
         map.elementBytes <= maxElementBytes && map.rowBytes >= chunkBytes &&
         std::has_single_bit(map.rowBytes) &&
         std::all_of(
             map.counts.begin(), map.counts.begin() + map.rank,
             [](uint16_t count) { return count && count <= maxBoxExtent; });
}

} // namespace

TensorMap TensorMap::decode(const uint8_t *bytes) {
  TensorMap map;
  std::memcpy(&map, bytes, sizeof(map));
  if (!isWellFormed(map))
    fail(Status::IllegalInstruction,
         "the tensor map was not made by cuTensorMapEncodeTiled");
  return map;
}

uint64_t TensorMap::boxBytes() const {
  uint64_t bytes = elementBytes;
  for (unsigned axis = 0; axis < rank; ++axis)
    bytes *= counts[axis];
  return bytes;
}

void TensorMap::checkBox(const Coordinates &origin,
                         uint32_t sharedAddress) const {
  checkAlignment(sharedAddress, 128, "the box's shared address");
  if (int64_t{origin[0]} * elementBytes % chunkBytes != 0)
    fail(Status::MisalignedAddress, "the innermost coordinate ", origin[0],
         " does not start on a multiple of 16 bytes");
  if (rowBytes != chunkBytes && counts[0] * elementBytes != rowBytes)
    fail(Status::NotSupported, "a box row of ", counts[0] * elementBytes,
         " bytes under a swizzle of ", rowBytes, " is not simulated");
}

void TensorMap::loadBox(const Coordinates &origin, GlobalMemory &global,
                        SharedMemory &shared, uint32_t sharedAddress) const {
  shared.use(SharedUse::Write, sharedAddress, boxBytes());
  forEachRow(*this, origin, global, false, sharedAddress,
             [&](const BoxRow &row) {
               uint8_t line[maxBoxExtent * maxElementBytes];
               std::memset(line, fillByte, row.bytes);
               std::ranges::copy(row.global, line + row.offset);
               for (uint32_t byte = 0; byte < row.bytes; byte += chunkBytes) {
                 uint32_t address = swizzle(row.sharedAddress + byte, rowBytes);
                 std::memcpy(shared.access(address, chunkBytes), line + byte,
                             chunkBytes);
               }
             });
}

void TensorMap::storeBox(const Coordinates &origin, GlobalMemory &global,
                         SharedMemory &shared, uint32_t sharedAddress) const {
  shared.read(sharedAddress, boxBytes());
  forEachRow(
      *this, origin, global, true, sharedAddress, [&](const BoxRow &row) {
        uint8_t line[maxBoxExtent * maxElementBytes];
        for (uint32_t byte = 0; byte < row.bytes; byte += chunkBytes) {
          uint32_t address = swizzle(row.sharedAddress + byte, rowBytes);
          std::memcpy(line + byte, shared.access(address, chunkBytes),
                      chunkBytes);
        }
        std::copy_n(line + row.offset, row.global.size(), row.global.begin());
      });
}

} // namespace fa4sim
