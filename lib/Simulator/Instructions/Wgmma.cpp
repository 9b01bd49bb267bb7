//===- Wgmma.cpp - Hopper's warpgroup MMA instructions --------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/MmaTypes.h"

namespace fa4sim {
namespace {

void takeCommonModifiers(Decoder &d) {
  d.require(Feature::Wgmma);
  d.expectWarpWide();
}

/// Takes an immediate that is either `off` or `on`.
bool takeSwitch(Decoder &d, int64_t off, int64_t on) {
  auto value = static_cast<int64_t>(d.immediate());
  if (value != off && value != on)
    d.refuse("expected ", off, " or ", on, ", got ", value);
  return value == on;
}

unsigned takeColumns(Decoder &d, unsigned depth) {
  unsigned columns = d.acceptNumbered("m64n", concat("k", depth)).value_or(0);
  if (!columns || columns % 8 || columns > maxMmaExtent)
    d.refuse("expected the shape m64nNk", depth,
             ", N a multiple of 8 up to 256");
  return columns;
}

void decodeMma(Decoder &d) {
  takeCommonModifiers(d);
  MmaTypes types(d);
  WgmmaOperands operands{types.d, types.a, types.b,
                         takeColumns(d, types.a.depth())};
  for (const ptx::Operand &element :
       d.nextVector(types.d.registerCount(operands.columns)))
    operands.accumulator.push_back(d.destination(element, 32));
  bool isAInRegisters = d.peek().kind == ptx::Operand::Kind::Vector;
  if (isAInRegisters)
    for (const ptx::Operand &element : d.nextVector(4))
      operands.aFragment.push_back(d.source(element, Decoder::rawType(32)));
  else
    operands.aDescriptor = d.source(64);
  operands.bDescriptor = d.source(64);
  operands.accumulate = d.predicate();
  operands.a.isNegated = takeSwitch(d, 1, -1);
  operands.b.isNegated = takeSwitch(d, 1, -1);
  if (elementBits(types.a.element) == 16) {
    operands.a.isTransposed = !isAInRegisters && takeSwitch(d, 0, 1);
    operands.b.isTransposed = takeSwitch(d, 0, 1);
  }
  d.bind([operands](Step &step) { issueWgmma(step, operands); });
}

void decodeFence(Decoder &d) {
  takeCommonModifiers(d);
  d.bind(fenceWgmmas);
}

void decodeCommitGroup(Decoder &d) {
  takeCommonModifiers(d);
  d.bind(commitWgmmas);
}

void decodeWaitGroup(Decoder &d) {
  takeCommonModifiers(d);
  d.bind([allowed = d.immediate()](Step &step) {
    return awaitWgmmas(step, allowed);
  });
}

} // namespace

InstructionTable wgmmaInstructions() {
  return {
      {"wgmma.mma_async", decodeMma},
      {"wgmma.fence", decodeFence},
      {"wgmma.commit_group", decodeCommitGroup},
      {"wgmma.wait_group", decodeWaitGroup},
  };
}

} // namespace fa4sim
