//===- Units.h - What runs beside the warps of a replay -------------------===//
//
// The tensor cores, copy engines and shared memories of a cluster's SMs, and
// the signals by which they and the warps wait for each other.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_TIMING_UNITS_H
#define FA4_SIMULATOR_TIMING_UNITS_H

#include "Timing/Timeline.h"

#include <deque>

namespace fa4sim::timing {

class Signals {
public:
  /// `onKnown` hears of each signal as soon as its clock is known.
  Signals(const Recording &recording, const Costs &costs,
          std::function<void(uint32_t)> onKnown);

  void arrive(uint32_t signal, Clock clock, Actor actor, bool isByWarp);
  /// When waits see the signal, or `never` while arrivals are missing.
  Clock clockOf(uint32_t signal) const {
    return states[signal].missing ? never : states[signal].clock;
  }
  Cause causeOf(uint32_t signal) const {
    return {recording.signals[signal].barrier, states[signal].last};
  }

private:
  struct State {
    uint32_t missing;
    Clock clock = 0;
    Actor last = {};
  };

  const Recording &recording;
  const Costs &costs;
  std::function<void(uint32_t)> onKnown;
  std::vector<State> states;
};

/// Tensor cores are numbered as the schedulers of the cluster are.
class Units {
public:
  Units(const Recording &recording, const Kernel &kernel, const Costs &costs,
        unsigned activeSms, Signals &signals, Timeline &timeline);

  /// Returns when the passes are done.
  Clock useShared(unsigned rank, double passes, Clock now);

  /// When `warp` should try to issue `job`, which may be at once.
  Clock acceptsAt(uint32_t job, unsigned warp, Clock now) const;
  void issue(uint32_t job, unsigned warp, Clock now);

  /// When the tensor core can do its next burst of work; `never` if it has
  /// none.
  Clock burstAt(unsigned core) const {
    return cores[core].queue.empty() ? never : cores[core].freeAt;
  }
  /// Whether that burst competes with the scheduler's warps.
  bool burstNeedsRegisters(unsigned core) const;
  /// Returns for how many clocks the scheduler cannot issue.
  Clock runBurst(unsigned core, Clock now);

  /// When all that has been issued is done.
  Clock drainedAt() const;

  unsigned coreOf(unsigned warp) const {
    return rankOf(warp) * schedulersPerSm +
           warp % recording.warpsPerCta % schedulersPerSm;
  }
  unsigned rankOf(unsigned warp) const { return warp / recording.warpsPerCta; }

private:
  /// One tensor core's part of a job.
  struct Share {
    uint32_t job;
    unsigned warp;
    Clock clocksLeft;
    Clock begin = never, operandsRead = 0;
  };
  struct TensorCore {
    std::deque<Share> queue;
    Clock freeAt = 0;
  };

  bool isPair(const Job &job) const;
  Clock mathClocks(const Job &job) const;
  Clock latencyOf(const Job &job) const;
  void copy(uint32_t job, unsigned warp, Clock now);
  void finishShare(unsigned core);
  void finish(uint32_t job, unsigned warp, Clock clock);

  const Recording &recording;
  const Kernel &kernel;
  const Costs &costs;
  Signals &signals;
  Timeline &timeline;
  double copyBytesPerClock;
  std::vector<TensorCore> cores;
  /// By rank.
  std::vector<double> sharedFreeAt, copyFreeAt;
  /// By queue, when its latest job finishes.
  std::vector<Clock> queueDoneAt;
  /// By job.
  std::vector<uint8_t> finishedShares;
};

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_UNITS_H
