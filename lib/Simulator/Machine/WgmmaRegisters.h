//===- WgmmaRegisters.h - The rules for the registers of a wgmma ----------===//
//
// Compilers leave moves around a wgmma for ptxas to remove, including those
// that split a pair of f16 and join it again. So a move is taken for a renaming
// rather than for an access, where it can be one.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_WGMMAREGISTERS_H
#define FA4_SIMULATOR_MACHINE_WGMMAREGISTERS_H

#include "Machine/Kernel.h"

namespace fa4sim {

struct WgmmaOperands;

/// Follows the registers of one warp, and reports those that it uses between a
/// wgmma and its wait, or between a wgmma.fence and a wgmma.
class WgmmaRegisters {
public:
  void noteFence() { ++fences; }
  void noteWait(uint64_t ticket) { awaited = std::max(awaited, ticket); }
  void checkMma(const Step &step, const WgmmaOperands &operands,
                uint64_t ticket);
  // These precede the execution of other instructions. `ticket` is that of the
  // latest wgmma for which a source of the move waits, or 0.
  void checkMove(Step &step, uint64_t ticket);
  void checkOrdinary(const Step &step);

private:
  struct History {
    /// How many fences came before the latest read and the latest write.
    uint32_t readAfter = 0, writtenAfter = 0;
    /// The shape of the wgmma that wrote it last, or 0 if something else did.
    uint32_t shape = 0;
    /// The latest wgmma whose A it was.
    uint64_t readingTicket = 0;
  };

  void prepare(const Step &step);
  void checkNotBeingRead(const Step &step, Slot slot) const;

  std::vector<History> histories;
  uint32_t fences = 0;
  uint64_t awaited = 0;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_WGMMAREGISTERS_H
