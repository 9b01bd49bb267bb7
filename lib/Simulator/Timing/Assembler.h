//===- Assembler.h - A stand-in for ptxas ---------------------------------===//
//
// The simulator runs PTX, but an SM runs what ptxas makes of it. This drops
// and fuses instructions as ptxas does, and orders each block to keep the
// pipes busy. It allocates no registers, so nothing ever spills.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_TIMING_ASSEMBLER_H
#define FA4_SIMULATOR_TIMING_ASSEMBLER_H

#include "Timing/Selection.h"

namespace fa4sim::timing {

/// Something that an op may have to wait for: below the kernel's number of
/// slots a register as it is when the block begins, and from there on the
/// result of one of the block's ops.
using Value = uint32_t;

/// A machine instruction.
struct Op {
  uint32_t pc;
  OpCost cost;
  Value result;
  std::vector<Value> operands;
  /// How long after its operands it can issue.
  Clock operandDelay = 0;
  /// Whether it waits for the warp's accesses to shared and tensor memory.
  bool drains = false;
};

struct Block {
  /// A register that later blocks read, and what it is made of.
  struct Output {
    Slot slot;
    Value value;
  };

  uint32_t firstPc, lastPc;
  /// In the order of issue.
  std::vector<Op> ops = {};
  std::vector<Output> outputs = {};
};

/// For each instruction that ends a block, where the block begins; for the
/// others Instruction::nowhere.
std::vector<uint32_t> findBlocks(const Kernel &kernel);

class Assembler {
public:
  /// `varies` marks the instructions whose result differs between lanes.
  Assembler(const Kernel &kernel, const Chip &chip,
            const std::vector<bool> &varies);

  /// The block that this instruction ends.
  const Block &block(uint32_t lastPc);
  /// Every Value is less than this.
  size_t valueCount() const {
    return kernel.slotNames.size() + kernel.instructions.size();
  }

private:
  class BlockBuilder;

  const Kernel &kernel;
  const Chip &chip;
  const std::vector<bool> &varies;
  std::vector<uint32_t> firstPcs;
  /// For each register, how many instructions read it, and whether any does so
  /// before its own block has written it.
  std::vector<uint32_t> readers;
  std::vector<bool> crossesBlocks;
  std::vector<std::optional<Block>> blocks;
};

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_ASSEMBLER_H
