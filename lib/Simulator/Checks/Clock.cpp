//===- Clock.cpp - Vector clocks ------------------------------------------===//

#include "Checks/Clock.h"

#include <algorithm>

namespace fa4sim {

/// Whether `a` is ahead of `b` for some agent. It has no early exit, so that it
/// vectorizes.
static bool isAhead(const std::vector<Time> &a, const std::vector<Time> &b) {
  size_t common = std::min(a.size(), b.size());
  Time lead = 0;
  for (size_t agent = 0; agent < common; ++agent)
    lead |= a[agent] > b[agent] ? 1 : 0;
  for (size_t agent = common; agent < a.size(); ++agent)
    lead |= a[agent];
  return lead != 0;
}

Clock::Times &Clock::edit(size_t leastSize) {
  if (!times)
    times = std::make_shared<Times>();
  else if (times.use_count() > 1)
    times = std::make_shared<Times>(*times);
  if (times->size() < leastSize)
    times->resize(leastSize);
  return *times;
}

void Clock::add(const Event &event) {
  if (covers({event.agent, event.time, event.lanes}))
    return;
  Times &own = edit(event.agent + std::bit_width(event.lanes));
  forEachLane(event.lanes, [&](unsigned lane) {
    own[event.agent + lane] = std::max(own[event.agent + lane], event.time);
  });
}

void Clock::join(const Clock &other) {
  if (!other.times || other.times == times)
    return;
  if (!times || !isAhead(*times, *other.times)) {
    times = other.times;
  } else if (isAhead(*other.times, *times)) {
    const Times &theirs = *other.times;
    Times &own = edit(theirs.size());
    for (size_t agent = 0; agent < theirs.size(); ++agent)
      own[agent] = std::max(own[agent], theirs[agent]);
  }
}

bool Clock::operator==(const Clock &other) const {
  return times == other.times ||
         (times && other.times && *times == *other.times);
}

} // namespace fa4sim
