//===- Wgmma.cpp - Hopper's warpgroup MMA instructions --------------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"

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

void decodeMma(Decoder &d) {
  takeCommonModifiers(d);
  WgmmaOperands operands;
  operands.columns = d.acceptNumbered("m64n", "k16").value_or(0);
  if (!operands.columns || operands.columns % 8 ||
      operands.columns > maxMmaExtent)
    d.refuse("expected the shape m64nNk16, N a multiple of 8 up to 256");
  d.expect("f32");
  bool isBFloat = d.expectOneOf({"f16", "bf16"}) == 1;
  d.expect(isBFloat ? "bf16" : "f16");
  operands.aFormat.isBFloat = operands.bFormat.isBFloat = isBFloat;

  for (const ptx::Operand &element : d.nextVector(operands.columns / 2))
    operands.accumulator.push_back(d.destination(element, 32));
  // MMAs may follow one another on one accumulator without a wait.
  d.instruction.slots.clear();
  bool isAInRegisters = d.peek().kind == ptx::Operand::Kind::Vector;
  if (isAInRegisters)
    for (const ptx::Operand &element : d.nextVector(4))
      operands.aFragment.push_back(d.source(element, Decoder::rawType(32)));
  else
    operands.aDescriptor = d.source(64);
  operands.bDescriptor = d.source(64);
  operands.accumulate = d.predicate();
  operands.aFormat.isNegated = takeSwitch(d, 1, -1);
  operands.bFormat.isNegated = takeSwitch(d, 1, -1);
  operands.aFormat.isTransposed = !isAInRegisters && takeSwitch(d, 0, 1);
  operands.bFormat.isTransposed = takeSwitch(d, 0, 1);
  d.bind([operands](Step &step) { issueWgmma(step, operands); });
}

void decodeCommitGroup(Decoder &d) {
  takeCommonModifiers(d);
  d.bind(
      [](Step &step) { step.warp.wgmmaGroups.commit(step.warp.issuedWgmmas); });
}

void decodeWaitGroup(Decoder &d) {
  takeCommonModifiers(d);
  d.bind([allowed = d.immediate()](Step &step) {
    Warp &warp = step.warp;
    uint64_t ticket = warp.wgmmaGroups.mustComplete(allowed);
    Flow flow = step.await(
        step.cta.async.queue(Unit::WarpgroupMma, warp.warpgroup()), ticket);
    if (flow == Flow::Next)
      warp.inFlight.retireThrough(ticket);
    return flow;
  });
}

} // namespace

InstructionTable wgmmaInstructions() {
  return {
      {"wgmma.mma_async", decodeMma},
      {"wgmma.fence", takeCommonModifiers},
      {"wgmma.commit_group", decodeCommitGroup},
      {"wgmma.wait_group", decodeWaitGroup},
  };
}

} // namespace fa4sim
