//===- Log.cpp - The estimates of launches, as JSON -----------------------===//

#include "Timing/Log.h"

#include "Machine/Cluster.h"

#include <algorithm>

namespace fa4sim::timing {
namespace {

constexpr std::array<std::string_view, pipeCount> pipeNames = {
    "FMA",           "ALU",      "MUFU",   "uniform", "load and store",
    "tensor memory", "mma.sync", "control"};

/// Puts one launch's estimate into words and numbers.
struct Writer {
  JsonObject report() const;
  void addTracks(JsonArray &events, unsigned rank, unsigned process) const;

  JsonObject busyShares() const;
  JsonObject reportWarp(unsigned warp) const;
  JsonObject event(const Slice &slice) const;
  std::string nameOf(const Slice &slice) const;
  std::string describeCause(const Cause &cause) const;
  std::string describeWarp(unsigned warp) const;
  const Instruction &instructionAt(uint32_t pc) const {
    return launch.kernel.instructions[pc];
  }
  double share(double clocks) const {
    return clocks / double(estimate.timeline.clocks);
  }

  const Launch &launch;
  const Estimate &estimate;
};

std::string Writer::describeWarp(unsigned warp) const {
  unsigned warps = estimate.recording.warpsPerCta;
  return concat("warp ", warp % warps,
                estimate.recording.ctas > 1 ? concat(" of rank ", warp / warps)
                                            : "");
}

std::string describeBarrier(const std::optional<BarrierId> &barrier) {
  if (!barrier)
    return "its own operations";
  if (barrier->kind == BarrierId::Memory)
    return concat("the mbarrier at ", hex(barrier->key));
  return barrier->kind == BarrierId::Named ? concat("barrier ", barrier->key)
                                           : "the cluster's barrier";
}

std::string Writer::describeCause(const Cause &cause) const {
  const Instruction &signaller = instructionAt(cause.signaller.pc);
  // The first two parts of an opcode say enough.
  std::string_view opcode = signaller.opcode;
  opcode = opcode.substr(0, opcode.find('.', opcode.find('.') + 1));
  return concat(opcode, " of ", describeWarp(cause.signaller.warp), " (line ",
                signaller.line, ")");
}

JsonObject Writer::busyShares() const {
  const CtaTimeline &cta = estimate.timeline.ctas.front();
  auto ofSchedulers = [&](Clock clocks) {
    return share(double(clocks) / schedulersPerSm);
  };
  auto clocksOf = [&](Pipe pipe) { return cta.pipeClocks[size_t(pipe)]; };
  return JsonObject()
      .decimal("tensor",
               ofSchedulers(cta.tensorClocks + clocksOf(Pipe::WarpMma)))
      .decimal("mufu", ofSchedulers(clocksOf(Pipe::Mufu)))
      .decimal("fma", ofSchedulers(clocksOf(Pipe::Fma)))
      .decimal("alu", ofSchedulers(clocksOf(Pipe::Alu)))
      .decimal("issue", ofSchedulers(cta.issueClocks))
      .decimal("shared_memory", share(cta.sharedClocks))
      .decimal("copy", share(cta.copyClocks));
}

JsonObject Writer::reportWarp(unsigned warp) const {
  const auto &byPc = estimate.timeline.warps[warp].stalls;
  std::vector<std::pair<uint32_t, WarpTimeline::Stalls>> sorted(byPc.begin(),
                                                                byPc.end());
  std::ranges::sort(sorted, {}, [](const auto &at) {
    return std::pair(-at.second.clocks, at.first);
  });
  JsonArray stalls;
  for (const auto &[pc, stall] : sorted)
    stalls.add(JsonObject()
                   .integer("line", instructionAt(pc).line)
                   .integer("estimated_clocks", stall.clocks)
                   .text("for", describeCause(stall.latest)));
  return JsonObject()
      .integer("registers", estimate.recording.warps[warp].registers)
      .json("stalls", stalls.str());
}

JsonObject Writer::report() const {
  JsonArray warps;
  for (unsigned warp = 0; warp < estimate.recording.warpsPerCta; ++warp)
    warps.add(reportWarp(warp));
  return JsonObject()
      .text("kernel", launch.kernel.name)
      .text("chip", launch.settings.chip->name)
      .integer("sms", launch.settings.sms)
      .integer("ctas", static_cast<int64_t>(volume(launch.grid)))
      .integer("timed_ctas", static_cast<int64_t>(estimate.timedClusters *
                                                  estimate.recording.ctas))
      .integer("shared_bytes",
               launch.kernel.staticSharedBytes() + launch.dynamicSharedBytes)
      .integer("tensor_columns", estimate.recording.tensorColumns)
      .integer("estimated_clocks", estimate.clocks)
      .integer("estimated_memory_clocks", estimate.memoryClocks)
      .integer("estimated_cta_clocks", estimate.timeline.clocks)
      .json("estimated_busy", busyShares().str())
      .json("warps", warps.str());
}

std::string Writer::nameOf(const Slice &slice) const {
  const Work &work = slice.work;
  switch (slice.kind) {
  case Slice::Issue:
    return "short blocks";
  case Slice::Compute:
    return concat("mostly ", pipeNames[size_t(slice.pipe)]);
  case Slice::Stall:
    return concat("line ", instructionAt(slice.actor.pc).line, " waits for ",
                  describeCause(slice.cause));
  case Slice::Mma:
    if (work.columns)
      return concat("MMA ", work.rows, " x ", work.columns, " x ",
                    work.depth * slice.count);
    [[fallthrough]];
  case Slice::Copy:
    break;
  }
  return concat("copy of ", work.bytes * slice.count, " bytes");
}

JsonObject Writer::event(const Slice &slice) const {
  constexpr std::array categories = {"issue", "compute", "stall", "mma",
                                     "copy"};
  // The format counts microseconds, and a clock is drawn as a nanosecond.
  constexpr double clocksPerUnit = 1000;
  JsonObject details;
  details.text("at", describe(instructionAt(slice.actor.pc)));
  if (slice.kind == Slice::Stall)
    details.text("awaits", describeBarrier(slice.cause.barrier));
  if (slice.kind == Slice::Mma || slice.kind == Slice::Copy)
    details.text("by", describeWarp(slice.actor.warp))
        .integer("shared_bytes", int64_t{slice.work.bytes} * slice.count);
  return JsonObject()
      .text("ph", "X")
      .text("cat", categories[slice.kind])
      .text("name", nameOf(slice))
      .decimal("ts", double(slice.begin) / clocksPerUnit)
      .decimal("dur", double(slice.end - slice.begin) / clocksPerUnit)
      .json("args", details.str());
}

void Writer::addTracks(JsonArray &events, unsigned rank,
                       unsigned process) const {
  unsigned thread = 0;
  auto add = [&](JsonObject event) {
    events.add(event.integer("pid", process).integer("tid", thread));
  };
  auto addName = [&](std::string_view of, const std::string &name) {
    add(JsonObject()
            .text("ph", "M")
            .text("name", of)
            .json("args", JsonObject().text("name", name).str()));
  };
  auto addTrack = [&](const std::string &name,
                      const std::vector<Slice> &slices) {
    ++thread;
    addName("thread_name", name);
    for (const Slice &slice : slices)
      add(event(slice));
  };

  const Timeline &timeline = estimate.timeline;
  unsigned warps = estimate.recording.warpsPerCta;
  addName("process_name", concat(launch.kernel.name, ", CTA ", rank,
                                 " (estimate; 1 ns = 1 clock)"));
  addTrack("tensor core", timeline.ctas[rank].mmas);
  addTrack("copy engine", timeline.ctas[rank].copies);
  for (unsigned warp = 0; warp < warps; ++warp)
    addTrack(concat("warp ", warp), timeline.warps[rank * warps + warp].slices);
}

} // namespace

void Log::add(const Launch &launch, const Estimate &estimate) {
  Writer writer{launch, estimate};
  reports.add(writer.report());
  for (unsigned rank = 0; rank < estimate.recording.ctas; ++rank)
    writer.addTracks(events, rank, ++processes);
}

std::string Log::trace() const {
  return JsonObject()
      .text("displayTimeUnit", "ns")
      .json("traceEvents", events.str())
      .str();
}

} // namespace fa4sim::timing
