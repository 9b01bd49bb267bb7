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
                            step.read<uint32_t>(count, lane));
    });
  });
}

void decodeInvalidate(Decoder &d) {
  d.bind([barrier = takeBarrier(d)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      step.cta.invalidateMBarrier(step.sharedAddress(barrier, lane));
    });
  });
}

template <int64_t Sign>
void decodeByteCount(Decoder &d) {
  d.require(Feature::Sm90);
  Address barrier = takeBarrier(d);
  d.bind([barrier, bytes = d.source(32)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      step.cta.addPendingBytes(step.sharedAddress(barrier, lane),
                               Sign * step.read<uint32_t>(bytes, lane));
    });
  });
}

void decodeArrive(Decoder &d) {
  bool expectsBytes = d.accept("expect_tx");
  Slot state = d.destination(64);
  Address barrier = takeBarrier(d);
  Slot amount = expectsBytes || d.operandsLeft() ? d.source(32) : d.constant(1);
  d.bind([=](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      uint32_t address = step.sharedAddress(barrier, lane);
      auto count = step.read<uint32_t>(amount, lane);
      // The opaque state is the number of the phase that the arrival joins.
      step.write(state, lane, step.cta.mbarrier(address).phase());
      if (expectsBytes)
        step.cta.addPendingBytes(address, count);
      step.cta.arriveOnMBarrier(address, expectsBytes ? 1 : count);
    });
  });
}

/// The active lanes whose phase has ended.
LaneMask testPhases(const Step &step, const Address &barrier, Slot phase) {
  LaneMask passed = 0;
  MBarrier *tested = nullptr;
  uint32_t testedAddress = 0;
  forEachLane(step.active, [&](unsigned lane) {
    uint32_t address = step.sharedAddress(barrier, lane);
    if (!tested || address != testedAddress)
      tested = &step.cta.mbarrier(testedAddress = address);
    if (tested->test(step.read<uint32_t>(phase, lane)))
      passed |= LaneMask{1} << lane;
  });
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
    if (!passed && !timedOut && !step.cta.random.oneIn(8)) {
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
