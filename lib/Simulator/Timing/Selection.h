//===- Selection.h - What ptxas makes of an instruction -------------------===//

#ifndef FA4_SIMULATOR_TIMING_SELECTION_H
#define FA4_SIMULATOR_TIMING_SELECTION_H

#include "Machine/Kernel.h"
#include "Timing/Costs.h"

namespace fa4sim::timing {

/// How far the assembler may move an instruction within its block.
enum class Freedom : uint8_t {
  Floats,  ///< Wherever its operands allow.
  Ordered, ///< Never past another that is ordered.
  Ends,    ///< Nothing moves past it.
};

Freedom freedomOf(const Instruction &instruction);

/// Empty if no machine instruction remains of it. `isUniform` says that its
/// result is the same in every lane.
std::optional<OpCost> select(const Instruction &instruction, bool isUniform,
                             const Costs &costs);

/// Whether one machine instruction does both, if only `user` needs the result
/// of `producer`.
bool canFuse(const Instruction &producer, const Instruction &user,
             const Chip &chip);

/// Whether the opcode is `name`, with or without modifiers.
bool isNamed(const Instruction &instruction, std::string_view name);
bool mentions(const Instruction &instruction, std::string_view text);

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_SELECTION_H
