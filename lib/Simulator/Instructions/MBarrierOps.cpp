//===- MBarrierOps.cpp - The mbarrier instructions ------------------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"

#include <utility>

namespace fa4sim {
namespace {

/// Takes the modifiers that all mbarrier instructions have, and the address.
Address takeBarrier(Decoder &d) {
  d.ignoreMemoryOrder();
  d.expect("b64");
  return d.sharedAddress();
}

void decodeInit(Decoder &d) {
  Address barrier = takeBarrier(d);
  d.bind([barrier, count = d.source(32)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      step.cta.initMBarrier(step.sharedAddress(barrier, lane),
                            step.read<uint32_t>(count, lane), onlyLane(lane));
    });
  });
}

void decodeInvalidate(Decoder &d) {
  d.bind([barrier = takeBarrier(d)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      step.cta.invalidateMBarrier(step.sharedAddress(barrier, lane),
                                  onlyLane(lane));
    });
  });
}

template <int64_t Sign>
void decodeByteCount(Decoder &d) {
  d.require(Feature::Sm90);
  Address barrier = takeBarrier(d);
  d.bind([barrier, bytes = d.source(32)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      auto [owner, offset] = step.sharedLocation(barrier, lane);
      owner->addPendingBytes(offset, Sign * step.read<uint32_t>(bytes, lane),
                             onlyLane(lane));
    });
  });
}

void decodeArrive(Decoder &d) {
  bool expectsBytes = d.accept("expect_tx");
  bool keepsState = d.peek().kind != ptx::Operand::Kind::Sink;
  Slot state = d.destination(64);
  Address barrier = takeBarrier(d);
  // Another CTA's barrier cannot tell its state.
  barrier.spansCluster &= !keepsState;
  Slot amount = expectsBytes || d.operandsLeft() ? d.source(32) : d.constant(1);
  d.bind([=](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      auto [owner, offset] = step.sharedLocation(barrier, lane);
      auto count = step.read<uint32_t>(amount, lane);
      // The opaque state is the number of the phase that the arrival joins.
      step.write(state, lane, owner->mbarrier(offset).phase());
      if (expectsBytes)
        owner->addPendingBytes(offset, count, onlyLane(lane));
      owner->arriveOnMBarrier(offset, expectsBytes ? 1 : count, onlyLane(lane));
    });
  });
}

/// The active lanes whose phase has ended.
LaneMask testPhases(const Step &step, const Address &barrier, Slot phase) {
  auto question = [&](unsigned lane) {
    return std::pair(step.evaluate(barrier, lane),
                     step.read<uint32_t>(phase, lane));
  };
  LaneMask passed = 0;
  for (LaneMask rest = step.active; rest;) {
    unsigned first = firstLane(rest);
    LaneMask alike = 0;
    forEachLane(rest, [&, asked = question(first)](unsigned lane) {
      alike |= question(lane) == asked ? onlyLane(lane) : 0;
    });
    if (step.cta.testMBarrier(step.sharedAddress(barrier, first),
                              step.read<uint32_t>(phase, first), alike))
      passed |= alike;
    rest &= ~alike;
  }
  return passed;
}

// Both forms may take any time to answer, so a test that would fail blocks
// instead. Now and then it does fail, to exercise the kernel's retry path.
void decodeWait(Decoder &d) {
  Slot result = d.destination(1);
  Address barrier = takeBarrier(d);
  Slot phase = d.source(d.accept("parity") ? 32 : 64);
  if (d.operandsLeft())
    d.source(32); // The time limit.
  d.bind([=](Step &step) {
    bool timedOut = std::exchange(step.strand.timedOut, false);
    LaneMask passed = testPhases(step, barrier, phase);
    if (!passed && !timedOut &&
        (step.cta.launch.settings.hasPatientWaits ||
         !step.cta.random.oneIn(8))) {
      step.waitFor(Wait::MBarrier,
                   step.sharedAddress(barrier, firstLane(step.active)));
      return Flow::Retry;
    }
    forEachLane(step.active, [&](unsigned lane) {
      step.write(result, lane, hasLane(passed, lane));
    });
    return Flow::Next;
  });
}

} // namespace

InstructionTable mbarrierInstructions() {
  return {
      {"mbarrier.init", decodeInit},
      {"mbarrier.inval", decodeInvalidate},
      {"mbarrier.expect_tx", decodeByteCount<1>},
      {"mbarrier.complete_tx", decodeByteCount<-1>},
      {"mbarrier.arrive", decodeArrive},
      {"mbarrier.try_wait", decodeWait},
      {"mbarrier.test_wait", decodeWait},
  };
}

} // namespace fa4sim
