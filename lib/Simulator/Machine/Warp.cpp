//===- Warp.cpp - A warp and its divergent strands ------------------------===//

#include "Machine/Warp.h"

#include <algorithm>

namespace fa4sim {

static bool waitsForLanes(const Strand &strand) {
  return strand.wait == Wait::Reconvergence || strand.wait == Wait::Members;
}

bool Warp::canRun() const {
  for (const Strand &strand : strands)
    if (strand.wait == Wait::None)
      return true;
  return false;
}

void Warp::wake(Wait wait, uint64_t key) {
  for (Strand &strand : strands)
    if (strand.wait == wait && strand.key == key)
      strand.wait = Wait::None;
}

void Warp::diverge(Strand &strand, LaneMask taken, const Instruction &branch,
                   uint32_t target) {
  // A loop that lanes leave one by one needs only its first join.
  bool isPromised = std::ranges::any_of(joins, [&](const Join &join) {
    return join.pc == branch.reconvergence && !(strand.lanes & ~join.lanes);
  });
  if (branch.reconvergence != Instruction::nowhere && !isPromised)
    joins.push_back({branch.reconvergence, strand.lanes});
  strand.lanes &= ~taken;
  // The other lanes of an indexed branch have yet to find their own targets.
  strand.pc += !branch.selector;
  strands.push_back({.pc = target, .lanes = taken});
}

void Warp::exitLanes(Strand &strand, LaneMask exiting) {
  liveLanes &= ~exiting;
  strand.lanes &= ~exiting;
  ++strand.pc;
  if (!strand.lanes)
    remove(strand);
  // Nobody waits for a lane that has exited.
  for (Strand &other : strands)
    if (waitsForLanes(other))
      other.wait = Wait::None;
}

void Warp::forgetJoins(const Strand &strand) {
  for (Join &join : joins)
    if (join.pc == strand.pc)
      join.lanes &= ~strand.lanes;
  std::erase_if(joins,
                [&](const Join &join) { return !(join.lanes & liveLanes); });
}

void Warp::gather(Strand &strand, Wait wait, const Instruction &at) {
  for (Strand &other : strands) {
    if (other.pc == strand.pc && waitsForLanes(other)) {
      other.lanes |= strand.lanes;
      other.wait = Wait::None;
      remove(strand);
      return;
    }
  }
  strand.wait = wait;
  strand.waitingAt = &at;
}

bool Warp::abandonReconvergence() {
  auto strand = std::ranges::find(strands, Wait::Reconvergence, &Strand::wait);
  if (strand == strands.end())
    return false;
  forgetJoins(*strand);
  strand->wait = Wait::None;
  return true;
}

void Warp::remove(const Strand &strand) {
  strands.erase(strands.begin() + (&strand - strands.data()));
}

} // namespace fa4sim
