//===- Scheduler.cpp - Interleaves the warps of a CTA ---------------------===//

#include "Machine/Scheduler.h"

#include "Machine/Step.h"

namespace fa4sim {
namespace {

using Control = Instruction::Control;

/// How often every mbarrier wait may time out with nothing else happening.
constexpr unsigned maxFruitlessPolls = 256;
/// Far more than a CTA needs for one tile of output, yet only seconds to run.
constexpr uint64_t maxFruitlessInstructions = uint64_t{1} << 27;

/// The lanes that the active ones name in a member mask.
LaneMask namedMembers(const Step &step, Slot memberMask) {
  LaneMask members = 0;
  forEachLane(step.active, [&](unsigned lane) {
    auto named = step.read<LaneMask>(memberMask, lane);
    if (!hasLane(named, lane))
      fail(Status::IllegalInstruction, "lane ", lane,
           " is not in its own member mask ", hex(named));
    members |= named;
  });
  return members;
}

/// Finds where the first active lane of an indexed branch goes, and leaves
/// active only the lanes that go there too.
uint32_t selectTarget(Step &step, Slot selector) {
  const Instruction &branch = *step.instruction;
  auto index = step.read<uint32_t>(selector, firstLane(step.active));
  if (index >= branch.targets.size())
    fail(Status::IllegalInstruction, "there are ", branch.targets.size(),
         " branch targets, got index ", index);
  forEachLane(step.active, [&](unsigned lane) {
    if (step.read<uint32_t>(selector, lane) != index)
      step.active &= ~(LaneMask{1} << lane);
  });
  return branch.targets[index];
}

/// Deals with operands that an asynchronous instruction has yet to deliver.
void resolveInFlightOperands(const Step &step) {
  if (step.warp.issuedWgmmas)
    return checkAccumulatorUse(step);
  // Hardware tracks the results of tcgen05.ld, so using one waits for it.
  for (Slot slot : step.instruction->slots) {
    if (uint64_t ticket = step.warp.inFlight.ticketOf(slot)) {
      step.cta.completeThrough(
          step.cta.async.queue(Unit::TensorAccess, step.warp.index), ticket);
      step.warp.inFlight.retireThrough(ticket);
    }
  }
}

class Scheduler {
public:
  Scheduler(Cta &cta, std::vector<uint64_t> &executions)
      : cta(cta), instructions(cta.launch.kernel.instructions.data()),
        executions(executions.data()) {
    // Unequal speeds let some warps get far ahead of others.
    for (size_t warp = 0; warp < cta.warps.size(); ++warp)
      maxSlices.push_back(8U << cta.random.below(8));
  }

  void run();

private:
  Warp *pickWarp();
  Strand &pickStrand(Warp &warp);
  void runSlice(Warp &warp);
  bool advance(Step &step);
  bool transferControl(Step &step);
  bool unblock();
  bool timeOutPolls();
  void finish();

