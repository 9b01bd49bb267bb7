//===- Checker.cpp - Finds hazards by what happens before what ------------===//

#include "Checks/Checker.h"

#include "Machine/Step.h"

#include <utility>

namespace fa4sim {

// tcgen05.ld and st share a queue, but each has its own wait.
constexpr unsigned loadStream = 0, storeStream = 1;

Checker::Checker(Cluster &cluster, UninitializedReads &uninitialized)
    : cluster(cluster) {
  for (Cta &cta : cluster.ctas) {
    ctas.push_back(
        {{}, {cta, uninitialized}, {cta, uninitialized}, {nextAgent++}});
    for (size_t warp = 0; warp < cta.warps.size(); ++warp) {
      ctas.back().warps.emplace_back(nextAgent);
      nextAgent += warpSize;
    }
  }
}

WarpKnowledge &Checker::warp() {
  return ctas[cluster.step->cta.rank].warps[cluster.step->warp.index];
}

Agent Checker::agentOf(const AsyncQueue &queue, unsigned stream) {
  auto [found, isNew] = queueAgents.try_emplace({&queue, stream}, nextAgent);
  nextAgent += isNew;
  return found->second;
}

PhaseHistory &Checker::historyOf(BarrierId barrier) {
  auto [found, isNew] =
      barriers.try_emplace(barrier, cluster, barrier, nextAgent);
  nextAgent += isNew;
  return found->second;
}

Actor &Checker::actor(LaneMask lanes) {
  if (!cluster.operation) {
    viewpoints[0] = warp().viewpoint(lanes);
    current = {{cluster.origin(), viewpoints[0].self, sequence, std::nullopt},
               {viewpoints.data(), 1}};
  } else if (!isCompleting) {
    beginOperation(*cluster.operation);
  }
  return current;
}

void Checker::beginOperation(const AsyncOperation &operation) {
  const AsyncQueue &queue = *operation.queue;
  const Issue &issue = issues.at({&queue, operation.ticket});
  std::ranges::transform(issue.snapshots, viewpoints.begin(),
                         &Snapshot::viewpoint);
  // A tcgen05.commit covers only what its own thread issued.
  unsigned stream =
      queue.unit == Unit::TensorCore ? firstLane(operation.lanes) : 0;
  Event end{agentOf(queue, stream), static_cast<Time>(operation.ticket)};
  current = {{cluster.origin(), end, issue.sequence, queue.unit},
             {viewpoints.data(), issue.snapshots.size()}};
  isCompleting = true;
}

void Checker::learn(LaneMask lanes, const Knowledge &news) {
  warp().update(lanes,
                [&](Knowledge &told, const Event &) { told.learn(news); });
}

void Checker::learn(LaneMask lanes, const Event &event) {
  if (event.time)
    warp().update(
        lanes, [&](Knowledge &told, const Event &) { told.known.add(event); });
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

void Checker::executed(const Step &step) {
  ++sequence;
  warp().tick();
}

void Checker::exited(LaneMask lanes) {
  warp().viewpoint(lanes).tell(ctas[cluster.step->cta.rank].atExit);
}

void Checker::finished() {
  for (const CtaState &cta : ctas) {
    cta.shared.checkExit(cta.atExit.known);
    for (const auto &[offset, commit] : cta.commits)
      if (!cta.atExit.known.covers(commit.phaseEnd))
        cluster.hazardAt(
            commit.origin, Rule::CommitOrder, "arrives on the mbarrier at ",
            hex(offset),
            ", but only a later commit is awaited before that CTA exits");
  }
}

void Checker::ordered(Ordering ordering) {
  const Step &step = *cluster.step;
  auto awaitTransfers = [&](unsigned stream) {
    const AsyncQueue &queue =
        step.cta.async.queue(Unit::TensorAccess, step.warp.index);
    learn(step.active,
          Event{agentOf(queue, stream), static_cast<Time>(queue.issued())});
  };
  auto passFence = [&](Clock Knowledge::*fence) {
    warp().update(step.active, [&](Knowledge &told, const Event &) {
      told.*fence = told.known;
    });
  };
  auto passProxyFence = [&](bool isLocal) {
    warp().update(step.active, [&](Knowledge &told, const Event &self) {
      Clock &fenced = isLocal ? told.fencedIn(step.cta.rank) : told.proxyFenced;
      fenced = told.known;
      fenced.add(self);
    });
  };
  switch (ordering) {
  case Ordering::WarpBarrier:
    return warp().synchronize(step.active);
  case Ordering::ProxyFence:
    return passProxyFence(/*isLocal=*/false);
  case Ordering::LocalProxyFence:
    return passProxyFence(/*isLocal=*/ctas.size() > 1);
  case Ordering::TensorAllocation:
    if (cluster.launch.kernel.ctaGroup == 2)
      learn(step.active, ctas[step.cta.rank ^ 1].allocation);
    return learn(step.active, ctas[step.cta.rank].allocation);
  case Ordering::TensorFenceBefore:
    return passFence(&Knowledge::tensorReleased);
  case Ordering::TensorFenceAfter:
    return passFence(&Knowledge::tensorAcquired);
  case Ordering::TensorLoadWait:
    return awaitTransfers(loadStream);
  case Ordering::TensorStoreWait:
    return awaitTransfers(storeStream);
  }
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

void Checker::sharedAccess(unsigned rank, SharedUse use, uint32_t offset,
                           uint32_t bytes, LaneMask lanes) {
  const Actor &user = actor(lanes);
  if (user.unit == Unit::BulkLoad)
    return deferred.push_back({rank, use, offset, bytes});
  CtaState &owner = ctas[rank];
  owner.shared.access(user, use, offset, bytes);
  if (use == SharedUse::StrongWrite)
    user.viewpoints.front().tell(owner.flags[offset]);
  else if (use == SharedUse::StrongRead)
    learn(lanes, owner.flags[offset]);
}

void Checker::tensorAccess(unsigned rank, TensorUse use, TensorRegion region) {
  Actor &user = actor(allLanes);
  if (use == TensorUse::Store)
    user.end.agent = agentOf(*cluster.operation->queue, storeStream);
  // In a pair, each of the two warps can vouch for it.
  if (use == TensorUse::Allocate) {
    ++ctas[rank].allocation.time;
    user.end = ctas[rank].allocation;
  }
  ctas[rank].tensor.access(user, use, region);
}

//===----------------------------------------------------------------------===//
// Asynchronous operations
//===----------------------------------------------------------------------===//

void Checker::issuedShare(const AsyncQueue &queue, uint64_t ticket) {
  issues[{&queue, ticket}].snapshots.emplace_back(warp().viewpoint(allLanes));
}

void Checker::issued(const AsyncOperation &operation) {
  Issue &issue = issues[{operation.queue, operation.ticket}];
  issue.sequence = sequence;
  if (issue.snapshots.empty())
    issue.snapshots.emplace_back(warp().viewpoint(operation.lanes));
}

void Checker::completed(const AsyncOperation &operation) {
  isCompleting = false;
  if (operation.queue->unit != Unit::WarpgroupMma)
    issues.erase({operation.queue, operation.ticket});
}

void Checker::awaited(const AsyncQueue &queue, uint64_t count, LaneMask lanes) {
  if (!count)
    return;
  Event end{agentOf(queue), static_cast<Time>(count)};
  if (warp().viewpoint(lanes).knows(end) && queue.unit != Unit::WarpgroupMma)
    return;
  learn(lanes, end);

  // A wgmma is one operation of four warps, so when it is over they have all
  // issued it. CUTLASS relies on that: one thread frees a stage for them all.
  auto latest = issues.find({&queue, count});
  if (latest == issues.end())
    return;
  Knowledge news;
  for (const Snapshot &snapshot : latest->second.snapshots)
    snapshot.viewpoint().tell(news);
  learn(lanes, news);
  latest->second.waiters |= 1U << cluster.step->warp.quarter();
  if (std::popcount(latest->second.waiters) == warpsPerWarpgroup)
    issues.erase(issues.lower_bound({&queue, 0}), std::next(latest));
}

//===----------------------------------------------------------------------===//
// Barriers
//===----------------------------------------------------------------------===//

void Checker::useMBarrier(BarrierId barrier, const Actor &user) {
  if (barrier.kind == BarrierId::Memory)
    ctas[barrier.rank].shared.access(user, SharedUse::MBarrier, barrier.key,
                                     sizeof(uint64_t));
}

void Checker::initialized(BarrierId barrier) { historyOf(barrier).restart(); }

void Checker::contribute(BarrierId barrier, LaneMask lanes, bool isArrival) {
  PhaseHistory &history = historyOf(barrier);
  Actor &signaller = actor(lanes);
  if (signaller.unit == Unit::BulkLoad) {
    signaller.end = history.nextEnd();
    for (auto [rank, use, offset, bytes] : std::exchange(deferred, {}))
      ctas[rank].shared.access(signaller, use, offset, bytes);
  }
  if (signaller.unit == Unit::TensorCore)
    ctas[barrier.rank].commits[barrier.key] = {signaller.origin,
                                               history.nextEnd()};
  useMBarrier(barrier, signaller);
  history.contribute(signaller, /*releases=*/isArrival &&
                                    signaller.unit != Unit::ThreadCopy);
}

void Checker::arrived(BarrierId barrier, uint64_t phase, LaneMask lanes) {
  contribute(barrier, lanes, /*isArrival=*/true);
}

void Checker::countedBytes(BarrierId barrier, uint64_t phase, int64_t bytes,
                           LaneMask lanes) {
  if (bytes > 0)
    expectedArrival(barrier, lanes);
  else
    contribute(barrier, lanes, /*isArrival=*/false);
}

void Checker::expectedArrival(BarrierId barrier, LaneMask lanes) {
  const Actor &announcer = actor(lanes);
  useMBarrier(barrier, announcer);
  historyOf(barrier).prolong(announcer);
}

void Checker::phaseEnded(BarrierId barrier, uint64_t phase) {
  historyOf(barrier).endPhase();
}

void Checker::passed(BarrierId barrier, uint64_t endedPhases, LaneMask lanes) {
  const Actor &waiter = actor(lanes);
  useMBarrier(barrier, waiter);
  learn(lanes, historyOf(barrier).pass(waiter));
}

} // namespace fa4sim
