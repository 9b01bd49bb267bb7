//===- Persistence.h - What is asked to persist in L2 ---------------------===//

#ifndef FA4_SIMULATOR_DRIVER_PERSISTENCE_H
#define FA4_SIMULATOR_DRIVER_PERSISTENCE_H

#include "Support/Chip.h"

#include <map>

namespace fa4sim {

// An H100's limits; the share of L2 is assumed of the other chips.
constexpr int maxWindowBytes = 128 << 20;
constexpr int maxPersistingBytes(const Chip &chip) {
  return chip.l2Bytes / 8 * 5;
}

/// A CUaccessPolicyWindow.
struct AccessPolicyWindow {
  enum class Property : uint32_t { Normal, Streaming, Persisting };

  const void *base = nullptr;
  size_t bytes = 0;
  float hitRatio = 0;
  Property hit = Property::Normal, miss = Property::Normal;
};

/// One context's settings. No cache is simulated, so they affect no kernel.
struct Persistence {
  size_t limit = 0;
  /// By stream.
  std::map<const void *, AccessPolicyWindow> windows;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_DRIVER_PERSISTENCE_H
