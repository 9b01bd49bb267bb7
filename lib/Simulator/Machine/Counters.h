//===- Counters.h - What kernels have executed ----------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_COUNTERS_H
#define FA4_SIMULATOR_MACHINE_COUNTERS_H

#include <cstdint>
#include <map>
#include <string>

namespace fa4sim {

struct Counters {
  std::string toJson() const;

  uint64_t launches = 0;
  uint64_t mmaFlops = 0;
  uint64_t tmaBytesLoaded = 0, tmaBytesStored = 0;
  uint64_t voteAnyTrue = 0, voteAnyFalse = 0;
  uint64_t ex2UnderOtherMma = 0;
  /// Warp-level executions of each opcode, as written with its modifiers.
  std::map<std::string, uint64_t> opcodes;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_COUNTERS_H
