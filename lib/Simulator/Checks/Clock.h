//===- Clock.h - Vector clocks --------------------------------------------===//
//
// An agent is anything whose doings form one sequence: a thread, a queue of
// asynchronous operations, or the phases of a barrier. A clock holds, for each
// agent, how far along its sequence something is known to have happened.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_CHECKS_CLOCK_H
#define FA4_SIMULATOR_CHECKS_CLOCK_H

#include "Machine/Lanes.h"

#include <algorithm>
#include <memory>
#include <vector>

namespace fa4sim {

using Agent = uint32_t;
using Time = uint32_t;

/// Something done by one agent, or by several lanes of a warp at once.
struct Event {
  /// For a warp, the agent of lane 0. Those of the others follow it.
  Agent agent = 0;
  Time time = 0;
  LaneMask lanes = 1;
  /// Whether the lanes did it as one, so that any of them can vouch for it.
  bool isJoint = false;

  bool operator==(const Event &) const = default;
};

/// Copies share their storage until one changes.
class Clock {
public:
  /// The lanes in `granted` are taken as known.
  bool covers(const Event &event, LaneMask granted = 0) const {
    for (LaneMask rest = event.lanes; rest; rest &= rest - 1) {
      unsigned lane = firstLane(rest);
      bool isKnown =
          hasLane(granted, lane) || timeOf(event.agent + lane) >= event.time;
      if (isKnown == event.isJoint)
        return isKnown;
    }
    return !event.isJoint;
  }
  void add(const Event &event);
  void join(const Clock &other);

  bool operator==(const Clock &other) const;

private:
  using Times = std::vector<Time>;

  Time timeOf(Agent agent) const {
    return times && agent < times->size() ? (*times)[agent] : 0;
  }
  Times &edit(size_t leastSize);

  std::shared_ptr<Times> times;
};

/// What is known to have happened, and how much of that has passed each fence.
struct Knowledge {
  /// Learns from another thread, whose tcgen05.fence::after_thread_sync is of
  /// no use to this one.
  void learn(const Knowledge &other) {
    known.join(other.known);
    merelyEarlier.join(other.merelyEarlier);
    proxyFenced.join(other.proxyFenced);
    tensorReleased.join(other.tensorReleased);
    for (unsigned rank = 0; rank < other.locallyFenced.size(); ++rank)
      fencedIn(rank).join(other.locallyFenced[rank]);
  }
  bool comesAfter(const Event &event) const {
    return known.covers(event) || merelyEarlier.covers(event);
  }
  Clock &fencedIn(unsigned rank) {
    locallyFenced.resize(std::max<size_t>(locallyFenced.size(), rank + 1));
    return locallyFenced[rank];
  }
  /// Whether the async proxy sees what `event` did to that CTA's shared memory.
  bool isProxyFenced(const Event &event, unsigned rank) const {
    return proxyFenced.covers(event) ||
           (rank < locallyFenced.size() && locallyFenced[rank].covers(event));
  }
  bool operator==(const Knowledge &) const = default;

  Clock known;
  /// What came before a copy whose end is known. That hands on no writes.
  Clock merelyEarlier;
  /// After fence.proxy.async.
  Clock proxyFenced;
  /// In a cluster, by rank: after that CTA's fence.proxy.async.shared::cta.
  std::vector<Clock> locallyFenced;
  /// After tcgen05.fence::before_thread_sync, and ::after_thread_sync.
  Clock tensorReleased, tensorAcquired;
};

/// What some lanes know at one moment: their own past and what they were told.
struct Viewpoint {
  bool knows(const Event &event) const {
    bool isOwn = event.agent == self.agent && event.time <= self.time;
    return told->known.covers(event, isOwn ? self.lanes : 0);
  }
  void tell(Knowledge &listener) const {
    listener.learn(*told);
    listener.known.add(self);
  }

  const Knowledge *told;
  Event self;
};

/// A viewpoint that can be kept.
struct Snapshot {
  Snapshot() = default;
  explicit Snapshot(const Viewpoint &viewpoint)
      : told(*viewpoint.told), self(viewpoint.self) {}
  Viewpoint viewpoint() const { return {&told, self}; }

  Knowledge told;
  Event self;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_CHECKS_CLOCK_H