  Cta &cta;
  const Instruction *instructions;
  uint64_t *executions;
  /// For each warp, the most instructions that it runs at a stretch.
  std::vector<unsigned> maxSlices;
  uint64_t signalsAtLastPoll = 0;
  unsigned fruitlessPolls = 0;
};

void Scheduler::run() {
  while (cta.liveWarps) {
    cta.async.tick();
    while (AsyncQueue *queue = cta.async.findOverdue())
      cta.completeNext(*queue);

    if (Warp *warp = pickWarp())
      runSlice(*warp);
    else if (!unblock())
      fail(Status::LaunchTimeout, "deadlock", describeWarps(cta));

    if (cta.fruitlessInstructions > maxFruitlessInstructions)
      fail(Status::LaunchTimeout,
           "endless loop: nothing was written to global "
           "memory in ",
           maxFruitlessInstructions, " instructions", describeWarps(cta));
  }
  finish();
}

Warp *Scheduler::pickWarp() {
  std::array<Warp *, maxThreadsPerCta / warpSize> runnable;
  unsigned count = 0;
  for (Warp &warp : cta.warps)
    if (warp.canRun())
      runnable[count++] = &warp;
  return count ? runnable[cta.random.below(count)] : nullptr;
}

Strand &Scheduler::pickStrand(Warp &warp) {
  size_t index = cta.random.below(warp.strands.size());
  while (warp.strands[index].wait != Wait::None)
    index = (index + 1) % warp.strands.size();
  return warp.strands[index];
}

void Scheduler::runSlice(Warp &warp) {
  Step step{cta, warp, pickStrand(warp), warp.registers};
  unsigned length = 1 + cta.random.below(maxSlices[warp.index]);
  unsigned executed = 1;
  try {
    while (advance(step) && executed < length)
      ++executed;
  } catch (const LocatedFailure &) {
    throw;
  } catch (const Failure &failure) {
    throw LocatedFailure(failure, *step.instruction, warp.index);
  }
  cta.fruitlessInstructions += executed;
}

/// Runs one instruction. Returns false if the strand has blocked, split, merged
/// or exited, after which `step` must not be used.
bool Scheduler::advance(Step &step) {
  Warp &warp = step.warp;
  Strand &strand = step.strand;
  const Instruction &instruction = instructions[strand.pc];
  step.instruction = &instruction;
  LaneMask absent = warp.liveLanes & ~strand.lanes;

  if (LaneMask partners = warp.lanesToRejoin(strand)) {
    if (partners & absent) {
      warp.gather(strand, Wait::Reconvergence, instruction);
      return false;
    }
    warp.forgetJoins(strand);
  }

  step.active = strand.lanes;
  if (instruction.guard)
    step.active &= instruction.guard->evaluate(step.registers);
  if (!step.active) {
    ++strand.pc;
    return true;
  }
  if (warp.inFlight.any())
    resolveInFlightOperands(step);
  if (instruction.memberMask &&
      namedMembers(step, *instruction.memberMask) & absent) {
    warp.gather(strand, Wait::Members, instruction);
    return false;
  }

  Flow flow =
      instruction.operation ? instruction.operation->execute(step) : Flow::Next;
  if (flow == Flow::Retry)
    return false;
  ++executions[strand.pc];
  if (instruction.control != Control::None)
    return transferControl(step);
  ++strand.pc;
  return flow == Flow::Next;
}

bool Scheduler::transferControl(Step &step) {
  const Instruction &instruction = *step.instruction;
  if (instruction.control == Control::Trap)
    fail(Status::LaunchFailed, "the kernel trapped");
  if (instruction.control == Control::Exit) {
    step.warp.exitLanes(step.strand, step.active);
    if (!step.warp.liveLanes)
      cta.noteWarpExit();
    return false;
  }
  uint32_t target = instruction.selector
                        ? selectTarget(step, *instruction.selector)
                        : instruction.targets[0];
  if (step.active == step.strand.lanes) {
    step.strand.pc = target;
    return true;
  }
  step.warp.diverge(step.strand, step.active, instruction, target);
  return false;
}

/// Called when no warp can run. Returns false if nothing can change that.
bool Scheduler::unblock() {
  if (AsyncQueue *queue = cta.async.pickAny()) {
    cta.completeNext(*queue);
    return true;
  }
  for (Warp &warp : cta.warps)
    if (warp.abandonReconvergence())
      return true;
  return timeOutPolls();
}

/// A failed mbarrier test blocks, because it is nearly always retried at once.
/// As a last resort it returns false, in case the thread has other work.
bool Scheduler::timeOutPolls() {
  fruitlessPolls = cta.signals == signalsAtLastPoll ? fruitlessPolls + 1 : 0;
  signalsAtLastPoll = cta.signals;
  if (fruitlessPolls > maxFruitlessPolls)
    return false;
  bool found = false;
  for (Warp &warp : cta.warps) {
    for (Strand &strand : warp.strands) {
      if (strand.wait == Wait::MBarrier) {
        strand.wait = Wait::None;
        strand.timedOut = found = true;
      }
    }
  }
  return found;
}

void Scheduler::finish() {
  while (AsyncQueue *queue = cta.async.pickAny())
    cta.completeNext(*queue);
  if (!cta.checksHazards())
    return;
  if (cta.tensor.allocatedColumns())
    fail(Status::LaunchFailed, "the CTA exited with ",
         cta.tensor.allocatedColumns(),
         " columns of tensor memory still allocated");
  for (const Warp &warp : cta.warps) {
    const Warp &leader = cta.warps[warp.index - warp.quarter()];
    if (warp.executedSetmaxnregs != leader.executedSetmaxnregs)
      fail(Status::LaunchFailed, "warps ", leader.index, " and ", warp.index,
           " share a warpgroup, but ran different setmaxnreg instructions");
  }
}

} // namespace

void runCta(Cta &cta, std::vector<uint64_t> &executions) {
  Scheduler(cta, executions).run();
}

} // namespace fa4sim
