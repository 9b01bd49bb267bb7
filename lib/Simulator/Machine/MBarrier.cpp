//===- MBarrier.cpp - Barriers in shared memory ---------------------------===//

#include "Machine/MBarrier.h"

#include "Support/Failure.h"

#include <cstdlib>

namespace fa4sim {

constexpr uint32_t maxCount = (1 << 20) - 1;

MBarrier::MBarrier(uint32_t count)
    : expectedArrivals(count), pendingArrivals(count) {
  if (count == 0 || count > maxCount)
    fail(Status::IllegalInstruction, "an mbarrier expects 1 to ", maxCount,
         " arrivals, got ", count);
}

bool MBarrier::arrive(uint32_t count) {
  if (count == 0 || count > pendingArrivals)
    fail(Status::LaunchFailed, "cannot arrive ", count,
         " times on an mbarrier that is ", describe());
  pendingArrivals -= count;
  return endPhaseIfDone();
}

bool MBarrier::addPendingBytes(int64_t bytes) {
  pendingBytes += bytes;
  if (std::abs(pendingBytes) > maxCount)
    fail(Status::LaunchFailed,
         "the byte count overflows on an mbarrier that is ", describe());
  return endPhaseIfDone();
}

bool MBarrier::test(uint64_t parity) {
  if ((completedPhases & 1) == (parity & 1))
    return false;
  seenPhases = completedPhases;
  return true;
}

bool MBarrier::endPhaseIfDone() {
  if (pendingArrivals != 0 || pendingBytes != 0)
    return false;
  pendingArrivals = expectedArrivals;
  ++completedPhases;
  return true;
}

std::string MBarrier::describe() const {
  return concat("in phase ", completedPhases, " with ", pendingArrivals, " of ",
                expectedArrivals, " arrivals and ", pendingBytes,
                " bytes pending");
}

} // namespace fa4sim
