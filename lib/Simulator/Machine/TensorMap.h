//===- TensorMap.h - Tensor maps and their limits -------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_TENSORMAP_H
#define FA4_SIMULATOR_MACHINE_TENSORMAP_H

#include "Support/Chip.h"

#include <array>

namespace fa4sim {

/// What the simulator keeps in the 128 opaque bytes of a CUtensorMap. Axis 0 is
/// the contiguous one. The enumerations are numbered as in the driver API.
struct TensorMap {
  enum class Element : uint8_t {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F64,
    BF16,
    F32Ftz,
    TF32,
    TF32Ftz,
    U4,
    U4Padded,
    U6Padded,
  };
  enum class Interleave : uint8_t { None, Bytes16, Bytes32 };
  enum class Swizzle : uint8_t {
    None,
    Bytes32,
    Bytes64,
    Bytes128,
    Atom32,
    Atom32Flipped,
    Atom64,
  };
  enum class Fill : uint8_t { Zero, NaN };

  static constexpr unsigned maxRank = 5, maxBoxExtent = 256;
  static constexpr unsigned alignment = 64;
  static constexpr uint32_t validMark = 0x70616D74;

  /// Fails unless `bytes` hold a map that `chip` accepts.
  static TensorMap decode(const uint8_t *bytes, const Chip &chip);
  /// Fails with the limit that cuTensorMapEncodeTiled finds broken, if any.
  void checkLimits(const Chip &chip) const;

  bool isFloat() const {
    return element >= Element::F16 && element <= Element::TF32Ftz;
  }
  bool isPadded() const { return element >= Element::U4Padded; }
  /// The width of an element in global memory.
  unsigned elementBits() const;
  /// The width of the swizzle; 16 for none.
  unsigned swizzleBytes() const;
  /// The elements that a box takes along `axis`.
  unsigned count(unsigned axis) const {
    return axis == 0 ? box[0] : (box[axis] + steps[axis] - 1) / steps[axis];
  }
  /// A row is a run of a box along axis 0.
  uint64_t rows() const;
  unsigned rowBytes() const { return box[0] * elementBits() / 8; }
  /// What a copy of one box moves, and so credits to an mbarrier.
  uint64_t boxBytes() const { return rows() * rowBytes(); }

  uint32_t mark = validMark;
  uint8_t rank = 0;
  Element element = Element::U8;
  Interleave interleave = Interleave::None;
  Swizzle swizzle = Swizzle::None;
  uint64_t base = 0;
  /// Strides are in bytes, and that of axis 0 is unused.
  std::array<uint64_t, maxRank> extents{}, strides{};
  /// The elements that a box spans, and the distance between those it takes.
  std::array<uint16_t, maxRank> box{};
  std::array<uint8_t, maxRank> steps{};
  Fill fill = Fill::Zero;
  std::array<uint8_t, 16> unused{};
};

static_assert(sizeof(TensorMap) == 128);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_TENSORMAP_H
