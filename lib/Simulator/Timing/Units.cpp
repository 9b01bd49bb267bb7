//===- Units.cpp - What runs beside the warps of a replay -----------------===//

#include "Timing/Units.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace fa4sim::timing {
namespace {

/// What an MMA of any kind takes from each row of A and each column of B.
constexpr unsigned mmaDepthBytes = 32;
constexpr unsigned fullMmaRows = 128;

bool runsOnTensorCore(const Job &job) {
  return job.unit == Unit::TensorCore || job.unit == Unit::WarpgroupMma;
}

Clock roundUp(double clock) { return static_cast<Clock>(std::ceil(clock)); }

/// Lengthens the latest slice instead, if it is of the same MMAs.
void addMma(std::vector<Slice> &track, const Slice &mma) {
  auto identity = [](const Slice &slice) {
    return std::tuple(slice.actor.warp, slice.work.columns, slice.work.bytes);
  };
  if (track.empty() || identity(track.back()) != identity(mma) ||
      track.back().end != mma.begin || mma.begin >= Timeline::horizon)
    return Timeline::add(track, mma);
  track.back().end = mma.end;
  ++track.back().count;
}

} // namespace

Signals::Signals(const Recording &recording, const Costs &costs,
                 std::function<void(uint32_t)> onKnown)
    : recording(recording), costs(costs), onKnown(std::move(onKnown)) {
  states.reserve(recording.signals.size());
  for (const Signal &signal : recording.signals)
    states.push_back({signal.arrivals});
}

void Signals::arrive(uint32_t signal, Clock clock, Actor actor, bool isByWarp) {
  const std::optional<BarrierId> &barrier = recording.signals[signal].barrier;
  // The latency of a job includes that of its arrivals.
  if (isByWarp && barrier) {
    bool isRemote = barrier->kind == BarrierId::ClusterWide
                        ? recording.ctas > 1
                        : barrier->rank != actor.warp / recording.warpsPerCta;
    clock += costs.arrivalLatency + (isRemote ? costs.remoteLatency : 0);
  }
  State &state = states[signal];
  if (clock >= state.clock) {
    state.clock = clock;
    state.last = actor;
  }
  if (--state.missing == 0)
    onKnown(signal);
}

Units::Units(const Recording &recording, const Kernel &kernel,
             const Costs &costs, unsigned activeSms, Signals &signals,
             Timeline &timeline)
    : recording(recording), kernel(kernel), costs(costs), signals(signals),
      timeline(timeline), copyBytesPerClock(std::min<double>(
                              costs.copyBytesPerClock,
                              double(costs.chipBytesPerClock) / activeSms)),
      cores(size_t{recording.ctas} * schedulersPerSm),
      sharedFreeAt(recording.ctas), copyFreeAt(recording.ctas),
      queueDoneAt(recording.queues), finishedShares(recording.jobs.size()) {}

Clock Units::useShared(unsigned rank, double passes, Clock now) {
  timeline.ctas[rank].sharedClocks += passes;
  sharedFreeAt[rank] = std::max(sharedFreeAt[rank], double(now)) + passes;
  return roundUp(sharedFreeAt[rank]);
}

bool Units::isPair(const Job &job) const {
  return job.unit == Unit::TensorCore && recording.ctas > 1 &&
         mentions(kernel.instructions[job.pc], "cta_group::2");
}

// Half the rows take as long, except in a pair, which then splits the columns.
Clock Units::mathClocks(const Job &job) const {
  bool splitsColumns = isPair(job) && job.work.rows == fullMmaRows;
  return job.work.columns / costs.mmaColumnsPerClock / (splitsColumns ? 2 : 1);
}

// A in shared memory must be read before the work can begin.
Clock Units::latencyOf(const Job &job) const {
  Clock bBytes = job.work.columns * mmaDepthBytes / (isPair(job) ? 2 : 1);
  Clock aBytes = std::max<Clock>(job.work.bytes - bBytes, 0);
  return costs.mmaLatency + aBytes / costs.sharedBytesPerClock +
         (isPair(job) ? costs.pairLatency : 0);
}

