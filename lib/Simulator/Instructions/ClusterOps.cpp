//===- ClusterOps.cpp - Instructions that span a cluster ------------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"

namespace fa4sim {
namespace {

void takeBarrierModifiers(Decoder &d) {
  d.require(Feature::Sm90);
  d.ignoreMemoryOrder();
  d.accept("aligned");
  d.synchronizeWarp();
}

void decodeArrive(Decoder &d) {
  takeBarrierModifiers(d);
  d.bind([](Step &step) { step.cta.cluster.arriveOnBarrier(step.warp); });
}

void decodeWait(Decoder &d) {
  takeBarrierModifiers(d);
  d.bind([](Step &step) {
    Warp &warp = step.warp;
    if (step.cta.cluster.barrierPhase <= warp.clusterWaits) {
      step.waitFor(Wait::ClusterBarrier);
      return Flow::Retry;
    }
    step.tell(&Observer::passed, clusterBarrier, ++warp.clusterWaits,
              step.active);
    return Flow::Next;
  });
}

/// The operands of mapa and getctarank: a shared or a generic address.
unsigned takeAddressWidth(Decoder &d) {
  d.require(Feature::Sm90);
  d.accept("shared::cluster");
  return d.expectOneOf({"u32", "u64"}) ? 64 : 32;
}

void decodeMapAddress(Decoder &d) {
  unsigned bits = takeAddressWidth(d);
  Slot target = d.destination(bits), address = d.source(bits);
  d.bind([=, rank = d.source(32)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      // Only using the result can fault: CUTLASS maps for ranks that it lacks.
      uint32_t offset = step.read<uint32_t>(address, lane) & offsetMask;
      uint32_t mapped = step.read<uint32_t>(rank, lane) << rankShift | offset;
      if (bits == 64)
        step.write(target + 1, lane, step.read<uint32_t>(address + 1, lane));
      step.write(target, lane, mapped);
    });
  });
}

void decodeGetRank(Decoder &d) {
  unsigned bits = takeAddressWidth(d);
  Slot target = d.destination(32);
  d.bind([target, address = d.source(bits)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      step.write(target, lane, step.read<uint32_t>(address, lane) >> rankShift);
    });
  });
}

} // namespace

InstructionTable clusterInstructions() {
  return {
      {"barrier.cluster.arrive", decodeArrive},
      {"barrier.cluster.wait", decodeWait},
      {"mapa", decodeMapAddress},
      {"getctarank", decodeGetRank},
  };
}

} // namespace fa4sim
