//===- PhaseHistory.h - What a barrier's phases order ---------------------===//
//
// A barrier hands on what those who arrive know. But the run shows only which
// phase an arrival or a wait met this time. It proves something of every order
// only if each is bound to its phase, which is checked here too.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_CHECKS_PHASEHISTORY_H
#define FA4_SIMULATOR_CHECKS_PHASEHISTORY_H

#include "Checks/Access.h"

namespace fa4sim {

class PhaseHistory {
public:
  PhaseHistory(Cluster &cluster, BarrierId id, Agent agent)
      : cluster(cluster), id(id), agent(agent) {}

  /// An mbarrier is initialized again.
  void restart();
  /// The end of the current phase.
  Event nextEnd() const { return endOf(phase); }

  /// An arrival or a delivery of bytes, which the current phase needs. One that
  /// `releases` hands on all that `actor` knows.
  void contribute(const Actor &actor, bool releases);
  /// The current phase is told to expect more.
  void prolong(const Actor &actor);
  void endPhase();
  /// A wait succeeds. Returns what it learns.
  const Knowledge &pass(const Actor &actor);

private:
  struct Mark {
    Origin origin;
    Event event;
  };
  using Marks = std::vector<Mark>;

  Event endOf(uint64_t number) const {
    return {agent, static_cast<Time>(epoch + number + 1)};
  }
  /// A part of that phase that `actor` cannot be sure has happened, if any.
  const Mark *findDoubt(const Actor &actor, uint64_t number,
                        const Marks &parts) const;
  void checkIsBoundToPhase(const Actor &actor);
  std::string name() const;

  Cluster &cluster;
  BarrierId id;
  Agent agent;
  /// The phases of earlier lives, and of this one, that have ended.
  uint64_t epoch = 0, phase = 0;
  /// What the contributions hand on.
  Knowledge gathered;
  /// What the current phase will release, and what the last did.
  std::shared_ptr<Knowledge> outcome = std::make_shared<Knowledge>(),
                             released = std::make_shared<Knowledge>();
  /// By warp. One that waits on a named barrier may wake many phases later.
  std::map<Agent, std::shared_ptr<Knowledge>> awaited;
  /// The contributions to the current phase and to the two before it.
  Marks current, last, beforeLast;
  /// The waits that have passed during the current phase.
  Marks waits;
  Marks prolongations;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_CHECKS_PHASEHISTORY_H
