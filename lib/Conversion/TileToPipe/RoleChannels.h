// A role's side of its channels: when it waits for a slot, and when it signals.

#ifndef FA4_LIB_CONVERSION_TILETOPIPE_ROLECHANNELS_H
#define FA4_LIB_CONVERSION_TILETOPIPE_ROLECHANNELS_H

#include "RoleState.h"

namespace mlir::fa4 {

class RoleChannels {
public:
  explicit RoleChannels(RoleState &state) : state(state), b(state.b) {}

  /// The slot of `edge` for the current work item or iteration.
  Value getSlot(const Edge &edge);

  /// Whether the role `holds` the tile behind `use`.
  bool isHeld(OpOperand &use);
  /// Whether `use` takes a slot rather than registers loaded from it.
  bool readsSlotItself(OpOperand &use);

  /// Waits for the tile behind `use`, unless an earlier use has.
  void receive(OpOperand &use);
  /// Releases each slot of which `op` is this role's last reader.
  void releaseSlotsReadBy(Operation *op);
  /// Releases the slots that all iterations of the tile loop have read.
  void releaseAfterLoop();

  /// Acquires, fills and commits a slot of each channel that takes `value`.
  void send(Value value, pipe::Agent agent,
            function_ref<void(Value slot)> fill);
  /// Sends `tiles` from registers, and commits them once all are written, so
  /// that one fence serves them.
  void writeTogether(ValueRange tiles);

  /// An MMA's release arrives late, and must not find the CTA gone. So
  /// producers end by acquiring the slots that such releases free.
  void drain(Value items, Value iterations);

private:
  bool isHeldAcross(OpOperand &use);
  /// This role's last op that reads the slot of `edge` itself, or null.
  Operation *getLastSlotReader(const Edge &edge);
  /// What reads the slots that `op` takes.
  pipe::Agent getReader(Operation *op);

  RoleState &state;
  ScalarBuilder &b;
  DenseSet<Edge *> received;
  SmallVector<std::pair<Edge *, pipe::Agent>> releasesAfterLoop;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_TILETOPIPE_ROLECHANNELS_H
