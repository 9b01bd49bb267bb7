//===- Recording.h - What one cluster did, without any clocks -------------===//

#ifndef FA4_SIMULATOR_TIMING_RECORDING_H
#define FA4_SIMULATOR_TIMING_RECORDING_H

#include "Machine/AsyncEngine.h"

namespace fa4sim::timing {

/// Something to wait for: the end of a barrier's phase, or of a job.
struct Signal {
  std::optional<BarrierId> barrier;
  /// How many events and jobs it takes.
  uint32_t arrivals = 0;
};

/// An asynchronous operation.
struct Job {
  Unit unit;
  /// Jobs of one queue finish in order.
  uint32_t queue;
  uint32_t pc;
  Work work = {};
  /// Where it arrives when it finishes. The first is its own.
  std::vector<uint32_t> signals = {};
};

/// What an instruction did that its text does not tell.
struct Event {
  enum Kind : uint8_t {
    Arrive,    ///< On the signal `subject`.
    Await,     ///< The signal `subject`.
    Issue,     ///< The job `subject`, or for a wgmma this warp's share of it.
    UseShared, ///< In `subject` passes over the banks.
  };

  bool operator==(const Event &) const = default;

  uint32_t pc;
  Kind kind;
  uint32_t subject;
};

struct WarpRecord {
  /// One execution of a block.
  struct Visit {
    uint32_t lastPc;
    /// Its events end here, and begin where those of the one before end.
    uint32_t eventsEnd;
  };

  std::vector<Visit> visits;
  std::vector<Event> events;
  /// Per thread at the end; 0 if the kernel leaves that to ptxas.
  unsigned registers = 0;
};

struct Recording {
  unsigned ctas = 0, warpsPerCta = 0;
  /// By rank, then by warp.
  std::vector<WarpRecord> warps;
  std::vector<Signal> signals;
  std::vector<Job> jobs;
  uint32_t queues = 0;
  /// Marks the instructions whose first result in some warp differed by lane.
  std::vector<bool> varies;
  /// The most that a CTA held.
  unsigned tensorColumns = 0;
};

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_RECORDING_H
