//===- TensorBox.h - The part of a tensor that TMA copies -----------------===//

#ifndef FA4_SIMULATOR_MACHINE_TENSORBOX_H
#define FA4_SIMULATOR_MACHINE_TENSORBOX_H

#include "Machine/Counters.h"
#include "Machine/Memory.h"
#include "Machine/Reduction.h"
#include "Machine/TensorMap.h"

namespace fa4sim {

/// A box of a tensor and its place in shared memory.
struct TensorBox {
  /// Fails if the hardware would refuse this copy, or it is not simulated.
  void check(bool isStore) const;
  void countModes(bool isStore, ModeCounts &modes) const;

  /// Fails unless the hardware can apply `op` to these elements.
  Reduction reduction(Reduction::Operator op) const;

  /// The extent in shared memory, padding included.
  uint32_t sharedBytes() const;

  /// Elements outside the tensor are filled by a load and dropped by a store.
  void load(GlobalMemory &global, SharedMemory &shared) const;
  void store(GlobalMemory &global, SharedMemory &shared,
             const std::optional<Reduction> &reduction) const;

  TensorMap map;
  std::array<int32_t, TensorMap::maxRank> origin;
  uint32_t sharedAddress;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_TENSORBOX_H
