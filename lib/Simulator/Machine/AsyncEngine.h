//===- AsyncEngine.h - Operations that finish after they issue ------------===//
//
// An asynchronous operation does all its work, reading included, at the moment
// it completes. Most complete only once no warp can run, so a kernel that
// forgets a wait sees stale data instead of getting lucky.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_ASYNCENGINE_H
#define FA4_SIMULATOR_MACHINE_ASYNCENGINE_H

#include "Support/Random.h"

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace fa4sim {

struct Instruction;

/// The kinds of queue, and who has one of each.
enum class Unit : uint8_t {
  BulkLoad,     ///< The CTA. The only queue that completes out of order.
  BulkStore,    ///< Each thread.
  ThreadCopy,   ///< Each thread: cp.async.
  TensorCore,   ///< Each warp: tcgen05.mma and commit.
  TensorAccess, ///< Each warp: tcgen05.ld and st.
  WarpgroupMma, ///< Each warpgroup.
};

struct AsyncOperation {
  const Instruction *origin;
  unsigned warp;
  std::function<void()> complete;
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

  std::deque<AsyncOperation> pending;
  uint64_t completed = 0;
  CommitGroups groups;
  bool isOrdered = true;
};

class AsyncEngine {
public:
  explicit AsyncEngine(Random &random) : random(random) {}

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
  Random &random;
  std::map<std::pair<Unit, unsigned>, AsyncQueue> queues;
  std::vector<AsyncQueue *> busy;
  uint64_t now = 0;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_ASYNCENGINE_H
