//===- Estimate.cpp - The estimated time of a launch ----------------------===//

#include "Timing/Estimate.h"

#include "Machine/Journal.h"
#include "Timing/Recorder.h"
#include "Timing/Replay.h"
#include "Timing/Selection.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <queue>

namespace fa4sim::timing {
namespace {

constexpr uint64_t maxSamples = 24;

/// The clocks of some clusters, by their number.
using Samples = std::map<uint64_t, Clock>;

/// Clusters that all run at once take as long as the longest, which is the
/// first or the last in any sensible order. Of more, the mean matters too.
Samples chooseSamples(uint64_t clusters, uint64_t places) {
  Samples samples = {{0, 0}, {clusters - 1, 0}};
  if (clusters <= places)
    return samples;
  // Steps of the golden ratio fall in with no period of the work.
  for (uint64_t step = 1; samples.size() < std::min(clusters, maxSamples);
       ++step) {
    double position = std::fmod(double(step) * std::numbers::phi, 1.0);
    samples.emplace(static_cast<uint64_t>(position * double(clusters)), 0);
  }
  return samples;
}

Clock clocksOfNearest(const Samples &samples, uint64_t cluster) {
  auto after = samples.lower_bound(cluster);
  if (after->first == cluster)
    return after->second;
  auto before = std::prev(after);
  return (cluster - before->first <= after->first - cluster ? before : after)
      ->second;
}

/// Gives each cluster in turn to the place that is free first.
Clock scheduleGrid(const Samples &samples, uint64_t clusters, uint64_t places,
                   const Costs &costs) {
  std::priority_queue freeAt(std::greater<>(),
                             std::vector<Clock>(std::min(places, clusters)));
  Clock end = 0;
  for (uint64_t cluster = 0; cluster < clusters; ++cluster) {
    Clock done =
        freeAt.top() + costs.ctaClocks + clocksOfNearest(samples, cluster);
    freeAt.pop();
    freeAt.push(done);
    end = std::max(end, done);
  }
  return costs.launchClocks + end;
}

Estimate sample(Launch &launch, bool runsWholeGrid) {
  const Chip &chip = *launch.settings.chip;
  uint64_t clusters = volume(launch.clusterGrid());
  uint64_t ctas = volume(launch.cluster);
  uint64_t places = std::max<uint64_t>(launch.settings.sms / ctas, 1);
  launch.settings.hasPatientWaits = true;

  Estimate estimate;
  Samples samples = chooseSamples(clusters, places);
  uint64_t next = 0;
  for (auto &[cluster, clocks] : samples) {
    if (runsWholeGrid)
      runClusters(launch, next, cluster, nullptr);
    next = cluster + 1;
    Recorder recorder;
    runClusters(launch, cluster, next, &recorder);
    Timeline timeline = replay(recorder.recording, launch.kernel, chip,
                               std::min(clusters, places) * ctas);
    clocks = timeline.clocks;
    if (cluster == 0) {
      estimate.recording = std::move(recorder.recording);
      estimate.timeline = std::move(timeline);
    }
  }
  estimate.timedClusters = samples.size();
  estimate.clocks = scheduleGrid(samples, clusters, places, costsOf(chip));
  return estimate;
}

bool claimsWork(const Launch &launch) {
  return volume(launch.grid) <= uint64_t(launch.settings.sms) &&
         std::ranges::any_of(
             launch.kernel.instructions, [](const Instruction &x) {
               return isNamed(x, "atom") && mentions(x, ".inc") &&
                      !mentions(x, ".shared");
             });
}

} // namespace

Estimate runAndEstimate(Launch &launch, bool runsWholeGrid) {
  if (!claimsWork(launch))
    return sample(launch, runsWholeGrid);

  // Run one after another, the first CTA would claim all the work. So the
  // samples take turns instead, and what they write is taken back.
  Counters uncounted;
  Launch trial{launch.kernel,     launch.grid,
               launch.block,      launch.dynamicSharedBytes,
               launch.parameters, launch.settings,
               launch.global,     uncounted,
               launch.cluster};
  trial.settings.takesTurns = true;
  trial.settings.checks = false;
  Journal writes;
  Estimate estimate = [&] {
    Journal::Recording recording(launch.global, writes);
    return sample(trial, /*runsWholeGrid=*/false);
  }();
  writes.undo();
  if (runsWholeGrid)
    runClusters(launch, 0, volume(launch.clusterGrid()), nullptr);
  return estimate;
}

} // namespace fa4sim::timing
