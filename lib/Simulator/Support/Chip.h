//===- Chip.h - The simulated GPUs and PTX targets ------------------------===//

#ifndef FA4_SIMULATOR_SUPPORT_CHIP_H
#define FA4_SIMULATOR_SUPPORT_CHIP_H

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fa4sim {

// Limits that all simulated chips share.
constexpr unsigned warpSize = 32;
constexpr unsigned warpsPerWarpgroup = 4;
constexpr unsigned maxThreadsPerCta = 1024;
constexpr unsigned registersPerSm = 64 * 1024;
constexpr unsigned defaultSharedBytes = 48 * 1024;
constexpr unsigned maxSharedBytes = 227 * 1024;
/// The system keeps the start of shared memory, so no variable has address 0.
constexpr unsigned reservedSharedBytes = 1024;

struct Chip {
  std::string_view name;
  /// The compute capability, as in 103 for 10.3.
  int capability;
  int sms;
  int l2Bytes;
};

inline constexpr std::array<Chip, 3> chips = {{
    {"sm_90a", 90, 132, 50 << 20},
    {"sm_100a", 100, 148, 126 << 20},
    {"sm_103a", 103, 148, 126 << 20},
}};

/// Fails if there is no such chip.
const Chip &findChip(std::string_view name);

/// What a module's .target directive names.
struct Target {
  enum class Scope : uint8_t { Portable, Family, Architecture };

  static std::optional<Target> parse(std::string_view name);
  bool runsOn(const Chip &chip) const;

  int capability = 0;
  Scope scope = Scope::Portable;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_SUPPORT_CHIP_H
