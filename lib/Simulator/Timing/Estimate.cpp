//===- Estimate.cpp - The estimated time of a launch ----------------------===//

#include "Timing/Estimate.h"

#include "Machine/Journal.h"
#include "Timing/Bandwidth.h"
#include "Timing/Recorder.h"
#include "Timing/Replay.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <queue>

namespace fa4sim::timing {
namespace {

constexpr uint64_t maxSamples = 24, maxClaimingSamples = 12;

/// The clocks of some clusters, by their number.
using Samples = std::map<uint64_t, Clock>;

/// The first and the last, one of which is the longest in any sensible order,
/// and others up to `count`.
Samples chooseSamples(uint64_t clusters, uint64_t count) {
  Samples samples = {{0, 0}, {clusters - 1, 0}};
  // Steps of the golden ratio fall in with no period of the work.
  for (uint64_t step = 1; samples.size() < std::min(clusters, count); ++step) {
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

uint64_t countPlaces(const Launch &launch) {
  return std::max<uint64_t>(launch.settings.sms / volume(launch.cluster), 1);
}

Estimate sample(Launch &launch, Samples &samples, bool runsWholeGrid) {
  const Chip &chip = *launch.settings.chip;
  uint64_t clusters = volume(launch.clusterGrid());
  uint64_t ctas = volume(launch.cluster);
  uint64_t places = countPlaces(launch);
  launch.settings.hasPatientWaits = true;
  launch.settings.passesCounters = !runsWholeGrid;

  Estimate estimate;
  GlobalMemory::Traffic traffic;
  uint64_t next = 0;
  for (auto &[cluster, clocks] : samples) {
    if (runsWholeGrid)
      runClusters(launch, next, cluster, nullptr);
    next = cluster + 1;
    Recorder recorder;
    {
      TrafficMeter meter(launch.global, traffic);
      runClusters(launch, cluster, next, &recorder);
    }
    Timeline timeline = replay(recorder.recording, launch.kernel, chip,
                               std::min(clusters, places) * ctas);
    clocks = timeline.clocks;
    if (cluster == 0) {
      estimate.recording = std::move(recorder.recording);
      estimate.timeline = std::move(timeline);
      // The longest cluster says too little of a launch that memory may limit.
      if (countMemoryClocks(traffic, double(clusters), chip) > clocks)
        samples.merge(chooseSamples(clusters, maxSamples));
    }
  }
  estimate.timedClusters = samples.size();
  estimate.memoryClocks = countMemoryClocks(
      traffic, double(clusters) / double(samples.size()), chip);
  estimate.clocks =
      std::max(scheduleGrid(samples, clusters, places, costsOf(chip)),
               costsOf(chip).launchClocks + estimate.memoryClocks);
  return estimate;
}

bool isMma(std::string_view opcode) {
  return opcode.find("mma") != opcode.npos;
}

bool isClaim(std::string_view opcode) {
  return opcode.starts_with("atom") && opcode.find(".inc") != opcode.npos &&
         opcode.find(".shared") == opcode.npos;
}

/// Run one after another, the first CTA would claim all the work. So the
/// samples take turns instead, and what they write is taken back.
Estimate sampleInTurns(const Launch &launch) {
  Counters counters;
  Launch trial = launch.forTrial(counters);
  trial.settings.takesTurns = true;
  Samples samples =
      chooseSamples(volume(launch.clusterGrid()), maxClaimingSamples);
  Journal writes;
  Estimate estimate = [&] {
    Journal::Recording recording(launch.global, writes);
    return sample(trial, samples, /*runsWholeGrid=*/false);
  }();
  writes.undo();

  // Real claims even the CTAs out, as turns do not.
  if (std::ranges::any_of(counters.opcodes,
                          [](const auto &x) { return isClaim(x.first); })) {
    Clock sum = 0;
    for (auto [cluster, clocks] : samples)
      sum += clocks;
    const Costs &costs = costsOf(*launch.settings.chip);
    estimate.clocks = costs.launchClocks +
                      std::max(costs.ctaClocks + sum / Clock(samples.size()),
                               estimate.memoryClocks);
  }
  return estimate;
}

} // namespace

Estimate runAndEstimate(Launch &launch, bool runsWholeGrid) {
  // A kernel without MMAs may make a tile map, which steers those that follow.
  runsWholeGrid |= std::ranges::none_of(launch.kernel.instructions, isMma,
                                        &Instruction::opcode);
  uint64_t clusters = volume(launch.clusterGrid());
  bool runsAtOnce = clusters <= countPlaces(launch);
  if (runsAtOnce && std::ranges::any_of(launch.kernel.instructions, isClaim,
                                        &Instruction::opcode)) {
    Estimate estimate = sampleInTurns(launch);
    if (runsWholeGrid)
      runClusters(launch, 0, clusters, nullptr);
    return estimate;
  }
  // Clusters that all run at once take as long as the longest.
  Samples samples = chooseSamples(clusters, runsAtOnce ? 2 : maxSamples);
  return sample(launch, samples, runsWholeGrid);
}

} // namespace fa4sim::timing
