//===- AsyncEngine.cpp - Operations that finish after they issue ----------===//

#include "Machine/AsyncEngine.h"

namespace fa4sim {

// Delays in time slices. Even the long one is finite, for the sake of a warp
// that polls memory for the result.
constexpr uint64_t shortDelay = 32, longDelay = 1 << 16;

AsyncQueue &AsyncEngine::queue(Unit unit, unsigned owner) {
  auto found = queues.find({unit, owner});
  if (found == queues.end())
    found = queues.insert({{unit, owner}, AsyncQueue{unit, rank, owner}}).first;
  return found->second;
}

void AsyncEngine::issue(AsyncQueue &queue, AsyncOperation operation) {
  operation.deadline =
      now + (random.oneIn(4) ? 1 + random.below(shortDelay) : longDelay);
  operation.queue = &queue;
  operation.ticket = queue.issued() + 1;
  observers.tell(&Observer::issued, operation);
  if (queue.pending.empty())
    busy.push_back(&queue);
  queue.pending.push_back(std::move(operation));
  if (queue.unit == Unit::BulkLoad)
    std::swap(queue.pending.back(),
              queue.pending[random.below(queue.pending.size())]);
}

AsyncOperation AsyncEngine::pop(AsyncQueue &queue) {
  AsyncOperation operation = std::move(queue.pending.front());
  queue.pending.pop_front();
  ++queue.completed;
  if (queue.pending.empty())
    std::erase(busy, &queue);
  return operation;
}

AsyncQueue *AsyncEngine::findOverdue() {
  for (AsyncQueue *queue : busy)
    if (queue->pending.front().deadline <= now)
      return queue;
  return nullptr;
}

AsyncQueue *AsyncEngine::pickAny() {
  return busy.empty() ? nullptr : busy[random.below(busy.size())];
}

} // namespace fa4sim
