//===- Replay.cpp - Gives a recording its clocks --------------------------===//
//
// Each scheduler issues one op a clock. A warp issues in order, once its
// operands are ready and its pipe is free. The scheduler stays with one warp
// as long as it can, and then prefers its tensor core and the warps with the
// highest numbers.
//
//===----------------------------------------------------------------------===//

#include "Timing/Replay.h"

#include "Support/Failure.h"
#include "Timing/Units.h"

#include <algorithm>
#include <utility>

namespace fa4sim::timing {
namespace {

/// A block of so many ops has its own slice.
constexpr size_t longBlockOps = 24;

struct WarpState {
  unsigned number;
  const WarpRecord *record;
  /// When each Value is ready.
  std::vector<Clock> readyAt;
  /// Null once it has exited.
  const Block *block = nullptr;
  size_t visit = 0, op = 0, event = 0;
  /// The earliest clock at which its next op might issue.
  Clock notBefore = 0;
  /// When its accesses to shared and tensor memory are done.
  Clock drainedAt = 0;
  /// The signal that holds it up, and since when.
  std::optional<uint32_t> awaited = {};
  Clock awaitedSince = 0;
  Slice slice = {};
};

struct Scheduler {
  /// In the order of preference.
  std::vector<WarpState *> warps;
  WarpState *current = nullptr;
  std::array<Clock, pipeCount> pipeFreeAt{};
  /// It does nothing before the later of these.
  Clock blockedUntil = 0, wakeAt = 0;
};

Pipe busiestPipe(const Block &block) {
  std::array<unsigned, pipeCount> clocks{};
  for (const Op &op : block.ops)
    clocks[size_t(op.cost.pipe)] += op.cost.interval;
  return Pipe(std::ranges::max_element(clocks) - clocks.begin());
}

class Replay {
public:
  Replay(const Recording &recording, const Kernel &kernel, const Chip &chip,
         unsigned activeSms);
  Timeline run() &&;

private:
  void runScheduler(unsigned index);
  bool tryIssue(Scheduler &scheduler, WarpState &warp);
  bool handleEvents(WarpState &warp, const Op &op, Clock &resultAt);
  bool await(WarpState &warp, uint32_t pc, uint32_t signal);
  void wakeWaiters(uint32_t signal);
  void advance(WarpState &warp);
  void enterBlock(WarpState &warp);
  void beginSlice(WarpState &warp, Slice::Kind kind, Clock clock);

