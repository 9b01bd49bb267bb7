//===- Kernel.h - A kernel, decoded and ready to run ----------------------===//

#ifndef FA4_SIMULATOR_MACHINE_KERNEL_H
#define FA4_SIMULATOR_MACHINE_KERNEL_H

#include "Machine/Lanes.h"
#include "Ptx/Syntax.h"

#include <memory>

namespace fa4sim {

class Cta;
struct Step;

/// What becomes of the threads after an operation.
enum class Flow : uint8_t {
  Next,  ///< They go on.
  Retry, ///< They wait, then run the operation again.
};

/// The effect of an instruction, with its operands and modifiers bound.
class Operation {
public:
  virtual ~Operation() = default;
  virtual Flow execute(Step &step) const = 0;
};

struct PredicateSource {
  Slot slot = 0;
  bool negated = false;

  LaneMask evaluate(const Lanes *registers) const {
    return trueLanes(registers[slot]) ^ (negated ? allLanes : 0);
  }
};

struct Instruction {
  enum class Control : uint8_t { None, Branch, Exit, Trap };
  static constexpr uint32_t nowhere = ~uint32_t{0};

  /// Null for control transfers, and for hints that have no effect here.
  std::unique_ptr<Operation> operation;
  std::optional<PredicateSource> guard;
  /// Holds the lanes that must execute this instruction together.
  std::optional<Slot> memberMask;
  Control control = Control::None;
  /// Where a branch goes. With a selector, each lane's value picks one.
  std::vector<uint32_t> targets;
  std::optional<Slot> selector;
  /// Where the lanes that a branch separates meet again.
  uint32_t reconvergence = nowhere;
  /// The registers it reads, its guard included, and those it writes. A 64-bit
  /// register is listed by its first slot.
  std::vector<Slot> reads, writes;

  std::string_view opcode;
  unsigned line = 0;
  std::string_view sourceFile;
  unsigned sourceLine = 0;
};

/// Immediates and special registers live in the register file too, so that
/// every operand is a slot. They are filled in when a warp starts.
struct ConstantSlot {
  Slot slot;
  uint32_t value;
};
struct SpecialSlot {
  Slot slot;
  uint32_t (*read)(const Cta &cta, unsigned thread);
};

struct Kernel {
  struct Parameter {
    uint32_t offset, bytes;
  };

  std::string_view name;
  std::vector<Instruction> instructions;
  std::vector<std::string_view> slotNames;
  std::vector<ConstantSlot> constants;
  /// The constants that are shared addresses, and so hold the CTA's rank.
  std::vector<Slot> sharedAddresses;
  std::vector<SpecialSlot> specials;

  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0;
  uint32_t localBytes = 0;
  /// Static shared variables lie below this address, the dynamic array above.
  uint32_t dynamicSharedBase = reservedSharedBytes;
  uint32_t dynamicSharedLimit = 0;

  std::optional<Dim3> requiredThreads, maxThreads;
  std::optional<Dim3> requiredCluster;
  std::optional<uint32_t> maxClusterSize;
  bool needsCluster = false, allowsLargeCluster = false;
  /// The .cta_group of its tcgen05 instructions, or 0.
  unsigned ctaGroup = 0;
  /// Registers per thread at launch; 0 if the kernel leaves that to ptxas.
  uint32_t entryRegisters = 0;

  uint32_t staticSharedBytes() const {
    return dynamicSharedBase - reservedSharedBytes;
  }
};

/// Sets Instruction::reconvergence to each conditional branch's immediate
/// post-dominator. The last instruction must be an unconditional exit.
void findReconvergencePoints(std::vector<Instruction> &instructions);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_KERNEL_H
