//===- InstructionSet.h - The instructions, by family ---------------------===//

#ifndef FA4_SIMULATOR_INSTRUCTIONS_INSTRUCTIONSET_H
#define FA4_SIMULATOR_INSTRUCTIONS_INSTRUCTIONSET_H

#include "Machine/Kernel.h"

#include <unordered_map>

namespace fa4sim {

class Decoder;

using Decode = void (*)(Decoder &);
using InstructionTable = std::unordered_map<std::string_view, Decode>;

/// Finds an instruction by a name such as "add" or "tcgen05.mma", or null.
Decode findInstruction(std::string_view name);

decltype(SpecialSlot::read) findSpecialRegister(std::string_view name);

// Arithmetic. Instructions such as add are in several tables, and their type
// chooses between them.
InstructionTable integerInstructions();
InstructionTable floatInstructions();
InstructionTable halfInstructions();

InstructionTable carryInstructions();
InstructionTable packedIntegerInstructions();
InstructionTable bitInstructions();
InstructionTable comparisonInstructions();
InstructionTable conversionInstructions();
InstructionTable moveInstructions();
InstructionTable memoryInstructions();
InstructionTable atomicInstructions();
InstructionTable fenceInstructions();
InstructionTable clusterInstructions();
InstructionTable controlInstructions();
InstructionTable warpInstructions();
InstructionTable mbarrierInstructions();
InstructionTable bulkCopyInstructions();
InstructionTable tensorMapInstructions();
InstructionTable threadCopyInstructions();
InstructionTable copyGroupInstructions();
InstructionTable matrixTransferInstructions();
InstructionTable warpMmaInstructions();
InstructionTable wgmmaInstructions();
InstructionTable tensorAllocationInstructions();
InstructionTable tensorCopyInstructions();
InstructionTable tensorMemoryInstructions();
InstructionTable tensorCoreInstructions();

} // namespace fa4sim

#endif // FA4_SIMULATOR_INSTRUCTIONS_INSTRUCTIONSET_H
