//===- CopyGroups.cpp - Committing and awaiting groups of copies ----------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"

namespace fa4sim {
namespace {

template <Unit unit>
void decodeCommitGroup(Decoder &d) {
  d.bind([](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      AsyncQueue &queue = step.cta.async.queue(unit, step.thread(lane));
      queue.groups.commit(queue.issued());
    });
  });
}

/// Waits until each lane's queue has completed `needed(queue)` operations.
template <typename Needed>
void bindWait(Decoder &d, Unit unit, Needed needed) {
  d.bind([=](Step &step) {
    for (LaneMask rest = step.active; rest; rest &= rest - 1) {
      AsyncQueue &queue =
          step.cta.async.queue(unit, step.thread(firstLane(rest)));
      if (step.await(queue, needed(queue), onlyLane(firstLane(rest))) ==
          Flow::Retry)
        return Flow::Retry;
    }
    return Flow::Next;
  });
}

template <Unit unit>
void decodeWaitGroup(Decoder &d) {
  // A store reads and writes in one go, so .read waits for no less.
  if (unit == Unit::BulkStore)
    d.accept("read");
  bindWait(d, unit, [allowed = d.immediate()](const AsyncQueue &queue) {
    return queue.groups.mustComplete(allowed);
  });
}

void decodeWaitAll(Decoder &d) {
  bindWait(d, Unit::ThreadCopy,
           [](const AsyncQueue &queue) { return queue.issued(); });
}

} // namespace

InstructionTable copyGroupInstructions() {
  return {
      {"cp.async.bulk.commit_group", decodeCommitGroup<Unit::BulkStore>},
      {"cp.async.bulk.wait_group", decodeWaitGroup<Unit::BulkStore>},
      {"cp.async.commit_group", decodeCommitGroup<Unit::ThreadCopy>},
      {"cp.async.wait_group", decodeWaitGroup<Unit::ThreadCopy>},
      {"cp.async.wait_all", decodeWaitAll},
  };
}

} // namespace fa4sim
