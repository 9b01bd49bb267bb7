//===- Warp.h - A warp and its divergent strands --------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_WARP_H
#define FA4_SIMULATOR_MACHINE_WARP_H

#include "Machine/AsyncEngine.h"
#include "Machine/Kernel.h"
#include "Machine/TensorMemory.h"

namespace fa4sim {

/// Why a strand cannot run.
enum class Wait : uint8_t {
  None,
  Reconvergence, ///< For the other side of a branch; given up if need be.
  Members,       ///< For the lanes that a .sync instruction names.
  NamedBarrier,  ///< The key is its number.
  ClusterBarrier,
  MBarrier, ///< The key is its offset.
  Async,    ///< The key identifies the queue.
  Registers,
  TensorColumns,
  PeerCta, ///< For a warp of the peer to allocate or free tensor memory too.
};

/// Lanes of one warp that are at the same instruction and run together.
struct Strand {
  uint32_t pc = 0;
  LaneMask lanes = 0;
  Wait wait = Wait::None;
  /// Set when an mbarrier wait is to report failure instead of blocking again.
  bool timedOut = false;
  uint64_t key = 0;
  const Instruction *waitingAt = nullptr;
};

/// The registers that a wgmma or tcgen05.ld has yet to deliver. A ticket is the
/// operation's position in its queue, counted from 1.
class InFlightRegisters {
public:
  void claim(Slot slot, uint64_t ticket) {
    if (slot >= tickets.size())
      tickets.resize(slot + 1);
    tickets[slot] = ticket;
    latest = std::max(latest, ticket);
  }
  void retireThrough(uint64_t ticket) { retired = std::max(retired, ticket); }

  bool any() const { return latest > retired; }
  uint64_t latestTicket() const { return latest; }
  /// The ticket that `slot` waits for, or 0.
  uint64_t ticketOf(Slot slot) const {
    return slot < tickets.size() && tickets[slot] > retired ? tickets[slot] : 0;
  }

private:
  std::vector<uint64_t> tickets;
  uint64_t latest = 0, retired = 0;
};

/// For bar.red: how many threads have voted, and how many of them true.
struct Tally {
  unsigned votes = 0, ayes = 0;
};

/// A warp has arrived on a named barrier and has yet to go past it.
struct BarrierWait {
  unsigned id;
  uint64_t phase;
  /// Set when the phase ends.
  std::optional<Tally> outcome;
};

class Warp {
public:
  Warp(unsigned index, LaneMask lanes, Lanes *registers)
      : index(index), registers(registers), liveLanes(lanes),
        strands{Strand{.lanes = lanes}} {}

  unsigned warpgroup() const { return index / warpsPerWarpgroup; }
  /// The warp's place in its warpgroup, which is also its quarter of the SM.
  unsigned quarter() const { return index % warpsPerWarpgroup; }
  bool canRun() const;
  void wake(Wait wait, uint64_t key);

  // The functions below add and remove strands, and so invalidate references.

  /// Sends the `taken` lanes of `strand`, which is at `branch`, to `target`.
  void diverge(Strand &strand, LaneMask taken, const Instruction &branch,
               uint32_t target);
  void exitLanes(Strand &strand, LaneMask exiting);

  /// The lanes that `strand` should rejoin before it runs its next instruction.
  LaneMask lanesToRejoin(const Strand &strand) const {
    LaneMask lanes = 0;
    for (const Join &join : joins)
      if (join.pc == strand.pc && join.lanes & strand.lanes)
        lanes |= join.lanes;
    return lanes;
  }
  void forgetJoins(const Strand &strand);
  /// Merges `strand` with others that wait for lanes at the same instruction,
  /// or if there are none makes it wait.
  void gather(Strand &strand, Wait wait, const Instruction &at);
  /// Lets one strand go on without the lanes it hoped to rejoin, as hardware
  /// does to guarantee progress. Returns whether there was one.
  bool abandonReconvergence();

  unsigned index;
  Lanes *registers;
  LaneMask liveLanes;
  std::vector<Strand> strands;
  const Instruction *exitedAt = nullptr;
  InFlightRegisters inFlight;
  /// Registers per thread, as changed by setmaxnreg.
  unsigned registerCount = 0;
  std::vector<const Instruction *> executedSetmaxnregs;
  /// The tensor-memory columns that it has ever loaded or stored.
  TensorMemory::ColumnSet touchedColumns;
  /// The ticket of its latest tcgen05.st.
  uint64_t latestTensorStore = 0;
  bool usesWgmma = false;
  uint64_t issuedWgmmas = 0;
  CommitGroups wgmmaGroups;
  std::optional<BarrierWait> barrierWait;
  /// Through which phase it has arrived on, and waited for, barrier.cluster.
  uint64_t clusterArrivals = 0, clusterWaits = 0;

private:
  /// A promise that `lanes` meet again at `pc`.
  struct Join {
    uint32_t pc;
    LaneMask lanes;
  };

  void remove(const Strand &strand);

  std::vector<Join> joins;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_WARP_H
