//===- Scheduler.cpp - Interleaves the warps of a cluster -----------------===//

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

/// Deals with operands that a tcgen05.ld has yet to deliver. Hardware tracks
/// its results, so reading one waits for it.
void resolveInFlightOperands(const Step &step) {
  const Instruction &instruction = *step.instruction;
  InFlightRegisters &inFlight = step.warp.inFlight;
  auto latestOf = [&](const std::vector<Slot> &slots) {
    std::pair<uint64_t, Slot> latest;
    for (Slot slot : slots)
      latest = std::max(latest, {inFlight.ticketOf(slot), slot});
    return latest;
  };
  auto [readTicket, read] = latestOf(instruction.reads);
  auto [writeTicket, written] = latestOf(instruction.writes);
  uint64_t ticket = std::max(readTicket, writeTicket);
  if (!ticket)
    return;
  step.cta.completeThrough(
      step.cta.async.queue(Unit::TensorAccess, step.warp.index), ticket);

  // A move only renames, and ptxas removes it.
  if (instruction.opcode.starts_with("mov.") && writeTicket <= readTicket) {
    for (Slot slot : instruction.writes)
      inFlight.claim(slot, ticket);
    return;
  }
  bool overwrites = writeTicket > readTicket;
  step.hazard(overwrites ? Rule::RegisterInFlight : Rule::Tcgen05LoadUse,
              step.cta.launch.kernel.slotNames[overwrites ? written : read],
              overwrites ? " is overwritten" : " is read",
              " before a tcgen05.wait::ld covers the tcgen05.ld into it");
  inFlight.retireThrough(ticket);
}

/// A warp, and the most instructions that it runs at a stretch.
struct Runner {
  Cta *cta;
  Warp *warp;
  unsigned maxSlice;
};

class Scheduler {
public:
  Scheduler(Cluster &cluster, std::vector<uint64_t> &executions)
      : cluster(cluster), random(cluster.random),
        instructions(cluster.launch.kernel.instructions.data()),
        executions(executions.data()) {
    // Unequal speeds let some warps get far ahead of others.
    for (Cta &cta : cluster.ctas)
      for (Warp &warp : cta.warps)
        runners.push_back({&cta, &warp, 8U << random.below(8)});
  }

  void run();

private:
  const Runner *pickWarp();
  Strand &pickStrand(Warp &warp);
  void runSlice(const Runner &runner);
  bool advance(Step &step);
  bool transferControl(Step &step);
  bool completeAny();
  bool unblock();
  bool timeOutPolls();
  void finish();

  Cluster &cluster;
  Random &random;
  const Instruction *instructions;
  uint64_t *executions;
  std::vector<Runner> runners;
  std::vector<const Runner *> runnable;
  uint64_t signalsAtLastPoll = 0;
  unsigned fruitlessPolls = 0;
};

void Scheduler::run() {
  cluster.observers.tell(&Observer::started, cluster);
  while (cluster.liveWarps()) {
    for (Cta &cta : cluster.ctas) {
      cta.async.tick();
      while (AsyncQueue *queue = cta.async.findOverdue())
        cta.completeNext(*queue);
    }

    if (const Runner *runner = pickWarp())
      runSlice(*runner);
    else if (!unblock())
      fail(Status::LaunchTimeout, "deadlock", describeWarps(cluster));

    if (cluster.fruitlessInstructions > maxFruitlessInstructions)
      fail(Status::LaunchTimeout,
           "endless loop: nothing was written to global "
           "memory in ",
           maxFruitlessInstructions, " instructions", describeWarps(cluster));
  }
  finish();
}

const Runner *Scheduler::pickWarp() {
  runnable.clear();
  for (const Runner &runner : runners)
    if (runner.warp->canRun())
      runnable.push_back(&runner);
  return runnable.empty() ? nullptr : runnable[random.below(runnable.size())];
}

Strand &Scheduler::pickStrand(Warp &warp) {
  size_t index = random.below(warp.strands.size());
  while (warp.strands[index].wait != Wait::None)
    index = (index + 1) % warp.strands.size();
  return warp.strands[index];
}