  Assembler assembler;
  Timeline timeline;
  Signals signals;
  Units units;
  std::vector<WarpState> warps;
  std::vector<Scheduler> schedulers;
  Clock now = 0;
};

Replay::Replay(const Recording &recording, const Kernel &kernel,
               const Chip &chip, unsigned activeSms)
    : assembler(kernel, chip, recording.varies),
      signals(recording, costsOf(chip),
              [this](uint32_t signal) { wakeWaiters(signal); }),
      units(recording, kernel, costsOf(chip), activeSms, signals, timeline),
      schedulers(size_t{recording.ctas} * schedulersPerSm) {
  timeline.ctas.resize(recording.ctas);
  timeline.warps.resize(recording.warps.size());
  for (const WarpRecord &record : recording.warps)
    warps.emplace_back(warps.size(), &record,
                       std::vector<Clock>(assembler.valueCount()));
  for (WarpState &warp : warps) {
    std::vector<WarpState *> &own = schedulers[units.coreOf(warp.number)].warps;
    own.insert(own.begin(), &warp);
    enterBlock(warp);
    advance(warp);
  }
}

Timeline Replay::run() && {
  auto nextClock = [&](unsigned index) {
    const Scheduler &scheduler = schedulers[index];
    return std::max(scheduler.blockedUntil,
                    std::min(scheduler.wakeAt, units.burstAt(index)));
  };
  while (now < never) {
    for (unsigned index = 0; index < schedulers.size(); ++index)
      if (nextClock(index) <= now)
        runScheduler(index);
    Clock next = never;
    for (unsigned index = 0; index < schedulers.size(); ++index)
      next = std::min(next, nextClock(index));
    now = std::max(now + 1, next);
  }
  for (const WarpState &warp : warps)
    if (warp.block)
      fail(Status::NotSupported, "the time cannot be estimated: lanes of warp ",
           warp.number, " wait for each other");
  timeline.clocks = std::max(timeline.clocks, units.drainedAt());
  return std::move(timeline);
}

void Replay::runScheduler(unsigned index) {
  Scheduler &scheduler = schedulers[index];
  bool hasIssued = scheduler.current && tryIssue(scheduler, *scheduler.current);
  if (!hasIssued)
    scheduler.current = nullptr;
  while (units.burstAt(index) <= now &&
         !(hasIssued && units.burstNeedsRegisters(index)))
    scheduler.blockedUntil = now + units.runBurst(index, now);

  for (WarpState *warp : scheduler.warps)
    if (!scheduler.current && scheduler.blockedUntil <= now &&
        tryIssue(scheduler, *warp))
      scheduler.current = warp;
  // Only a warp that can go on in the very next clock keeps its turn.
  if (scheduler.current && scheduler.current->notBefore > now + 1)
    scheduler.current = nullptr;

  scheduler.wakeAt = never;
  for (const WarpState *warp : scheduler.warps)
    scheduler.wakeAt = std::min(scheduler.wakeAt, warp->notBefore);
}

bool Replay::tryIssue(Scheduler &scheduler, WarpState &warp) {
  if (warp.notBefore > now)
    return false;
  const Op &op = warp.block->ops[warp.op];
  Clock &pipeFreeAt = scheduler.pipeFreeAt[size_t(op.cost.pipe)];
  if (pipeFreeAt > now) {
    warp.notBefore = pipeFreeAt;
    return false;
  }
  Clock resultAt = now + op.cost.latency;
  if (!handleEvents(warp, op, resultAt))
    return false;

  pipeFreeAt = now + op.cost.interval;
  warp.readyAt[op.result] = resultAt;
  if (op.cost.pipe == Pipe::TensorMemory)
    warp.drainedAt = std::max(warp.drainedAt, resultAt);
  CtaTimeline &cta = timeline.ctas[units.rankOf(warp.number)];
  cta.pipeClocks[size_t(op.cost.pipe)] += op.cost.interval;
  ++cta.issueClocks;

  warp.notBefore = now + op.cost.stall;
  ++warp.op;
  advance(warp);
  return true;
}

/// Returns false if the warp must wait before the op's remaining events.
bool Replay::handleEvents(WarpState &warp, const Op &op, Clock &resultAt) {
  const std::vector<Event> &events = warp.record->events;
  size_t end = warp.record->visits[warp.visit].eventsEnd;
  for (; warp.event < end && events[warp.event].pc == op.pc; ++warp.event) {
    auto [pc, kind, subject] = events[warp.event];
    switch (kind) {
    case Event::Arrive:
      signals.arrive(subject, std::max(now, warp.drainedAt), {warp.number, pc},
                     /*isByWarp=*/true);
      break;
    case Event::Await:
      if (!await(warp, pc, subject))
        return false;
      break;
    case Event::Issue:
      warp.notBefore = units.acceptsAt(subject, warp.number, now);
      if (warp.notBefore > now)
        return false;
      units.issue(subject, warp.number, now);
      break;
    case Event::UseShared:
      Clock done = units.useShared(units.rankOf(warp.number), subject, now);
      warp.drainedAt = std::max(warp.drainedAt, done);
      resultAt = done + op.cost.latency;
      break;
    }
  }
  return true;
}

bool Replay::await(WarpState &warp, uint32_t pc, uint32_t signal) {
  Clock clock = signals.clockOf(signal);
  if (clock > now) {
    warp.awaited = signal;
    warp.awaitedSince = now;
    warp.notBefore = clock;
    return false;
  }
  if (std::exchange(warp.awaited, std::nullopt)) {
    WarpTimeline::Stalls &stalls = timeline.warps[warp.number].stalls[pc];
    stalls.clocks += clock - warp.awaitedSince;
    stalls.latest = signals.causeOf(signal);
    beginSlice(warp, Slice::Stall, warp.awaitedSince);
    warp.slice.actor.pc = pc;
    warp.slice.cause = stalls.latest;
    beginSlice(warp, Slice::Issue, clock);
  }
  return true;
}

void Replay::wakeWaiters(uint32_t signal) {
  for (WarpState &warp : warps) {
    if (warp.awaited != signal)
      continue;
    warp.notBefore = signals.clockOf(signal);
    Clock &wakeAt = schedulers[units.coreOf(warp.number)].wakeAt;
    wakeAt = std::min(wakeAt, warp.notBefore);
  }
}

/// Moves on to the next block while there is no op left in this one, and finds
/// when the op's operands are ready.
void Replay::advance(WarpState &warp) {
  while (warp.block && warp.op == warp.block->ops.size()) {
    for (auto [slot, value] : warp.block->outputs)
      warp.readyAt[slot] = warp.readyAt[value];
    warp.event = warp.record->visits[warp.visit++].eventsEnd;
    enterBlock(warp);
  }
  if (!warp.block)
    return;
  const Op &op = warp.block->ops[warp.op];
  for (Value operand : op.operands)
    if (Clock ready = warp.readyAt[operand])
      warp.notBefore = std::max(warp.notBefore, ready + op.operandDelay);
  if (op.drains)
    warp.notBefore = std::max(warp.notBefore, warp.drainedAt);
}

void Replay::enterBlock(WarpState &warp) {
  warp.op = 0;
  if (warp.visit == warp.record->visits.size()) {
    beginSlice(warp, Slice::Issue, warp.notBefore);
    timeline.clocks = std::max(timeline.clocks, warp.notBefore);
    warp.block = nullptr;
    warp.notBefore = never;
    return;
  }
  warp.block = &assembler.block(warp.record->visits[warp.visit].lastPc);
  if (warp.block->ops.size() >= longBlockOps && now < Timeline::horizon) {
    beginSlice(warp, Slice::Compute, warp.notBefore);
    warp.slice.pipe = busiestPipe(*warp.block);
  } else if (warp.slice.kind != Slice::Issue) {
    beginSlice(warp, Slice::Issue, warp.notBefore);
  }
}

/// Ends the warp's current slice too.
void Replay::beginSlice(WarpState &warp, Slice::Kind kind, Clock clock) {
  warp.slice.end = clock;
  Timeline::add(timeline.warps[warp.number].slices, warp.slice);
  warp.slice = {kind, clock, clock, {warp.number, warp.block->firstPc}};
}

} // namespace

Timeline replay(const Recording &recording, const Kernel &kernel,
                const Chip &chip, unsigned activeSms) {
  return Replay(recording, kernel, chip, activeSms).run();
}

} // namespace fa4sim::timing
