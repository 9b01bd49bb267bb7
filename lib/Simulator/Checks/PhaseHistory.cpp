//===- PhaseHistory.cpp - What a barrier's phases order -------------------===//

#include "Checks/PhaseHistory.h"

#include <utility>

namespace fa4sim {

void PhaseHistory::restart() {
  epoch += std::exchange(phase, 0) + 1;
  gathered = *released = {};
  current = last = beforeLast = waits = prolongations = {};
}

const PhaseHistory::Mark *PhaseHistory::findDoubt(const Actor &actor,
                                                  uint64_t number,
                                                  const Marks &parts) const {
  auto comesAfter = [&](const Event &event) {
    const Viewpoint &view = actor.viewpoints.front();
    return view.knows(event) || view.told->merelyEarlier.covers(event);
  };
  if (comesAfter(endOf(number)))
    return nullptr;
  auto doubt = std::ranges::find_if(
      parts, [&](const Mark &part) { return !comesAfter(part.event); });
  return doubt == parts.end() ? nullptr : &*doubt;
}

void PhaseHistory::checkIsBoundToPhase(const Actor &actor) {
  // Every warp takes part in every phase of the cluster's barrier.
  if (phase >= 1 && id.kind != BarrierId::ClusterWide)
    if (const Mark *doubt = findDoubt(actor, phase - 1, last))
      cluster.hazardAt(actor.origin, Rule::PhaseOverrun, "counts for phase ",
                       phase, " of ", name(),
                       ", but could count for the one before, by overtaking ",
                       cluster.describe(doubt->origin));
}

void PhaseHistory::prolong(const Actor &actor) {
  checkIsBoundToPhase(actor);
  prolongations.push_back({actor.origin, actor.end});
}

void PhaseHistory::contribute(const Actor &actor, bool releases) {
  checkIsBoundToPhase(actor);
  if (id.kind == BarrierId::Named) {
    awaited[actor.end.agent] = outcome;
    for (const Mark &mark : current)
      if (mark.event.agent == actor.end.agent)
        cluster.hazardAt(actor.origin, Rule::PhaseOverrun, "arrives on ",
                         name(), " again in one phase, after ",
                         describe(*mark.origin.instruction));
  }
  current.push_back({actor.origin, actor.end});

  const Viewpoint &view = actor.viewpoints.front();
  if (releases) {
    view.tell(gathered);
  } else {
    gathered.merelyEarlier.join(view.told->known);
    gathered.merelyEarlier.join(view.told->merelyEarlier);
    gathered.merelyEarlier.add(view.self);
  }
  if (releases || actor.unit)
    gathered.known.add(actor.end);
  // tcgen05.commit includes the fence.
  if (actor.unit == Unit::TensorCore) {
    gathered.tensorReleased.join(view.told->known);
    gathered.tensorReleased.add(actor.end);
  }
}

void PhaseHistory::endPhase() {
  for (const Mark &mark : std::exchange(prolongations, {}))
    if (!gathered.known.covers(mark.event))
      cluster.hazardAt(mark.origin, Rule::PhaseOverrun, "phase ", phase, " of ",
                       name(),
                       " could end before this, as none of its arrivals is "
                       "sure to come later");
  for (const Mark &wait : waits)
    if (!gathered.comesAfter(wait.event))
      cluster.hazardAt(wait.origin, Rule::PhaseOverrun, "phase ", phase, " of ",
                       name(), ", which ", cluster.describe(cluster.origin()),
                       " ends, could end before this wait has seen it begin");
  waits.clear();
  gathered.known.add(endOf(phase++));
  *outcome = gathered;
  released = std::exchange(outcome, std::make_shared<Knowledge>());
  beforeLast = std::exchange(last, std::exchange(current, {}));
}

const Knowledge &PhaseHistory::pass(const Actor &actor) {
  if (id.kind == BarrierId::Named)
    return *awaited.at(actor.end.agent);
  // Only an mbarrier's waiters tell phases apart by parity.
  if (id.kind == BarrierId::ClusterWide)
    return *released;
  if (phase >= 2)
    if (const Mark *doubt = findDoubt(actor, phase - 2, beforeLast))
      cluster.hazardAt(
          actor.origin, Rule::PhaseOverrun, "waits for phase ", phase - 1,
          " of ", name(), ", but would pass too soon if it overtook ",
          cluster.describe(doubt->origin), " in phase ", phase - 2);
  std::erase_if(waits, [&](const Mark &wait) {
    return wait.event.agent == actor.end.agent &&
           wait.event.lanes == actor.end.lanes;
  });
  waits.push_back({actor.origin, actor.end});
  return *released;
}

std::string PhaseHistory::name() const {
  return concat(id.kind == BarrierId::Memory
                    ? concat("the mbarrier at ", hex(id.key))
                    : concat("barrier ", id.key),
                cluster.describeRank(id.rank));
}

} // namespace fa4sim
