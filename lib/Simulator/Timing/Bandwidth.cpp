//===- Bandwidth.cpp - The least time that device memory allows -----------===//

#include "Timing/Bandwidth.h"

#include <algorithm>

namespace fa4sim::timing {

/// TensorRT-LLM's tech blog 16 gives 7.1 TB/s for bf16 decode on a B200, whose
/// clock is taken to be 1.85 GHz. This is frozen, like those of Costs.cpp.
constexpr double blackwellBytesPerClock = 7100 / 1.85;

Clock countMemoryClocks(const GlobalMemory::Traffic &traffic, double factor,
                        const Chip &chip) {
  // An H100's memory is not an H200's, and either can be timed.
  if (chip.capability < 100)
    return 0;
  double bytes = 0;
  for (const auto &[buffer, accessed] : traffic)
    bytes += std::min(double(buffer.second), double(accessed) * factor);
  return static_cast<Clock>(bytes / blackwellBytesPerClock);
}

} // namespace fa4sim::timing
