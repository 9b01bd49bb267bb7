//===- WgmmaRegisters.cpp - The rules for the registers of a wgmma --------===//

#include "Machine/WgmmaRegisters.h"

#include "Machine/Step.h"

namespace fa4sim {
namespace {

std::string_view nameOf(const Step &step, Slot slot) {
  return step.cta.launch.kernel.slotNames[slot];
}

void checkNotBeingWritten(const Step &step, Slot slot) {
  if (step.warp.inFlight.ticketOf(slot))
    step.hazard(Rule::RegisterInFlight, nameOf(step, slot),
                " is the accumulator of a wgmma that no wgmma.wait_group "
                "covers");
}

void reportUnfenced(const Step &step, Slot slot, std::string_view verb) {
  step.hazard(Rule::WgmmaFence, nameOf(step, slot), " was ", verb,
              " since the last wgmma.fence");
}

bool isMoveOfConstant(const Instruction &instruction) {
  return instruction.reads.empty() && instruction.opcode.starts_with("mov.");
}

} // namespace

void WgmmaRegisters::prepare(const Step &step) {
  if (histories.empty())
    histories.resize(step.cta.launch.kernel.slotNames.size());
}

void WgmmaRegisters::checkNotBeingRead(const Step &step, Slot slot) const {
  if (histories[slot].readingTicket > awaited)
    step.hazard(Rule::RegisterInFlight, nameOf(step, slot),
                " is overwritten while it holds A for a wgmma that no "
                "wgmma.wait_group covers");
}

void WgmmaRegisters::checkMma(const Step &step, const WgmmaOperands &operands,
                              uint64_t ticket) {
  prepare(step);
  if (!fences)
    step.hazard(Rule::WgmmaFence, "a wgmma.fence must precede the first wgmma");
  auto isUnfenced = [this](uint32_t after) { return after && after == fences; };
  for (Slot slot : operands.aFragment) {
    checkNotBeingWritten(step, slot);
    if (isUnfenced(histories[slot].writtenAfter))
      reportUnfenced(step, slot, "written");
    histories[slot].readingTicket = ticket;
  }
  uint32_t shape = operands.columns << 8 | operands.a.depth();
  for (Slot slot : operands.accumulator) {
    History &history = histories[slot];
    checkNotBeingRead(step, slot);
    if (history.shape != shape) {
      checkNotBeingWritten(step, slot);
      if (isUnfenced(history.writtenAfter))
        reportUnfenced(step, slot, "written");
    }
    if (isUnfenced(history.readAfter))
      reportUnfenced(step, slot, "read");
    history.writtenAfter = fences;
    history.shape = shape;
  }
}

void WgmmaRegisters::checkMove(const Step &step, Slot target, Slot source) {
  const InFlightRegisters &inFlight = step.warp.inFlight;
  if (inFlight.ticketOf(target) > inFlight.ticketOf(source))
    checkNotBeingWritten(step, target);
  History &history = histories[target];
  // A move that changes the value of A cannot be removed.
  if (history.readingTicket > awaited &&
      !std::ranges::equal(step.registers[target].bits,
                          step.registers[source].bits))
    checkNotBeingRead(step, target);
  history = {0, histories[source].writtenAfter, histories[source].shape,
             history.readingTicket};
}

void WgmmaRegisters::checkOrdinary(const Step &step) {
  prepare(step);
  const Instruction &instruction = *step.instruction;
  if (instruction.isCopy)
    return checkMove(step, instruction.writes[0], instruction.reads[0]);
  if (step.warp.inFlight.any()) {
    for (Slot slot : instruction.reads)
      checkNotBeingWritten(step, slot);
    for (Slot slot : instruction.writes) {
      checkNotBeingWritten(step, slot);
      checkNotBeingRead(step, slot);
    }
  }
  for (Slot slot : instruction.reads)
    histories[slot].readAfter = fences;
  uint32_t writtenAfter = isMoveOfConstant(instruction) ? 0 : fences;
  for (Slot slot : instruction.writes)
    histories[slot] = {.writtenAfter = writtenAfter};
}

} // namespace fa4sim
