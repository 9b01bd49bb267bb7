//===- Counters.h - What kernels have executed ----------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_COUNTERS_H
#define FA4_SIMULATOR_MACHINE_COUNTERS_H

#include "Support/Failure.h"

#include <array>
#include <concepts>
#include <map>

namespace fa4sim {

/// How often each mode of a descriptor was used. Opcodes do not show these.
class ModeCounts {
public:
  /// Counts the mode whose name is the pieces joined. They are integers or
  /// string literals, which lets a name be spelled only once.
  template <typename... Pieces>
  void count(Pieces... pieces) {
    Mode &mode = modes[{identity(pieces)...}];
    if (!mode.uses++)
      mode.name = concat(pieces...);
  }
  std::map<std::string, uint64_t> byName() const;

private:
  static constexpr size_t maxPieces = 14;

  struct Mode {
    std::string name;
    uint64_t uses = 0;
  };

  static uint64_t identity(std::integral auto number) { return number; }
  static uint64_t identity(const char *literal) {
    return reinterpret_cast<uintptr_t>(literal);
  }

  std::map<std::array<uint64_t, maxPieces>, Mode> modes;
};

struct Counters {
  std::string toJson() const;

  uint64_t launches = 0;
  uint64_t mmaFlops = 0;
  uint64_t tmaBytesLoaded = 0, tmaBytesStored = 0;
  uint64_t bytesToDevice = 0, bytesToHost = 0;
  uint64_t hostWaits = 0;
  uint64_t voteAnyTrue = 0, voteAnyFalse = 0;
  uint64_t ex2UnderOtherMma = 0;
  /// Warp-level executions of each opcode, as written with its modifiers.
  std::map<std::string, uint64_t> opcodes;
  ModeCounts modes;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_COUNTERS_H
