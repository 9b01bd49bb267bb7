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

/// A move gives the same result however often it runs, so it can be tried.
bool moveChanges(Step &step, Slot target) {
  Lanes before = step.registers[target];
  step.instruction->operation->execute(step);
  return !std::ranges::equal(before.bits, step.registers[target].bits);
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

void WgmmaRegisters::checkMove(Step &step, uint64_t ticket) {
  prepare(step);
  const Instruction &move = *step.instruction;
  History origin;
  for (Slot slot : move.reads)
    if (!(move.guard && move.guard->slot == slot) &&
        histories[slot].writtenAfter >= origin.writtenAfter)
      origin = histories[slot];
  for (Slot slot : move.writes) {
    if (step.warp.inFlight.ticketOf(slot) > ticket)
      checkNotBeingWritten(step, slot);
    History &history = histories[slot];
    // A move that changes the value of A cannot be removed.
    if (history.readingTicket > awaited && moveChanges(step, slot))
      checkNotBeingRead(step, slot);
    history = {0, origin.writtenAfter, origin.shape, history.readingTicket};
  }
}

void WgmmaRegisters::checkOrdinary(const Step &step) {
  prepare(step);
  const Instruction &instruction = *step.instruction;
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
  for (Slot slot : instruction.writes)
    histories[slot] = {.writtenAfter = fences};
}

} // namespace fa4sim
