//===- Access.h - A use of memory, and who made it ------------------------===//

#ifndef FA4_SIMULATOR_CHECKS_ACCESS_H
#define FA4_SIMULATOR_CHECKS_ACCESS_H

#include "Checks/Clock.h"
#include "Machine/Cluster.h"

#include <span>

namespace fa4sim {

/// What is remembered of an instruction or an asynchronous operation.
struct Act {
  /// Whether it reaches shared memory through the async proxy.
  bool usesAsyncProxy() const { return unit && unit != Unit::ThreadCopy; }

  Origin origin;
  /// Whoever knows this knows that it is over.
  Event end;
  /// When it was issued, among all instructions of this run.
  uint32_t sequence;
  /// Nothing for an instruction that acts at once.
  std::optional<Unit> unit;
};

/// An act that is under way, with what was known when it began. A wgmma has a
/// viewpoint for each of its warps, and what they rely on all must know.
struct Actor : Act {
  template <typename Test>
  bool allAgree(Test test) const {
    return std::ranges::all_of(viewpoints, test);
  }
  bool knows(const Event &event) const {
    return allAgree([&](const Viewpoint &view) { return view.knows(event); });
  }
  bool hasPassed(Clock Knowledge::*fence, const Event &event) const {
    return allAgree([&](const Viewpoint &view) {
      return (view.told->*fence).covers(event);
    });
  }

  std::span<const Viewpoint> viewpoints;
};

/// One side of a conflict.
struct Access {
  const Act &act;
  bool writes;
};

/// Reports that nothing orders two accesses to `place`, under the rule that
/// best explains it. `later` is the one being made.
void reportUnordered(Cluster &cluster, Access earlier, Access later,
                     const std::string &place);
/// Reports two accesses under a given rule, with the reason for it.
void reportPair(Cluster &cluster, Rule rule, Access earlier, Access later,
                const std::string &place, std::string_view reason);

} // namespace fa4sim

#endif // FA4_SIMULATOR_CHECKS_ACCESS_H
