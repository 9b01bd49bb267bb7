//===- ThreadCopy.cpp - cp.async, which copies for each thread ------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"

namespace fa4sim {
namespace {

void decodeThreadCopy(Decoder &d) {
  bool bypassesL1 = d.expectOneOf({"ca", "cg"}) == 1;
  d.expectOneOf({"shared", "shared::cta"});
  d.expect("global");
  d.acceptOneOf({"L2::64B", "L2::128B", "L2::256B"});
  Address target = d.address(Space::Shared), source = d.address(Space::Global);
  uint64_t bytes = d.immediate();
  if (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8)))
    d.refuse("cannot copy ", bytes, " bytes");
  // An optional operand gives fewer bytes to read, or says to read none.
  bool hasPolicy = d.accept("L2::cache_hint");
  bool isLimited = d.operandsLeft() > size_t{hasPolicy};
  bool isSwitch = isLimited && d.peek().bits == 1;
  PredicateSource ignoresSource =
      isSwitch ? d.predicate() : PredicateSource{d.constant(0)};
  Slot limit = isLimited && !isSwitch ? d.source(32) : d.constant(bytes);
  if (hasPolicy)
    d.source(64);

  d.bind([=](Step &step) {
    LaneMask ignoring = ignoresSource.evaluate(step.registers);
    forEachLane(step.active, [&](unsigned lane) {
      uint32_t valid =
          hasLane(ignoring, lane) ? 0 : step.read<uint32_t>(limit, lane);
      if (valid > bytes)
        fail(Status::IllegalInstruction, "cannot read ", valid,
             " bytes for a copy of ", bytes);
      uint32_t to = step.sharedAddress(target, lane);
      step.cta.access(Space::Shared, to, bytes, 0);
      const uint8_t *from = nullptr;
      if (valid) {
        checkAlignment(step.evaluate(source, lane), bytes, "address");
        from =
            step.cta.launch.global.access(step.evaluate(source, lane), valid);
      }
      auto complete = [=, &shared = step.cta.shared] {
        std::array<uint8_t, 16> data{};
        std::copy_n(from, valid, data.begin());
        shared.store(to, data.data(), bytes);
      };
      step.issue(step.cta.async.queue(Unit::ThreadCopy, step.thread(lane)),
                 complete, {static_cast<uint32_t>(bytes)}, onlyLane(lane));
    });
  });
}

void decodeArriveAfterCopies(Decoder &d) {
  bool isCounted = d.accept("noinc");
  d.expect("b64");
  d.bind([isCounted, barrier = d.sharedAddress()](Step &step) {
    Cta &cta = step.cta;
    forEachLane(step.active, [&](unsigned lane) {
      uint32_t address = step.sharedAddress(barrier, lane);
      if (!isCounted) {
        cta.mbarrier(address).addPendingArrival();
        step.tell(&Observer::expectedArrival,
                  BarrierId{BarrierId::Memory, cta.rank, address},
                  onlyLane(lane));
      }
      step.issue(
          cta.async.queue(Unit::ThreadCopy, step.thread(lane)),
          [&cta, address] { cta.arriveOnMBarrier(address, 1); }, {},
          onlyLane(lane));
    });
  });
}

} // namespace

InstructionTable threadCopyInstructions() {
  return {
      {"cp.async", decodeThreadCopy},
      {"cp.async.mbarrier.arrive", decodeArriveAfterCopies},
  };
}

} // namespace fa4sim
