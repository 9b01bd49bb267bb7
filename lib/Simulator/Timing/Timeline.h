//===- Timeline.h - The estimated clocks of one cluster -------------------===//

#ifndef FA4_SIMULATOR_TIMING_TIMELINE_H
#define FA4_SIMULATOR_TIMING_TIMELINE_H

#include "Timing/Assembler.h"
#include "Timing/Recording.h"

namespace fa4sim::timing {

/// An instruction as some warp of the cluster executed it.
struct Actor {
  unsigned warp = 0;
  uint32_t pc = 0;
};

/// What a warp waited for, and who ended the wait.
struct Cause {
  std::optional<BarrierId> barrier;
  Actor signaller;
};

/// A stretch of one track.
struct Slice {
  enum Kind : uint8_t {
    Issue,   ///< A warp runs short blocks.
    Compute, ///< A warp runs a long block, which keeps `pipe` busiest.
    Stall,
    Mma,
    Copy,
  };

  Kind kind;
  Clock begin, end;
  Actor actor;
  Pipe pipe = {};
  Cause cause = {};
  /// For MMAs, of each; `count` alike run back to back.
  Work work = {};
  unsigned count = 1;
};

struct WarpTimeline {
  struct Stalls {
    Clock clocks = 0;
    Cause latest;
  };

  std::vector<Slice> slices;
  /// By the instruction that waits.
  std::map<uint32_t, Stalls> stalls;
};

struct CtaTimeline {
  std::vector<Slice> mmas, copies;
  /// Clocks of work, summed over the schedulers.
  std::array<Clock, pipeCount> pipeClocks{};
  Clock issueClocks = 0, tensorClocks = 0;
  /// Clocks of work of what the SM has one of.
  double copyClocks = 0, sharedClocks = 0;
};

struct Timeline {
  /// Keeps a long run's trace small enough to open.
  static constexpr Clock horizon = 1'000'000;

  static void add(std::vector<Slice> &track, const Slice &slice) {
    if (slice.begin < slice.end && slice.begin < horizon)
      track.push_back(slice);
  }

  Clock clocks = 0;
  std::vector<WarpTimeline> warps;
  std::vector<CtaTimeline> ctas;
};

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_TIMELINE_H
