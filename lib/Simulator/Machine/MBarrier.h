//===- MBarrier.h - Barriers in shared memory -----------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_MBARRIER_H
#define FA4_SIMULATOR_MACHINE_MBARRIER_H

#include <cstdint>
#include <string>

namespace fa4sim {

/// A phase ends when it has had all its arrivals and all its bytes.
class MBarrier {
public:
  explicit MBarrier(uint32_t count);

  /// These return whether the phase ended.
  bool arrive(uint32_t count);
  /// Announces bytes if positive, delivers them if negative.
  bool addPendingBytes(int64_t bytes);

  /// Makes the current phase need one more arrival.
  void addPendingArrival() { ++pendingArrivals; }

  uint64_t phase() const { return completedPhases; }
  /// Whether the phase of this parity has ended, which counts as seeing it.
  bool test(uint64_t parity);
  bool wasLatestPhaseSeen() const { return seenPhases == completedPhases; }
  std::string describe() const;

private:
  bool endPhaseIfDone();

  uint32_t expectedArrivals, pendingArrivals;
  int64_t pendingBytes = 0;
  uint64_t completedPhases = 0, seenPhases = 0;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_MBARRIER_H
