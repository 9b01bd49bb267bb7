//===- Module.h - A loaded module -----------------------------------------===//

#ifndef FA4_SIMULATOR_DRIVER_MODULE_H
#define FA4_SIMULATOR_DRIVER_MODULE_H

#include "Machine/Kernel.h"
#include "Machine/Memory.h"

#include <list>

namespace fa4sim {

class Module {
public:
  /// Parses and decodes `text`, or fails naming the line at fault.
  Module(std::string text, const Chip &chip, GlobalMemory &global);

  const Chip &chip;
  std::vector<Kernel> kernels;

private:
  /// Kernels refer to this for their names and opcodes.
  const std::string text;
  std::list<DeviceBuffer> variables;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_DRIVER_MODULE_H
