//===- WarpgroupMma.h - Hopper's asynchronous MMA -------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_WARPGROUPMMA_H
#define FA4_SIMULATOR_MACHINE_WARPGROUPMMA_H

#include "Machine/MatrixFragments.h"
#include "Machine/WgmmaRegisters.h"

#include <deque>

namespace fa4sim {

/// The operands of a wgmma.mma_async instruction.
struct WgmmaOperands {
  AccumulatorFragment d;
  OperandFormat a, b;
  unsigned columns = 0;
  std::vector<Slot> accumulator = {};
  /// A comes from these four registers, or if there are none from a descriptor.
  std::vector<Slot> aFragment = {};
  Slot aDescriptor = 0, bDescriptor = 0;
  PredicateSource accumulate = {};
};

/// One MMA. The four warps issue their shares at their own pace, and it can
/// complete once the last has.
struct WarpgroupMma {
  /// A `mov` out of the accumulator, to be repeated when the result exists.
  struct Move {
    const Instruction *instruction;
    unsigned warp;
    LaneMask lanes;
  };

  const WgmmaOperands *operands = nullptr;
  MatrixDescriptor a, b;
  bool accumulate = false;
  unsigned issuedWarps = 0;
  Lanes aFragments[warpsPerWarpgroup][4] = {};
  std::vector<Move> moves;
};

struct Warpgroup {
  /// The unfinished MMA with this ticket, or null.
  WarpgroupMma *find(uint64_t ticket) {
    uint64_t index = ticket - 1 - completedMmas;
    return index < mmas.size() ? &mmas[index] : nullptr;
  }

  /// Begun by at least one warp and not complete, oldest first.
  std::deque<WarpgroupMma> mmas;
  uint64_t completedMmas = 0;
  std::array<WgmmaRegisters, warpsPerWarpgroup> registers;
};

// What the warp that executes `step` does for each instruction.
void fenceWgmmas(const Step &step);
void issueWgmma(const Step &step, const WgmmaOperands &operands);
void commitWgmmas(const Step &step);
Flow awaitWgmmas(const Step &step, uint64_t allowedGroups);

/// Precedes each instruction of a warp that uses wgmma.
void checkWgmmaRegisters(Step &step);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_WARPGROUPMMA_H
