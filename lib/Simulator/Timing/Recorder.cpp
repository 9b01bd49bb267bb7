//===- Recorder.cpp - Notes what a cluster does ---------------------------===//

#include "Timing/Recorder.h"

#include "Machine/Step.h"
#include "Timing/Assembler.h"

#include <algorithm>
#include <utility>

namespace fa4sim::timing {
namespace {

bool resultVaries(const Step &step) {
  bool varies = false;
  for (Slot slot : step.instruction->writes)
    forEachLane(step.active, [&](unsigned lane) {
      varies |= step.read<uint32_t>(slot, lane) !=
                step.read<uint32_t>(slot, firstLane(step.active));
    });
  return varies;
}

} // namespace

void Recorder::started(Cluster &observed) {
  cluster = &observed;
  firstPcs = findBlocks(observed.launch.kernel);
  recording.ctas = observed.ctas.size();
  recording.warpsPerCta = observed.launch.warpsPerCta();
  recording.warps.resize(size_t{recording.ctas} * recording.warpsPerCta);
  recording.varies.resize(firstPcs.size());
  warps.assign(recording.warps.size(), {{}, recording.varies});
}

void Recorder::finished() {
  auto record = recording.warps.begin();
  for (const Cta &cta : cluster->ctas)
    for (const Warp &warp : cta.warps)
      record++->registers = warp.registerCount;
}

uint32_t Recorder::pcOf(const Instruction *instruction) const {
  return instruction - cluster->launch.kernel.instructions.data();
}

unsigned Recorder::numberOf(const Step &step) const {
  return step.cta.rank * recording.warpsPerCta + step.warp.index;
}

bool Recorder::note(Event::Kind kind, uint32_t subject) {
  const Step &step = *cluster->step;
  std::vector<Event> &pending = warps[numberOf(step)].pending;
  Event event{pcOf(step.instruction), kind, subject};
  auto place = std::ranges::upper_bound(pending, event.pc, {}, &Event::pc);
  if (place != pending.begin() && place[-1] == event)
    return false;
  pending.insert(place, event);
  return true;
}

void Recorder::executed(const Step &step) {
  uint32_t pc = pcOf(step.instruction);
  unsigned warp = numberOf(step);
  if (step.active && !warps[warp].hasExecuted[pc]) {
    warps[warp].hasExecuted[pc] = true;
    recording.varies[pc] = recording.varies[pc] || resultVaries(step);
    recording.tensorColumns = std::max<unsigned>(
        recording.tensorColumns, step.cta.tensor.allocatedColumns());
  }
  if (passes) {
    if (!isNamed(*step.instruction, "mbarrier"))
      note(Event::UseShared, passes);
    passes = 0;
    bankUses = {};
  }
  if (firstPcs[pc] != Instruction::nowhere)
    endBlock(warp, pc);
}

// Lanes that have diverged may be in the middle of other blocks, or of this
// one.
void Recorder::endBlock(unsigned warp, uint32_t lastPc) {
  WarpRecord &record = recording.warps[warp];
  std::vector<Event> &pending = warps[warp].pending;
  auto isInBlock = [&](const Event &event) {
    return event.pc >= firstPcs[lastPc] && event.pc <= lastPc;
  };
  std::ranges::copy_if(pending, std::back_inserter(record.events), isInBlock);
  std::erase_if(pending, isInBlock);
  record.visits.push_back(
      {lastPc, static_cast<uint32_t>(record.events.size())});
}

void Recorder::sharedAccess(unsigned, SharedUse, uint32_t offset,
                            uint32_t bytes, LaneMask) {
  if (cluster->operation)
    return;
  for (uint32_t word = offset / bankBytes; word * bankBytes < offset + bytes;
       ++word) {
    BankUse &bank = bankUses[word % banks];
    // Lanes that want the same word share a pass.
    if (std::exchange(bank.latest, word) != word || !bank.words)
      passes = std::max(passes, ++bank.words);
  }
}

uint32_t Recorder::jobOf(const AsyncQueue &queue, uint64_t ticket) {
  auto [found, isNew] = queues.try_emplace(&queue, recording.queues);
  recording.queues += isNew;
  QueueState &state = found->second;
  if (ticket > state.jobs.size()) {
    state.jobs.push_back(recording.jobs.size());
    Job &job = recording.jobs.emplace_back(queue.unit, state.number,
                                           pcOf(cluster->step->instruction));
    job.signals.push_back(recording.signals.size());
    recording.signals.push_back({std::nullopt, 1});
  }
  return state.jobs[ticket - 1];
}

void Recorder::issuedShare(const AsyncQueue &queue, uint64_t ticket) {
  note(Event::Issue, jobOf(queue, ticket));
}

// Loads and stores of tensor memory are timed as plain instructions.
void Recorder::issued(const AsyncOperation &operation) {
  if (operation.queue->unit == Unit::TensorAccess)
    return;
  uint32_t job = jobOf(*operation.queue, operation.ticket);
  recording.jobs[job].work = operation.work;
  note(Event::Issue, job);
}

void Recorder::awaited(const AsyncQueue &queue, uint64_t count, LaneMask) {
  if (count && queue.unit != Unit::TensorAccess)
    note(Event::Await, recording.jobs[jobOf(queue, count)].signals.front());
}

uint32_t Recorder::signalOf(BarrierId barrier, uint64_t phase) {
  std::vector<uint32_t> &signals = phases[barrier];
  while (signals.size() <= phase) {
    signals.push_back(recording.signals.size());
    recording.signals.push_back({barrier});
  }
  return signals[phase];
}

void Recorder::initialized(BarrierId barrier) { phases.erase(barrier); }

void Recorder::arrived(BarrierId barrier, uint64_t phase, LaneMask) {
  uint32_t signal = signalOf(barrier, phase);
  if (const AsyncOperation *operation = cluster->operation)
    recording.jobs[jobOf(*operation->queue, operation->ticket)]
        .signals.push_back(signal);
  else if (!note(Event::Arrive, signal))
    return;
  ++recording.signals[signal].arrivals;
}

void Recorder::countedBytes(BarrierId barrier, uint64_t phase, int64_t,
                            LaneMask lanes) {
  arrived(barrier, phase, lanes);
}

void Recorder::passed(BarrierId barrier, uint64_t endedPhases, LaneMask) {
  if (endedPhases)
    note(Event::Await, signalOf(barrier, endedPhases - 1));
}

} // namespace fa4sim::timing
