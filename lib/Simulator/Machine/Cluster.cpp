//===- Cluster.cpp - The CTAs that run together ---------------------------===//

#include "Machine/Cluster.h"

#include "Machine/Step.h"

namespace fa4sim {

std::string describe(const Instruction &instruction) {
  std::string source;
  if (instruction.sourceLine)
    source =
        concat(", from ", instruction.sourceFile, ":", instruction.sourceLine);
  return concat("PTX line ", instruction.line, " (", instruction.opcode, source,
                ")");
}

Cluster::Cluster(Launch &launch, Dim3 index, uint64_t seed, Lanes *registers)
    : launch(launch), index(index), seed(seed), registers(registers),
      random(seed) {
  size_t slotsPerCta = launch.warpsPerCta() * launch.kernel.slotNames.size();
  for (unsigned rank = 0; rank < volume(launch.cluster); ++rank)
    ctas.emplace_back(*this, rank, registers + rank * slotsPerCta);
}

Cta &Cluster::cta(unsigned rank) {
  if (rank >= ctas.size())
    fail(Status::IllegalAddress, "there is no CTA of rank ", rank,
         " in a cluster of ", ctas.size());
  return ctas[rank];
}

std::vector<Cta *> Cluster::select(uint32_t mask) {
  std::vector<Cta *> selected;
  forEachLane(mask, [&](unsigned rank) { selected.push_back(&cta(rank)); });
  return selected;
}

unsigned Cluster::liveWarps() const {
  unsigned count = 0;
  for (const Cta &cta : ctas)
    count += cta.liveWarps;
  return count;
}

void Cluster::arriveOnBarrier(Warp &warp) {
  if (warp.clusterArrivals > warp.clusterWaits)
    hazard(Rule::PhaseOverrun, "the warp arrives on the cluster's barrier "
                               "again, with no barrier.cluster.wait between");
  warp.clusterArrivals = barrierPhase + 1;
  observers.tell(&Observer::arrived, clusterBarrier, barrierPhase,
                 warp.liveLanes);
  releaseBarrierIfComplete();
}

void Cluster::releaseBarrierIfComplete() {
  for (const Cta &cta : ctas)
    for (const Warp &warp : cta.warps)
      if (warp.liveLanes && warp.clusterArrivals <= barrierPhase)
        return;
  observers.tell(&Observer::phaseEnded, clusterBarrier, barrierPhase++);
  for (Cta &cta : ctas)
    cta.wake(Wait::ClusterBarrier);
}

Origin Cluster::origin() const {
  if (operation)
    return {operation->origin, operation->queue->rank, operation->warp};
  return {step->instruction, step->cta.rank, step->warp.index};
}

std::string Cluster::describeRank(unsigned rank) const {
  return ctas.size() > 1 ? concat(" of rank ", rank) : "";
}

std::string Cluster::describe(const Origin &origin) const {
  return concat("warp ", origin.warp, describeRank(origin.rank), " at ",
                fa4sim::describe(*origin.instruction));
}

void Cluster::failAt(const Origin &origin, const Failure &failure) const {
  throw LocatedFailure(failure.status,
                       concat(describe(origin), ": ", failure.what()));
}

bool Cluster::isWorthReporting(const Origin &origin, Rule rule) const {
  return launch.settings.checks &&
         !launch.warnings.contains({rule, origin.instruction->line});
}

void Cluster::report(const Origin &origin, Rule rule,
                     const std::string &message) {
  std::string text =
      concat(describe(origin), ": ", message, " [", nameOf(rule), "]");
  if (!harmlessRules.contains(rule) && !launch.settings.allowed.contains(rule))
    throw LocatedFailure(Status::LaunchFailed, text);
  launch.warnings[{rule, origin.instruction->line}] = text;
}

} // namespace fa4sim