Clock Units::acceptsAt(uint32_t job, unsigned warp, Clock now) const {
  const TensorCore &core = cores[coreOf(warp)];
  // The share at the front may be running, and no longer take a place.
  bool isFull = runsOnTensorCore(recording.jobs[job]) && !core.queue.empty() &&
                core.queue.size() - (core.queue.front().begin != never) >=
                    costs.mmaQueueDepth;
  return isFull ? std::max(core.freeAt, now + 1) : now;
}

void Units::issue(uint32_t number, unsigned warp, Clock now) {
  const Job &job = recording.jobs[number];
  if (!runsOnTensorCore(job))
    return copy(number, warp, now);
  // A warp starts a wgmma on its own tensor core, and any other MMA on all.
  unsigned count = job.unit == Unit::WarpgroupMma
                       ? 1
                       : schedulersPerSm * (isPair(job) ? 2 : 1);
  unsigned first = coreOf(warp) / count * count;
  for (unsigned index = first; index < first + count; ++index) {
    TensorCore &core = cores.at(index);
    if (core.queue.empty())
      core.freeAt = std::max(core.freeAt, now + 1);
    core.queue.push_back({number, warp, mathClocks(job)});
  }
}

void Units::copy(uint32_t job, unsigned warp, Clock now) {
  const Job &copy = recording.jobs[job];
  CtaTimeline &cta = timeline.ctas[rankOf(warp)];
  double &freeAt = copyFreeAt[rankOf(warp)];
  double begin = std::max(freeAt, double(now));
  freeAt = begin + copy.work.bytes / copyBytesPerClock;
  cta.copyClocks += freeAt - begin;
  Timeline::add(cta.copies, {.kind = Slice::Copy,
                             .begin = roundUp(begin),
                             .end = roundUp(freeAt),
                             .actor = {warp, copy.pc},
                             .work = copy.work});
  finish(job, warp, roundUp(freeAt) + costs.copyLatency);
}

bool Units::burstNeedsRegisters(unsigned core) const {
  return recording.jobs[cores[core].queue.front().job].unit ==
         Unit::WarpgroupMma;
}

Clock Units::runBurst(unsigned index, Clock now) {
  TensorCore &core = cores[index];
  Share &share = core.queue.front();
  unsigned rank = index / schedulersPerSm;
  if (share.begin == never) {
    share.begin = now;
    if (double bytes = recording.jobs[share.job].work.bytes; bytes > 0)
      share.operandsRead = useShared(
          rank, bytes / schedulersPerSm / costs.sharedBytesPerClock, now);
  }
  bool needsRegisters = burstNeedsRegisters(index);
  Clock clocks = needsRegisters ? std::min(share.clocksLeft, costs.wgmmaBurst)
                                : share.clocksLeft;
  timeline.ctas[rank].tensorClocks += clocks;
  core.freeAt = now + clocks;
  share.clocksLeft -= clocks;
  if (share.clocksLeft == 0)
    finishShare(index);
  return needsRegisters ? clocks / 2 : 0;
}

void Units::finishShare(unsigned index) {
  TensorCore &core = cores[index];
  Share share = core.queue.front();
  core.queue.pop_front();
  const Job &job = recording.jobs[share.job];
  // The four cores read B together, so none is faster than all their reads.
  core.freeAt =
      std::max({core.freeAt, share.operandsRead,
                share.begin + job.work.bytes / costs.sharedBytesPerClock});
  if (index % schedulersPerSm == 0)
    addMma(timeline.ctas[index / schedulersPerSm].mmas,
           {.kind = Slice::Mma,
            .begin = share.begin,
            .end = core.freeAt,
            .actor = {share.warp, job.pc},
            .work = job.work});
  if (++finishedShares[share.job] == schedulersPerSm * (isPair(job) ? 2 : 1))
    finish(share.job, share.warp, core.freeAt + latencyOf(job));
}

void Units::finish(uint32_t number, unsigned warp, Clock clock) {
  const Job &job = recording.jobs[number];
  Clock &doneAt = queueDoneAt[job.queue];
  doneAt = std::max(doneAt, clock);
  for (uint32_t signal : job.signals)
    signals.arrive(signal, doneAt, {warp, job.pc}, /*isByWarp=*/false);
}

Clock Units::drainedAt() const {
  return queueDoneAt.empty() ? 0 : std::ranges::max(queueDoneAt);
}

} // namespace fa4sim::timing
