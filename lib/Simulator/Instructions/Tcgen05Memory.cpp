//===- Tcgen05Memory.cpp - Allocating and moving tensor memory ------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"

#include <cstring>

namespace fa4sim {
namespace {

void takeAllocationModifiers(Decoder &d) {
  d.require(Feature::BlackwellSpecific);
  d.expect("cta_group::1");
  d.expectWarpWide();
}

void decodeAllocate(Decoder &d) {
  takeAllocationModifiers(d);
  d.expect("b32");
  Address result = d.sharedAddress();
  d.bind([result, count = d.source(32)](Step &step) {
    step.requireFullWarp();
    std::optional<uint32_t> column = step.cta.tensor.allocate(
        step.readUniform<uint32_t>(count, "the column count"), step.cta.random);
    if (!column) {
      step.waitFor(Wait::TensorColumns);
      return Flow::Retry;
    }
    std::memcpy(
        step.cta.access(Space::Shared, step.sharedAddress(result, 0), 4, 0),
        &*column, 4);
    return Flow::Next;
  });
}

void decodeDeallocate(Decoder &d) {
  takeAllocationModifiers(d);
  d.expect("b32");
  Slot address = d.source(32), count = d.source(32);
  d.bind([=](Step &step) {
    step.requireFullWarp();
    step.cta.tensor.deallocate(
        step.readUniform<uint32_t>(address, "the address"),
        step.readUniform<uint32_t>(count, "the column count"));
    step.cta.wake(Wait::TensorColumns);
  });
}

void decodeRelinquish(Decoder &d) {
  takeAllocationModifiers(d);
  d.bind([](Step &step) {
    step.requireFullWarp();
    step.cta.tensor.relinquishPermit();
  });
}

/// Takes the modifiers of tcgen05.ld or st and returns the number of columns.
unsigned takeTransferShape(Decoder &d) {
  d.require(Feature::BlackwellSpecific);
  d.expectWarpWide();
  d.expect("32x32b");
  d.expect("b32");
  return 1U << d.expectOneOf(
             {"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
}

/// Checks where a warp loads or stores, and notes that it did.
TensorAddress locate(const Step &step, const Address &operand, unsigned count) {
  step.requireFullWarp();
  TensorAddress address(
      step.readUniform<uint32_t>(operand.base, "the address") + operand.offset);
  unsigned ownLane = step.warp.quarter() * warpSize;
  if (address.lane != ownLane)
    fail(Status::IllegalAddress, "this warp reaches tensor-memory lanes ",
         ownLane, " to ", ownLane + warpSize - 1,
         ", but the address starts at lane ", address.lane);
  step.cta.tensor.access(address.column, count);
  step.warp.touchedColumns |= TensorMemory::columnRange(address.column, count);
  return address;
}

AsyncQueue &accessQueue(const Step &step) {
  return step.cta.async.queue(Unit::TensorAccess, step.warp.index);
}

void decodeLoad(Decoder &d) {
  std::vector<Slot> targets;
  for (const ptx::Operand &element : d.nextVector(takeTransferShape(d)))
    targets.push_back(d.destination(element, 32));
  d.bind([targets, operand = d.address(Space::Generic)](Step &step) {
    TensorAddress address = locate(step, operand, targets.size());
    AsyncQueue &queue = accessQueue(step);
    step.issue(queue, [&targets, &tensor = step.cta.tensor, address,
                       registers = step.registers] {
      const uint32_t *cells = tensor.access(address.column, targets.size());
      for (Slot target : targets) {
        std::copy_n(cells + address.lane, warpSize, registers[target].bits);
        cells += TensorMemory::lanes;
      }
    });
    for (Slot target : targets)
      step.warp.inFlight.claim(target, queue.issued());
  });
}

void decodeStore(Decoder &d) {
  unsigned count = takeTransferShape(d);
  Address operand = d.address(Space::Generic);
  std::vector<Slot> sources;
  for (const ptx::Operand &element : d.nextVector(count))
    sources.push_back(d.source(element, Decoder::rawType(32)));
  d.bind([=](Step &step) {
    TensorAddress address = locate(step, operand, count);
    std::vector<Lanes> columns;
    columns.reserve(count);
    for (Slot source : sources)
      columns.push_back(step.registers[source]);
    AsyncQueue &queue = accessQueue(step);
    step.issue(queue, [columns = std::move(columns), address,
                       &tensor = step.cta.tensor] {
      uint32_t *cells = tensor.access(address.column, columns.size());
      for (const Lanes &column : columns) {
        std::ranges::copy(column.bits, cells + address.lane);
        cells += TensorMemory::lanes;
      }
    });
    step.warp.latestTensorStore = queue.issued();
  });
}

template <bool ForStores>
void decodeWait(Decoder &d) {
  d.require(Feature::BlackwellSpecific);
  d.expectWarpWide();
  d.bind([](Step &step) {
    step.requireFullWarp();
    Warp &warp = step.warp;
    uint64_t ticket =
        ForStores ? warp.latestTensorStore : warp.inFlight.latestTicket();
    step.cta.completeThrough(accessQueue(step), ticket);
    warp.inFlight.retireThrough(ticket);
  });
}

void decodeFence(Decoder &d) { d.require(Feature::BlackwellSpecific); }

} // namespace

InstructionTable tensorMemoryInstructions() {
  return {
      {"tcgen05.alloc", decodeAllocate},
      {"tcgen05.dealloc", decodeDeallocate},
      {"tcgen05.relinquish_alloc_permit", decodeRelinquish},
      {"tcgen05.ld", decodeLoad},
      {"tcgen05.st", decodeStore},
      {"tcgen05.wait::ld", decodeWait<false>},
      {"tcgen05.wait::st", decodeWait<true>},
      {"tcgen05.fence::before_thread_sync", decodeFence},
      {"tcgen05.fence::after_thread_sync", decodeFence},
  };
}

} // namespace fa4sim
