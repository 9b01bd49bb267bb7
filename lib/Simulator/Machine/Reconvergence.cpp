//===- Reconvergence.cpp - Where divergent lanes meet again ---------------===//
//
// The order of blocks in PTX says nothing about which lanes should wait for
// which, so, like ptxas, we reconverge at post-dominators. They are computed as
// dominators of the reversed graph, by Cooper, Harvey and Kennedy's iteration.
//
//===----------------------------------------------------------------------===//

#include "Machine/Kernel.h"

#include <algorithm>

namespace fa4sim {
namespace {

using Control = Instruction::Control;
using Graph = std::vector<std::vector<uint32_t>>;
constexpr uint32_t nowhere = Instruction::nowhere;

/// Every exit leads to the last instruction. A trap leads nowhere, so it does
/// not keep the surviving lanes apart.
Graph findSuccessors(const std::vector<Instruction> &instructions) {
  uint32_t last = instructions.size() - 1;
  Graph successors(instructions.size());
  for (uint32_t pc = 0; pc < last; ++pc) {
    const Instruction &instruction = instructions[pc];
    if (instruction.control == Control::None || instruction.guard)
      successors[pc].push_back(pc + 1);
    for (uint32_t target : instruction.targets)
      successors[pc].push_back(target);
    if (instruction.control == Control::Exit)
      successors[pc].push_back(last);
  }
  return successors;
}

/// The instructions that reach the last, in post-order of a walk back from it.
std::vector<uint32_t> walkBackwards(const Graph &successors) {
  Graph unvisited(successors.size());
  for (uint32_t pc = 0; pc < successors.size(); ++pc)
    for (uint32_t next : successors[pc])
      unvisited[next].push_back(pc);

  std::vector<uint32_t> order, path(1, successors.size() - 1);
  std::vector<bool> seen(successors.size());
  while (!path.empty()) {
    std::vector<uint32_t> &predecessors = unvisited[path.back()];
    if (predecessors.empty()) {
      order.push_back(path.back());
      path.pop_back();
      continue;
    }
    uint32_t pc = predecessors.back();
    predecessors.pop_back();
    if (!seen[pc]) {
      seen[pc] = true;
      path.push_back(pc);
    }
  }
  return order;
}

std::vector<uint32_t> findPostDominators(const Graph &successors) {
  std::vector<uint32_t> order = walkBackwards(successors);
  std::vector<uint32_t> rank(successors.size());
  for (uint32_t index = 0; index < order.size(); ++index)
    rank[order[index]] = index;

  std::vector<uint32_t> dominator(successors.size(), nowhere);
  dominator.back() = successors.size() - 1;
  auto meet = [&](uint32_t a, uint32_t b) {
    while (a != b) {
      uint32_t &lower = rank[a] < rank[b] ? a : b;
      lower = dominator[lower];
    }
    return a;
  };
  order.pop_back();
  std::ranges::reverse(order);
  for (bool changed = true; changed;) {
    changed = false;
    for (uint32_t pc : order) {
      uint32_t common = nowhere;
      for (uint32_t next : successors[pc])
        if (dominator[next] != nowhere)
          common = common == nowhere ? next : meet(common, next);
      changed |= dominator[pc] != common;
      dominator[pc] = common;
    }
  }
  return dominator;
}

} // namespace

void findReconvergencePoints(std::vector<Instruction> &instructions) {
  std::vector<uint32_t> dominator =
      findPostDominators(findSuccessors(instructions));
  for (uint32_t pc = 0; pc < instructions.size(); ++pc) {
    if (instructions[pc].control != Control::Branch || dominator[pc] == nowhere)
      continue;
    // Lanes need not wait for each other only to exit.
    const Instruction &meeting = instructions[dominator[pc]];
    if (meeting.control != Control::Exit || meeting.guard)
      instructions[pc].reconvergence = dominator[pc];
  }
}

} // namespace fa4sim
