//===- Random.h - Seeded choices ------------------------------------------===//

#ifndef FA4_SIMULATOR_SUPPORT_RANDOM_H
#define FA4_SIMULATOR_SUPPORT_RANDOM_H

#include <cstdint>

namespace fa4sim {

/// SplitMix64. Unlike the standard distributions it gives the same sequence on
/// every platform, so a seed names one interleaving everywhere.
class Random {
public:
  explicit Random(uint64_t seed) : state(seed) {}

  uint64_t next() {
    uint64_t bits = state += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  /// A number in [0, limit), for a limit of at most 2^32.
  uint32_t below(uint64_t limit) { return ((next() >> 32) * limit) >> 32; }

  bool oneIn(uint32_t odds) { return below(odds) == 0; }

private:
  uint64_t state;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_SUPPORT_RANDOM_H
