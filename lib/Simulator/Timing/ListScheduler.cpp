//===- ListScheduler.cpp - Orders the ops of a block ----------------------===//

#include "Timing/ListScheduler.h"

#include <algorithm>
#include <tuple>

namespace fa4sim::timing {
namespace {

struct Node {
  struct Edge {
    size_t user;
    Clock delay;
  };

  Freedom freedom;
  std::vector<Edge> edges = {};
  unsigned unscheduledInputs = 0;
  Clock earliest = 0;
};

std::vector<Node> findDependences(const std::vector<Op> &ops,
                                  const Kernel &kernel) {
  std::vector<Node> nodes;
  std::optional<size_t> lastOrdered;
  for (const Op &op : ops) {
    size_t index = nodes.size();
    nodes.push_back({freedomOf(kernel.instructions[op.pc])});
    auto follow = [&](size_t earlier, Clock delay) {
      nodes[earlier].edges.push_back({index, delay});
      ++nodes[index].unscheduledInputs;
    };
    for (Value operand : op.operands) {
      auto producer = std::ranges::lower_bound(ops, operand, {}, &Op::result);
      if (producer->result == operand)
        follow(producer - ops.begin(),
               producer->cost.latency + op.operandDelay);
    }
    if (nodes[index].freedom == Freedom::Ends) {
      for (size_t earlier = 0; earlier < index; ++earlier)
        follow(earlier, 0);
    } else if (nodes[index].freedom == Freedom::Ordered) {
      if (lastOrdered)
        follow(*lastOrdered, 0);
      lastOrdered = index;
    }
  }
  return nodes;
}

} // namespace

void scheduleOps(std::vector<Op> &ops, const Kernel &kernel) {
  std::vector<Node> nodes = findDependences(ops, kernel);
  std::vector<size_t> candidates;
  for (size_t index = 0; index < nodes.size(); ++index)
    if (!nodes[index].unscheduledInputs)
      candidates.push_back(index);

  Clock now = 0;
  std::array<Clock, pipeCount> pipeFree{};
  auto startOf = [&](size_t index) {
    return std::max(
        {now, nodes[index].earliest, pipeFree[size_t(ops[index].cost.pipe)]});
  };
  // Ties go to what other warps may wait for, then to the slowest pipe.
  auto rank = [&](size_t index) {
    return std::tuple(startOf(index), nodes[index].freedom == Freedom::Floats,
                      -ops[index].cost.interval, index);
  };

  std::vector<Op> scheduled;
  while (!candidates.empty()) {
    size_t index = std::ranges::min(candidates, {}, rank);
    std::erase(candidates, index);
    Clock start = startOf(index);
    OpCost cost = ops[index].cost;
    pipeFree[size_t(cost.pipe)] = start + cost.interval;
    now = start + cost.stall;
    for (auto [user, delay] : nodes[index].edges) {
      nodes[user].earliest = std::max(nodes[user].earliest, start + delay);
      if (--nodes[user].unscheduledInputs == 0)
        candidates.push_back(user);
    }
    scheduled.push_back(std::move(ops[index]));
  }
  ops = std::move(scheduled);
}

} // namespace fa4sim::timing
