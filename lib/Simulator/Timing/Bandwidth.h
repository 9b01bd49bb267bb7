//===- Bandwidth.h - The least time that device memory allows -------------===//

#ifndef FA4_SIMULATOR_TIMING_BANDWIDTH_H
#define FA4_SIMULATOR_TIMING_BANDWIDTH_H

#include "Machine/Memory.h"
#include "Timing/Costs.h"

namespace fa4sim::timing {

/// Counts the accesses to global memory while it lives.
class TrafficMeter {
public:
  TrafficMeter(GlobalMemory &memory, GlobalMemory::Traffic &traffic)
      : memory(memory) {
    memory.traffic = &traffic;
  }
  TrafficMeter(const TrafficMeter &) = delete;
  TrafficMeter &operator=(const TrafficMeter &) = delete;
  ~TrafficMeter() { memory.traffic = nullptr; }

private:
  GlobalMemory &memory;
};

/// How long device memory takes for a launch with `factor` times this traffic.
/// L2 is taken to start empty, and to serve every byte that is wanted again.
Clock countMemoryClocks(const GlobalMemory::Traffic &traffic, double factor,
                        const Chip &chip);

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_BANDWIDTH_H
