//===- Step.h - What an operation sees while it executes ------------------===//

#ifndef FA4_SIMULATOR_MACHINE_STEP_H
#define FA4_SIMULATOR_MACHINE_STEP_H

#include "Machine/Cluster.h"

namespace fa4sim {

/// A decoded operand of the form [base + offset].
struct Address {
  Space space = Space::Generic;
  Slot base = 0;
  bool isWide = false;
  uint64_t offset = 0;
  /// Whether it may point into the shared memory of another CTA.
  bool spansCluster = false;
};

/// One execution of an instruction by the active lanes of a strand.
struct Step {
  template <typename T>
  T read(Slot slot, unsigned lane) const {
    return readLane<T>(registers + slot, lane);
  }
  template <typename T>
  void write(Slot slot, unsigned lane, T value) const {
    writeLane(registers + slot, lane, value);
  }

  /// Reads an operand that must be the same in every active lane.
  template <typename T>
  T readUniform(Slot slot, std::string_view what) const {
    T value = read<T>(slot, firstLane(active));
    forEachLane(active, [&](unsigned lane) {
      if (read<T>(slot, lane) != value)
        fail(Status::IllegalInstruction, what, " differs between lanes ",
             firstLane(active), " and ", lane);
    });
    return value;
  }

  unsigned thread(unsigned lane) const { return warp.index * warpSize + lane; }

  uint64_t evaluate(const Address &address, unsigned lane) const {
    if (address.isWide)
      return read<uint64_t>(address.base, lane) + address.offset;
    return static_cast<uint32_t>(read<uint32_t>(address.base, lane) +
                                 address.offset);
  }
  Space spaceAt(const Address &address, unsigned lane) const {
    return address.space == Space::Generic ? spaceOf(evaluate(address, lane))
                                           : address.space;
  }
  /// Evaluates an operand that must point into the cluster's shared memory.
  SharedLocation sharedLocation(const Address &address, unsigned lane) const;
  /// The offset that an operand points to in this CTA's own shared memory.
  uint32_t sharedAddress(const Address &address, unsigned lane) const;

  // One lane's naturally aligned accesses, in any state space. A strong access
  // is atomic, volatile or has a memory order.
  const uint8_t *load(const Address &address, unsigned bytes, unsigned lane,
                      SharedUse use = SharedUse::Read) const;
  void store(const Address &address, const void *data, unsigned bytes,
             unsigned lane, bool isStrong = false) const;

  /// Tells the observers of an event.
  template <typename... Arguments>
  void tell(Arguments &&...arguments) const {
    cta.observers.tell(arguments...);
  }
  template <typename... Pieces>
  void hazard(Rule rule, const Pieces &...pieces) const {
    cta.cluster.hazard(rule, pieces...);
  }

  void requireFullWarp() const {
    if (active != allLanes)
      fail(Status::IllegalInstruction,
           "all 32 lanes must take part, got lanes ", hex(active));
  }

  /// Blocks the strand until Cta::wake is called with the same arguments.
  void waitFor(Wait wait, uint64_t key = 0) const {
    strand.wait = wait;
    strand.key = key;
    strand.waitingAt = instruction;
  }
  /// Blocks unless the first `count` operations of `queue` have completed.
  Flow await(const AsyncQueue &queue, uint64_t count,
             LaneMask lanes = allLanes) const {
    if (queue.completed < count) {
      waitFor(Wait::Async, reinterpret_cast<uintptr_t>(&queue));
      return Flow::Retry;
    }
    tell(&Observer::awaited, queue, count, lanes);
    return Flow::Next;
  }
  /// `lanes` is the one that issues the operation, unless the whole warp does.
  void issue(AsyncQueue &queue, std::function<void()> complete, Work work = {},
             LaneMask lanes = allLanes) const {
    cta.async.issue(queue, {instruction, warp.index, lanes & active, work,
                            std::move(complete)});
  }

  Cta &cta;
  Warp &warp;
  Strand &strand;
  Lanes *registers;
  const Instruction *instruction = nullptr;
  LaneMask active = 0;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_STEP_H