void Scheduler::runSlice(const Runner &runner) {
  Warp &warp = *runner.warp;
  Step step{*runner.cta, warp, pickStrand(warp), warp.registers};
  cluster.step = &step;
  unsigned length = 1 + random.below(runner.maxSlice);
  unsigned executed = 1;
  try {
    while (advance(step) && executed < length)
      ++executed;
  } catch (const LocatedFailure &) {
    throw;
  } catch (const Failure &failure) {
    cluster.failAt(cluster.origin(), failure);
  }
  cluster.step = nullptr;
  cluster.fruitlessInstructions += executed;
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
    step.tell(&Observer::executed, step);
    ++strand.pc;
    return true;
  }
  if (warp.usesWgmma)
    checkWgmmaRegisters(step);
  else if (warp.inFlight.any())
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
  step.tell(&Observer::executed, step);
  if (instruction.control != Control::None)
    return transferControl(step);
  ++strand.pc;
  return true;
}

bool Scheduler::transferControl(Step &step) {
  const Instruction &instruction = *step.instruction;
  if (instruction.control == Control::Trap)
    fail(Status::LaunchFailed, "the kernel trapped");
  if (instruction.control == Control::Exit) {
    step.tell(&Observer::exited, step.active);
    step.warp.exitedAt = &instruction;
    step.warp.exitLanes(step.strand, step.active);
    if (!step.warp.liveLanes)
      step.cta.noteWarpExit();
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

/// Completes one asynchronous operation, if there is any.
bool Scheduler::completeAny() {
  size_t count = cluster.ctas.size(), first = random.below(count);
  for (size_t index = 0; index < count; ++index) {
    Cta &cta = cluster.ctas[(first + index) % count];
    if (AsyncQueue *queue = cta.async.pickAny()) {
      cta.completeNext(*queue);
      return true;
    }
  }
  return false;
}

/// Called when no warp can run. Returns false if nothing can change that.
bool Scheduler::unblock() {
  if (completeAny())
    return true;
  for (const Runner &runner : runners)
    if (runner.warp->abandonReconvergence())
      return true;
  return timeOutPolls();
}

/// A failed mbarrier test blocks, because it is nearly always retried at once.
/// As a last resort it returns false, in case the thread has other work.
bool Scheduler::timeOutPolls() {
  fruitlessPolls =
      cluster.signals == signalsAtLastPoll ? fruitlessPolls + 1 : 0;
  signalsAtLastPoll = cluster.signals;
  if (fruitlessPolls > maxFruitlessPolls)
    return false;
  bool found = false;
  for (const Runner &runner : runners) {
    for (Strand &strand : runner.warp->strands) {
      if (strand.wait == Wait::MBarrier) {
        strand.wait = Wait::None;
        strand.timedOut = found = true;
      }
    }
  }
  return found;
}

void Scheduler::finish() {
  while (completeAny())
    continue;
  for (const Runner &runner : runners) {
    const Cta &cta = *runner.cta;
    const Warp &warp = *runner.warp;
    Origin exit{warp.exitedAt, cta.rank, warp.index};
    if (cta.tensor.allocatedColumns())
      cluster.hazardAt(exit, Rule::TensorLeak, "the CTA exited with ",
                       cta.tensor.allocatedColumns(),
                       " columns of tensor memory still allocated");
    const Warp &leader = cta.warps[warp.index - warp.quarter()];
    if (warp.executedSetmaxnregs != leader.executedSetmaxnregs)
      cluster.hazardAt(
          exit, Rule::Setmaxnreg, "warps ", leader.index, " and ", warp.index,
          " share a warpgroup, but ran different setmaxnreg instructions");
  }
  cluster.observers.tell(&Observer::finished);
}

} // namespace

void runCluster(Cluster &cluster, std::vector<uint64_t> &executions) {
  Scheduler(cluster, executions).run();
}

} // namespace fa4sim
