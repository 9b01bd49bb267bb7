//===- Lanes.h - One value per thread of a warp ---------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_LANES_H
#define FA4_SIMULATOR_MACHINE_LANES_H

#include "Support/Chip.h"

#include <bit>
#include <cstdint>
#include <type_traits>

namespace fa4sim {

/// Bit i stands for lane i.
using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask{0};

inline bool hasLane(LaneMask mask, unsigned lane) { return mask >> lane & 1; }
inline LaneMask onlyLane(unsigned lane) { return LaneMask{1} << lane; }
inline unsigned firstLane(LaneMask mask) { return std::countr_zero(mask); }

template <typename Visit>
void forEachLane(LaneMask mask, Visit visit) {
  for (; mask; mask &= mask - 1)
    visit(firstLane(mask));
}

/// One slot of the register file.
struct alignas(64) Lanes {
  uint32_t bits[warpSize];
};

/// The operand of an f32x2 instruction.
struct FloatPair {
  float low, high;
};

/// The width of the register that holds a T; predicates are bool.
template <typename T>
constexpr unsigned registerBits = std::is_same_v<T, bool> ? 1 : 8 * sizeof(T);

/// Reads the register that starts at slot `source`. Narrow values ignore the
/// rest of their slot.
template <typename T>
T readLane(const Lanes *source, unsigned lane) {
  uint32_t low = source[0].bits[lane];
  if constexpr (std::is_same_v<T, FloatPair>)
    return {readLane<float>(source, lane), readLane<float>(source + 1, lane)};
  else if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(uint64_t{source[1].bits[lane]} << 32 | low);
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<T>(low);
  else
    return static_cast<T>(low);
}

template <typename T>
void writeLane(Lanes *target, unsigned lane, T value) {
  if constexpr (std::is_same_v<T, FloatPair>) {
    writeLane(target, lane, value.low);
    writeLane(target + 1, lane, value.high);
  } else if constexpr (sizeof(T) == 8) {
    target[0].bits[lane] = std::bit_cast<uint64_t>(value);
    target[1].bits[lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (sizeof(T) == 4) {
    target[0].bits[lane] = std::bit_cast<uint32_t>(value);
  } else {
    target[0].bits[lane] = static_cast<uint16_t>(value);
  }
}

inline void copyLanes(Lanes &target, const Lanes &source, LaneMask mask) {
  if (mask == allLanes)
    target = source;
  else
    forEachLane(mask,
                [&](unsigned lane) { target.bits[lane] = source.bits[lane]; });
}

/// The lanes in which a predicate register is true.
inline LaneMask trueLanes(const Lanes &predicate) {
  LaneMask mask = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    mask |= predicate.bits[lane] ? LaneMask{1} << lane : 0;
  return mask;
}

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_LANES_H
