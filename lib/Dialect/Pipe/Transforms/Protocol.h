// A happens-before model of a kernel's roles.

#ifndef FA4_LIB_DIALECT_PIPE_TRANSFORMS_PROTOCOL_H
#define FA4_LIB_DIALECT_PIPE_TRANSFORMS_PROTOCOL_H

#include "Trace.h"

namespace mlir::fa4::pipe {

/// The roles' traces for trip counts that are short, mixed, and long enough to
/// go round every ring twice. Synchronization is periodic in the ring depths,
/// so these stand for all others.
class Protocol {
public:
  static FailureOr<Protocol> of(tile::KernelOp kernel);

  /// Reports the first deadlock, race or phase overrun.
  LogicalResult verify() const { return check({}, /*report=*/true); }

  /// Whether there is none of those even if no one waits for the releases of
  /// `channels`.
  bool holdsWithoutReleases(ArrayRef<Channel> channels) const {
    return succeeded(check(channels, /*report=*/false));
  }

  /// The releases that some acquire waits for, and those acquires.
  DenseSet<Operation *> findSlotReuse() const;

  struct RoleTrace {
    RoleOp role;
    SmallVector<Event> events;
  };

private:
  LogicalResult check(ArrayRef<Channel> unreleased, bool report) const;

  SmallVector<SmallVector<RoleTrace, 0>> samples;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_DIALECT_PIPE_TRANSFORMS_PROTOCOL_H
