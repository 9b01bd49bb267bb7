//===- WarpKnowledge.h - What each lane of a warp knows -------------------===//

#ifndef FA4_SIMULATOR_CHECKS_WARPKNOWLEDGE_H
#define FA4_SIMULATOR_CHECKS_WARPKNOWLEDGE_H

#include "Checks/Clock.h"

namespace fa4sim {

/// The memory model orders threads, not warps: an elected lane speaks for the
/// others only after a barrier. Lanes that were told the same share one view.
class WarpKnowledge {
public:
  explicit WarpKnowledge(Agent firstAgent) : firstAgent(firstAgent) {}

  /// Moves on to the warp's next instruction.
  void tick() { ++now; }
  /// What any of `lanes` knows. Valid until the next call of a function here.
  Viewpoint viewpoint(LaneMask lanes);

  /// Calls `change(knowledge, self)` for the views of just these lanes.
  template <typename Change>
  void update(LaneMask lanes, Change change) {
    separate(lanes);
    for (View &view : views)
      if (view.lanes & lanes)
        change(view.told, eventOf(view.lanes));
    mergeEqualViews();
  }
  /// bar.warp.sync.
  void synchronize(LaneMask lanes);

private:
  struct View {
    LaneMask lanes;
    Knowledge told;
  };

  Event eventOf(LaneMask lanes) const {
    return {firstAgent, now, lanes, !std::has_single_bit(lanes)};
  }
  void separate(LaneMask lanes);
  void mergeEqualViews();

  Agent firstAgent;
  Time now = 1;
  std::vector<View> views = {{allLanes, {}}};
  Knowledge pooled;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_CHECKS_WARPKNOWLEDGE_H
