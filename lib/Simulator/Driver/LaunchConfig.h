//===- LaunchConfig.h - The shape of a launch and its limits --------------===//

#ifndef FA4_SIMULATOR_DRIVER_LAUNCHCONFIG_H
#define FA4_SIMULATOR_DRIVER_LAUNCHCONFIG_H

#include "Machine/Kernel.h"

namespace fa4sim {

/// CUlaunchAttribute.
struct LaunchAttribute {
  int id;
  alignas(8) uint32_t value[16];
};

/// CUlaunchConfig.
struct LaunchConfig {
  Dim3 grid, block;
  uint32_t sharedBytes;
  void *stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// Returns the shape of the clusters, or fails as the real driver does.
Dim3 checkLaunch(const Kernel &kernel, const LaunchConfig &config);

} // namespace fa4sim

#endif // FA4_SIMULATOR_DRIVER_LAUNCHCONFIG_H
