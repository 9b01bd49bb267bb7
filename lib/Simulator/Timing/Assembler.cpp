//===- Assembler.cpp - A stand-in for ptxas -------------------------------===//

#include "Timing/Assembler.h"

#include "Timing/ListScheduler.h"

#include <algorithm>
#include <map>
#include <set>

namespace fa4sim::timing {
namespace {

/// ptxas turns a branch around so few instructions into guards.
constexpr uint32_t maxGuardedInstructions = 4;
/// One R2P serves seven tests of single bits, and the eighth is a LOP3.
constexpr unsigned bitTestsPerOp = 4;

bool becomesGuards(const std::vector<Instruction> &instructions, uint32_t pc,
                   const std::vector<unsigned> &branchesTo) {
  const Instruction &branch = instructions[pc];
  if (!branch.guard || branch.targets.size() != 1)
    return false;
  uint32_t target = branch.targets[0];
  if (target <= pc || target > pc + 1 + maxGuardedInstructions)
    return false;
  for (uint32_t skipped = pc + 1; skipped < target; ++skipped)
    if (branchesTo[skipped] ||
        freedomOf(instructions[skipped]) == Freedom::Ends)
      return false;
  return branchesTo[target] == 1;
}

} // namespace

std::vector<uint32_t> findBlocks(const Kernel &kernel) {
  const std::vector<Instruction> &instructions = kernel.instructions;
  std::vector<unsigned> branchesTo(instructions.size() + 1);
  for (const Instruction &instruction : instructions)
    for (uint32_t target : instruction.targets)
      ++branchesTo[target];

  std::vector<uint32_t> firstPcs(instructions.size(), Instruction::nowhere);
  for (uint32_t pc = 0, first = 0; pc < instructions.size(); ++pc) {
    if (becomesGuards(instructions, pc, branchesTo)) {
      branchesTo[instructions[pc].targets[0]] = 0;
    } else if (branchesTo[pc + 1] ||
               freedomOf(instructions[pc]) == Freedom::Ends) {
      firstPcs[pc] = first;
      first = pc + 1;
    }
  }
  return firstPcs;
}

/// Selects the ops of one block, in the order of the text.
class Assembler::BlockBuilder {
public:
  BlockBuilder(const Assembler &assembler, uint32_t lastPc)
      : assembler(assembler), kernel(assembler.kernel),
        costs(costsOf(assembler.chip)),
        block{assembler.firstPcs[lastPc], lastPc} {}

  Block build() && {
    for (uint32_t pc = block.firstPc; pc <= block.lastPc; ++pc)
      add(pc);
    for (const auto &[slot, values] : definitions)
      if (assembler.crossesBlocks[slot] && !values.empty())
        block.outputs.push_back({slot, std::ranges::max(values)});
    for (auto &[result, op] : ops)
      block.ops.push_back(std::move(op));
    scheduleOps(block.ops, kernel);
    return std::move(block);
  }

private:
  void add(uint32_t pc) {
    const Instruction &instruction = kernel.instructions[pc];
    std::optional<OpCost> cost =
        select(instruction, !assembler.varies[pc], costs);
    if (!instruction.targets.empty() && pc != block.lastPc)
      cost.reset();

    const Instruction *fused = cost ? fuseProducer(pc) : nullptr;
    if (fused && isNamed(*fused, "and") && fused->reads.size() == 1 &&
        isNamed(instruction, "setp") && bitTests++ % bitTestsPerOp)
      cost.reset();

    std::vector<Value> values = resolve(instruction.reads);
    if (cost) {
      Value result = kernel.slotNames.size() + pc;
      bool drains = isNamed(instruction, "tcgen05.wait::st") ||
                    isNamed(instruction, "fence") ||
                    isNamed(instruction, "membar");
      ops.emplace(result, Op{pc, *cost, result, std::move(values),
                             instruction.guard ? costs.guardDelay : 0, drains});
      if (!fused)
        unfused.insert(result);
      values = {result};
    }
    for (Slot slot : instruction.writes)
      definitions[slot] = values;
  }

  /// Removes an op that the instruction makes needless, and returns its source.
  const Instruction *fuseProducer(uint32_t pc) {
    const Instruction &user = kernel.instructions[pc];
    for (Slot slot : user.reads) {
      auto defined = definitions.find(slot);
      if (defined == definitions.end() || defined->second.size() != 1 ||
          assembler.readers[slot] != 1 || !unfused.contains(defined->second[0]))
        continue;
      auto op = ops.find(defined->second[0]);
      const Instruction &producer = kernel.instructions[op->second.pc];
      if (producer.writes != std::vector{slot} ||
          !canFuse(producer, user, assembler.chip))
        continue;
      defined->second = std::move(op->second.operands);
      unfused.erase(op->first);
      ops.erase(op);
      return &producer;
    }
    return nullptr;
  }

  std::vector<Value> resolve(const std::vector<Slot> &slots) const {
    std::set<Value> values;
    for (Slot slot : slots) {
      if (auto defined = definitions.find(slot); defined != definitions.end())
        values.insert(defined->second.begin(), defined->second.end());
      else
        values.insert(slot);
    }
    return {values.begin(), values.end()};
  }

  const Assembler &assembler;
  const Kernel &kernel;
  const Costs &costs;
  Block block;
  std::map<Value, Op> ops;
  /// The ops that stand for a single instruction.
  std::set<Value> unfused;
  /// What each register that the block has written so far is made of.
  std::map<Slot, std::vector<Value>> definitions;
  unsigned bitTests = 0;
};

Assembler::Assembler(const Kernel &kernel, const Chip &chip,
                     const std::vector<bool> &varies)
    : kernel(kernel), chip(chip), varies(varies), firstPcs(findBlocks(kernel)),
      readers(kernel.slotNames.size()), crossesBlocks(readers.size()),
      blocks(firstPcs.size()) {
  std::set<Slot> written;
  for (size_t pc = 0; pc < firstPcs.size(); ++pc) {
    const Instruction &instruction = kernel.instructions[pc];
    for (Slot slot : instruction.reads) {
      ++readers[slot];
      if (!written.contains(slot))
        crossesBlocks[slot] = true;
    }
    written.insert(instruction.writes.begin(), instruction.writes.end());
    if (firstPcs[pc] != Instruction::nowhere)
      written.clear();
  }
}

const Block &Assembler::block(uint32_t lastPc) {
  std::optional<Block> &found = blocks[lastPc];
  if (!found)
    found = BlockBuilder(*this, lastPc).build();
  return *found;
}

} // namespace fa4sim::timing
