//===- WarpKnowledge.cpp - What each lane of a warp knows -----------------===//

#include "Checks/WarpKnowledge.h"

#include <algorithm>

namespace fa4sim {

Viewpoint WarpKnowledge::viewpoint(LaneMask lanes) {
  for (const View &view : views)
    if ((view.lanes & lanes) == lanes)
      return {&view.told, eventOf(lanes)};
  pooled = {};
  for (const View &view : views) {
    if (view.lanes & lanes) {
      pooled.learn(view.told);
      pooled.tensorAcquired.join(view.told.tensorAcquired);
    }
  }
  return {&pooled, eventOf(lanes)};
}

void WarpKnowledge::synchronize(LaneMask lanes) {
  Knowledge shared = *viewpoint(lanes).told;
  shared.known.add(eventOf(lanes));
  update(lanes, [&](Knowledge &told, const Event &) { told = shared; });
}

void WarpKnowledge::separate(LaneMask lanes) {
  for (size_t index = 0, count = views.size(); index < count; ++index) {
    LaneMask inside = views[index].lanes & lanes;
    if (inside && inside != views[index].lanes) {
      views[index].lanes &= ~lanes;
      views.push_back({inside, views[index].told});
    }
  }
}

// Comparing with the first view alone finds the usual case, a barrier that has
// told all lanes the same.
void WarpKnowledge::mergeEqualViews() {
  View &first = views.front();
  auto absorb = [&](const View &view) {
    bool isEqual = view.told == first.told;
    if (isEqual)
      first.lanes |= view.lanes;
    return isEqual;
  };
  views.erase(std::remove_if(views.begin() + 1, views.end(), absorb),
              views.end());
}

} // namespace fa4sim
