//===- InstructionSet.cpp - The instructions, by family -------------------===//

#include "Instructions/InstructionSet.h"

#include "Instructions/Decoder.h"

namespace fa4sim {
namespace {

const InstructionTable &arithmeticFor(Type::Kind kind) {
  static const InstructionTable integer = integerInstructions(),
                                floating = floatInstructions(),
                                half = halfInstructions();
  if (kind == Type::Half || kind == Type::BFloat)
    return half;
  return kind == Type::Float ? floating : integer;
}

void decodeArithmetic(Decoder &d) {
  std::string_view opcode = d.instruction.opcode;
  const InstructionTable &table = arithmeticFor(d.peekType().kind);
  auto found = table.find(opcode.substr(0, opcode.find('.')));
  if (found == table.end())
    d.refuse("unsupported type");
  found->second(d);
}

InstructionTable allInstructions() {
  InstructionTable table;
  for (Type::Kind kind : {Type::Signed, Type::Float, Type::Half})
    for (const auto &entry : arithmeticFor(kind))
      table[entry.first] = decodeArithmetic;
  for (auto family : {carryInstructions,
                      packedIntegerInstructions,
                      bitInstructions,
                      comparisonInstructions,
                      conversionInstructions,
                      moveInstructions,
                      memoryInstructions,
                      atomicInstructions,
                      fenceInstructions,
                      clusterInstructions,
                      controlInstructions,
                      warpInstructions,
                      mbarrierInstructions,
                      bulkCopyInstructions,
                      tensorMapInstructions,
                      threadCopyInstructions,
                      copyGroupInstructions,
                      matrixTransferInstructions,
                      warpMmaInstructions,
                      wgmmaInstructions,
                      tensorAllocationInstructions,
                      tensorCopyInstructions,
                      tensorMemoryInstructions,
                      tensorCoreInstructions})
    table.merge(family());
  return table;
}

} // namespace

Decode findInstruction(std::string_view name) {
  static const InstructionTable table = allInstructions();
  auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

} // namespace fa4sim
