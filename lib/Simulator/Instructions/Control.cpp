//===- Control.cpp - Branches, named barriers and setmaxnreg --------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"

#include <utility>

namespace fa4sim {
namespace {

using Control = Instruction::Control;

void addTarget(Decoder &d, const ptx::Operand &label) {
  if (label.kind != ptx::Operand::Kind::Label)
    d.refuse("'", label.name, "' is not a label in scope");
  d.instruction.control = Control::Branch;
  d.instruction.targets.push_back(label.index);
}

void decodeBranch(Decoder &d) {
  d.accept("uni");
  addTarget(d, d.next());
}

void decodeIndexedBranch(Decoder &d) {
  d.accept("uni");
  d.instruction.selector = d.source(32);
  const ptx::Operand &list = d.next();
  if (list.kind != ptx::Operand::Kind::Vector)
    d.refuse("expected the label of a .branchtargets list");
  for (const ptx::Operand &label : list.elements)
    addTarget(d, label);
}

void decodeExit(Decoder &d) {
  d.accept("uni");
  d.instruction.control = Control::Exit;
}

void decodeTrap(Decoder &d) { d.instruction.control = Control::Trap; }

void decodeSleep(Decoder &d) {
  d.expect("u32");
  d.source(32);
}

void decodeProfilerEvent(Decoder &d) {
  d.accept("mask");
  d.source(16);
}

// Launches run one after another, so a grid never waits for an earlier one.
void decodeGridDependency(Decoder &d) {
  d.require(Feature::Sm90);
  d.expectOneOf({"wait", "launch_dependents"});
}

unsigned readExpectedWarps(const Step &step, Slot threadCount) {
  auto threads = step.readUniform<uint32_t>(threadCount, "the thread count");
  if (threads == 0 || threads % warpSize)
    fail(Status::IllegalInstruction,
         "a barrier's thread count must be a multiple of 32, got ", threads);
  return threads / warpSize;
}

/// Arrives at the first attempt. Returns the outcome once the phase has ended.
std::optional<Tally> passBarrier(const Step &step, unsigned id,
                                 unsigned expectedWarps, LaneMask ayes) {
  std::optional<BarrierWait> &wait = step.warp.barrierWait;
  if (!wait) {
    NamedBarrier &barrier = step.cta.namedBarriers[id];
    barrier.tally.votes += std::popcount(step.active);
    barrier.tally.ayes += std::popcount(step.active & ayes);
    wait = {id, barrier.phase, {}};
    step.cta.arriveOnNamedBarrier(id, expectedWarps, step.active);
  }
  std::optional<Tally> outcome = wait->outcome;
  if (!outcome) {
    step.waitFor(Wait::NamedBarrier, id);
    return std::nullopt;
  }
  step.tell(&Observer::passed, BarrierId{BarrierId::Named, step.cta.rank, id},
            wait->phase + 1, step.active);
  wait.reset();
  return outcome;
}

void decodeBarrier(Decoder &d) {
  enum : uint8_t { Arrive, Sync, Reduce };
  d.ignore({"cta", "aligned"});
  unsigned mode = d.expectOneOf({"arrive", "sync", "red"});
  unsigned reduction = 0;
  std::optional<Slot> result;
  if (mode == Reduce) {
    reduction = d.expectOneOf({"popc", "and", "or"});
    bool counts = reduction == 0;
    d.expect(counts ? "u32" : "pred");
    result = d.destination(counts ? 32 : 1);
  }
  Slot number = d.source(32);
  std::optional<Slot> threadCount;
  if (d.operandsLeft() > size_t{mode == Reduce} || mode == Arrive)
    threadCount = d.source(32);
  PredicateSource vote =
      result ? d.predicate() : PredicateSource{d.constant(0)};
  d.synchronizeWarp();

  d.bind([=](Step &step) {
    auto id = step.readUniform<uint32_t>(number, "the barrier number");
    if (id >= step.cta.namedBarriers.size())
      fail(Status::IllegalInstruction,
           "the barrier number must be 0 to 15, got ", id);
    unsigned warps = threadCount ? readExpectedWarps(step, *threadCount) : 0;
    NamedBarrier &barrier = step.cta.namedBarriers[id];
    if (!step.warp.barrierWait &&
        std::exchange(barrier.reduces, mode == Reduce) != (mode == Reduce) &&
        barrier.arrivedWarps)
      step.hazard(Rule::BarrierCount,
                  "only some warps reduce in this phase of barrier ", id);
    if (mode == Arrive) {
      step.cta.arriveOnNamedBarrier(id, warps, step.active);
      return Flow::Next;
    }
    std::optional<Tally> tally =
        passBarrier(step, id, warps, vote.evaluate(step.registers));
    if (!tally)
      return Flow::Retry;
    std::array<uint32_t, 3> reduced = {tally->ayes, tally->ayes == tally->votes,
                                       tally->ayes != 0};
    if (result)
      forEachLane(step.active, [&](unsigned lane) {
        step.write(*result, lane, reduced[reduction]);
      });
    return Flow::Next;
  });
}

void decodeWarpBarrier(Decoder &d) {
  d.synchronizeMembers();
  d.bind(
      [](Step &step) { step.tell(&Observer::ordered, Ordering::WarpBarrier); });
}

// The pool holds only what the CTA's own warps have released.
void decodeSetMaxRegisters(Decoder &d) {
  d.require(Feature::Setmaxnreg);
  bool increases = d.expectOneOf({"dec", "inc"}) == 1;
  d.expectWarpWide();
  d.expect("u32");
  uint64_t wanted = d.immediate();
  if (wanted < 24 || wanted > 256 || wanted % 8)
    d.refuse("the count must be a multiple of 8 from 24 to 256, got ", wanted);

  d.bind([=](Step &step) {
    step.requireFullWarp();
    unsigned &held = step.warp.registerCount;
    // ptxas drops the instruction if the count at entry is not declared.
    if (held == 0)
      return Flow::Next;
    if (increases ? wanted < held : wanted > held)
      fail(Status::IllegalInstruction, "cannot ",
           increases ? "increase" : "decrease", " the register count from ",
           held, " to ", wanted);
    unsigned &pool = step.cta.freeRegisters[step.warp.quarter()];
    if (wanted > held + pool) {
      step.waitFor(Wait::Registers);
      return Flow::Retry;
    }
    pool = held + pool - wanted;
    held = wanted;
    step.warp.executedSetmaxnregs.push_back(step.instruction);
    step.cta.wake(Wait::Registers);
    return Flow::Next;
  });
}

} // namespace

InstructionTable controlInstructions() {
  return {
      {"bra", decodeBranch},
      {"brx.idx", decodeIndexedBranch},
      {"ret", decodeExit},
      {"exit", decodeExit},
      {"trap", decodeTrap},
      {"nanosleep", decodeSleep},
      {"pmevent", decodeProfilerEvent},
      {"griddepcontrol", decodeGridDependency},
      {"bar", decodeBarrier},
      {"barrier", decodeBarrier},
      {"bar.warp.sync", decodeWarpBarrier},
      {"setmaxnreg", decodeSetMaxRegisters},
  };
}

} // namespace fa4sim
