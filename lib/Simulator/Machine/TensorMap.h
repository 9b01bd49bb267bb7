//===- TensorMap.h - Tensor maps and the boxes that TMA copies ------------===//

#ifndef FA4_SIMULATOR_MACHINE_TENSORMAP_H
#define FA4_SIMULATOR_MACHINE_TENSORMAP_H

#include "Machine/Memory.h"

#include <array>

namespace fa4sim {

/// What the simulator keeps in the 128 opaque bytes of a CUtensorMap. Axis 0 is
/// the contiguous one.
struct TensorMap {
  static constexpr unsigned maxRank = 5;
  static constexpr unsigned encodedBytes = 128, alignment = 64;
  static constexpr uint32_t validMark = 0x70616D74;
  using Coordinates = std::array<int32_t, maxRank>;

  /// Fails unless `bytes` came from cuTensorMapEncodeTiled.
  static TensorMap decode(const uint8_t *bytes);

  /// The size of a box in shared memory.
  uint64_t boxBytes() const;

  /// Fails if the hardware would refuse to copy this box.
  void checkBox(const Coordinates &origin, uint32_t sharedAddress) const;
  /// Elements outside the tensor are filled by a load and dropped by a store.
  void loadBox(const Coordinates &origin, GlobalMemory &global,
               SharedMemory &shared, uint32_t sharedAddress) const;
  void storeBox(const Coordinates &origin, GlobalMemory &global,
                SharedMemory &shared, uint32_t sharedAddress) const;

  uint32_t mark = validMark;
  uint8_t rank = 0;
  uint8_t elementBytes = 0;
  /// The width of the swizzle in bytes; 16 for none.
  uint8_t rowBytes = 16;
  uint8_t fillByte = 0;
  uint64_t base = 0;
  std::array<uint64_t, maxRank> extents{}, strides{};
  /// The elements that a box takes along each axis, and the distance between.
  std::array<uint16_t, maxRank> counts{};
  std::array<uint8_t, maxRank> steps{};
};

static_assert(sizeof(TensorMap) <= TensorMap::encodedBytes);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_TENSORMAP_H
