//===- Tcgen05Allocation.cpp - Allocating tensor memory -------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Tcgen05.h"

namespace fa4sim {
namespace {

void tell(const Step &step, const CtaGroup &group, TensorUse use,
          unsigned first, unsigned count) {
  for (const Cta *cta : group)
    step.tell(&Observer::tensorAccess, cta->rank, use,
              TensorAddress(first).region(allLaneGroups, count));
}

/// Allocates the same columns in each CTA, or blocks until there is room.
std::optional<unsigned> allocate(const Step &step, const CtaGroup &group,
                                 unsigned count) {
  std::optional<unsigned> first =
      step.cta.tensor.findRoom(count, step.cta.random);
  if (!first) {
    step.waitFor(Wait::TensorColumns);
    return std::nullopt;
  }
  for (Cta *cta : group)
    cta->tensor.allocate(*first, count);
  tell(step, group, TensorUse::Allocate, *first, count);
  return first;
}

std::string describe(const PairRequest &request) {
  if (request.isAllocation)
    return concat("allocates ", request.count, " columns");
  return concat("frees ", request.count, " columns at ", hex(request.first));
}

/// One warp of each CTA of a pair makes the same request. The first to come
/// blocks, and the second answers it. Returns the first column unless blocked.
std::optional<unsigned> meetPeer(const Step &step, const PairRequest &request) {
  CtaGroup pair(step.cta, 2);
  std::optional<PairRequest> &own = step.cta.tensor.pairRequest;
  std::optional<PairRequest> &peers = step.cta.peer().tensor.pairRequest;
  if (own && own->warp != request.warp)
    fail(Status::IllegalInstruction,
         "one warp of each CTA must take part, but "
         "warp ",
         own->warp, " already does");
  if (own && own->isAnswered) {
    unsigned first = own->first;
    own.reset();
    return first;
  }
  if (!peers || peers->isAnswered) {
    own = request;
    step.waitFor(Wait::PeerCta);
    return std::nullopt;
  }

  if (describe(request) != describe(*peers))
    fail(Status::IllegalInstruction, "this warp ", describe(request),
         ", but the peer CTA's ", describe(*peers));
  std::optional<unsigned> first = request.isAllocation
                                      ? allocate(step, pair, request.count)
                                      : request.first;
  if (first) {
    peers->first = *first;
    peers->isAnswered = true;
    step.cta.peer().wake(Wait::PeerCta);
  }
  return first;
}

void decodeAllocate(Decoder &d) {
  bool isPair = takeCtaGroup(d) == 2;
  d.expectWarpWide();
  d.expect("b32");
  Address result = d.sharedAddress();
  d.bind([=, columns = d.source(32)](Step &step) {
    step.requireFullWarp();
    auto count = step.readUniform<uint32_t>(columns, "the column count");
    std::optional<uint32_t> first =
        isPair ? meetPeer(step, {step.warp.index, true, 0, count})
               : allocate(step, CtaGroup(step.cta, 1), count);
    if (!first)
      return Flow::Retry;
    step.tell(&Observer::ordered, Ordering::TensorAllocation);
    uint32_t offset = step.sharedAddress(result, 0);
    checkAlignment(offset, 4, "address");
    step.cta.shared.store(offset, &*first, 4);
    return Flow::Next;
  });
}

void decodeDeallocate(Decoder &d) {
  bool isPair = takeCtaGroup(d) == 2;
  d.expectWarpWide();
  d.expect("b32");
  Slot address = d.source(32), columns = d.source(32);
  d.bind([=](Step &step) {
    step.requireFullWarp();
    auto first = step.readUniform<uint32_t>(address, "the address");
    auto count = step.readUniform<uint32_t>(columns, "the column count");
    if (isPair && !meetPeer(step, {step.warp.index, false, first, count}))
      return Flow::Retry;
    step.cta.tensor.deallocate(first, count);
    tell(step, CtaGroup(step.cta, isPair ? 2 : 1), TensorUse::Deallocate, first,
         count);
    step.cta.wake(Wait::TensorColumns);
    return Flow::Next;
  });
}

void decodeRelinquish(Decoder &d) {
  takeCtaGroup(d);
  d.expectWarpWide();
  d.bind([](Step &step) {
    step.requireFullWarp();
    step.cta.tensor.relinquishPermit();
  });
}

} // namespace

InstructionTable tensorAllocationInstructions() {
  return {
      {"tcgen05.alloc", decodeAllocate},
      {"tcgen05.dealloc", decodeDeallocate},
      {"tcgen05.relinquish_alloc_permit", decodeRelinquish},
  };
}

} // namespace fa4sim
