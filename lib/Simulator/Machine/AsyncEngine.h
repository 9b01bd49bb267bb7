//===- AsyncEngine.h - Operations that finish after they issue ------------===//
//
// An asynchronous operation does all its work, reading included, at the moment
// it completes. Most complete only once no warp can run, so a kernel that
// forgets a wait sees stale data instead of getting lucky.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_ASYNCENGINE_H
#define FA4_SIMULATOR_MACHINE_ASYNCENGINE_H

#include "Machine/Observer.h"
#include "Support/Random.h"

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace fa4sim {

struct AsyncQueue;
struct Instruction;

/// The kinds of queue, and who has one of each.
enum class Unit : uint8_t {
  BulkLoad,     ///< The CTA. The only queue that completes out of order.
  BulkStore,    ///< Each thread.
  ThreadCopy,   ///< Each thread: cp.async.
  TensorCore,   ///< Each warp: tcgen05.mma, cp and commit.
  TensorAccess, ///< Each warp: tcgen05.ld and st.
  WarpgroupMma, ///< Each warpgroup.
};

/// The size of an operation, for observers that estimate its time.
struct Work {
  /// What it copies, or what an MMA reads from the shared memory of one CTA.
  uint32_t bytes = 0;
  /// The M, N and K of an MMA, over both CTAs of a pair.
  uint16_t rows = 0, columns = 0, depth = 0;
};

struct AsyncOperation {
  const Instruction *origin;
  unsigned warp;
  LaneMask lanes;
  Work work;
  std::function<void()> complete;
  // The engine fills in the rest.
  const AsyncQueue *queue = nullptr;
  /// Its position in the queue's order of issue, counted from 1.
  uint64_t ticket = 0;
  uint64_t deadline = 0;
};

/// The bookkeeping behind commit_group and wait_group.
class CommitGroups {
public:
  /// Closes a group after the first `issued` operations.
  void commit(uint64_t issued) { ends.push_back(issued); }
  /// How many operations are in groups older than the `allowed` latest.
  uint64_t mustComplete(uint64_t allowed) const {
    return allowed < ends.size() ? ends[ends.size() - 1 - allowed] : 0;
  }

private:
  std::vector<uint64_t> ends;
};

struct AsyncQueue {
  uint64_t issued() const { return completed + pending.size(); }

  Unit unit;
  /// The CTA, and the thread, warp or warpgroup in it.
  unsigned rank, owner;
  std::deque<AsyncOperation> pending = {};
  uint64_t completed = 0;
  CommitGroups groups = {};
};

class AsyncEngine {
public:
  AsyncEngine(unsigned rank, Random &random, const Observers &observers)
      : rank(rank), random(random), observers(observers) {}

  AsyncQueue &queue(Unit unit, unsigned owner);
  void issue(AsyncQueue &queue, AsyncOperation operation);
  /// Removes the next operation of `queue`, for the caller to complete.
  AsyncOperation pop(AsyncQueue &queue);

  /// Advances the clock by one time slice.
  void tick() { ++now; }
  /// These return a queue that has work, or null.
  AsyncQueue *findOverdue();
  AsyncQueue *pickAny();

private:
  unsigned rank;
  Random &random;
  const Observers &observers;
  std::map<std::pair<Unit, unsigned>, AsyncQueue> queues;
  std::vector<AsyncQueue *> busy;
  uint64_t now = 0;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_ASYNCENGINE_H
