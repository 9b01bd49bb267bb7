//===- AsyncCopy.cpp - TMA and cp.async -----------------------------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"
#include "Machine/TensorMap.h"

#include <cstring>

namespace fa4sim {
namespace {

void takeCachePolicy(Decoder &d) {
  if (d.accept("L2::cache_hint"))
    d.source(64);
}

/// Takes the state spaces and the completion mechanism of a bulk copy. Returns
/// whether it goes from global to shared memory, rather than the other way.
bool takeDirection(Decoder &d) {
  d.require(Feature::Sm90);
  bool isLoad =
      d.expectOneOf({"global", "shared::cta", "shared::cluster"}) != 0;
  d.expect(isLoad ? "global" : "shared::cta");
  d.expect(isLoad ? "mbarrier::complete_tx::bytes" : "bulk_group");
  return isLoad;
}

/// Issues `copy`, which fills `bytes` of shared memory and credits `barrier`.
template <typename Copy>
void issueLoad(const Step &step, uint32_t barrier, uint64_t bytes, Copy copy) {
  Cta &cta = step.cta;
  cta.mbarrier(barrier);
  step.issue(cta.async.queue(Unit::BulkLoad, 0), [=, &cta] {
    cta.checkSharedMemoryIsLive();
    copy(cta);
    cta.launch.counters.tmaBytesLoaded += bytes;
    cta.addPendingBytes(barrier, -static_cast<int64_t>(bytes));
  });
}

template <typename Copy>
void issueStore(const Step &step, unsigned lane, uint64_t bytes, Copy copy) {
  Cta &cta = step.cta;
  cta.fruitlessInstructions = 0;
  step.issue(cta.async.queue(Unit::BulkStore, step.thread(lane)), [=, &cta] {
    cta.checkSharedMemoryIsLive();
    copy(cta);
    cta.launch.counters.tmaBytesStored += bytes;
  });
}

/// A box of a tensor and its place in shared memory.
struct Box {
  TensorMap map;
  TensorMap::Coordinates origin;
  uint32_t sharedAddress;
};

/// The operand [map, {coordinates}].
class TensorOperand {
public:
  explicit TensorOperand(Decoder &d) {
    unsigned rank = 1 + d.expectOneOf({"1d", "2d", "3d", "4d", "5d"});
    d.accept("tile");
    const ptx::Operand &operand = d.next();
    map = d.address(operand, Space::Generic);
    if (operand.elements.size() != 2 ||
        operand.elements[1].elements.size() != rank)
      d.refuse("expected a tensor map and ", rank, " coordinates");
    for (const ptx::Operand &coordinate : operand.elements[1].elements)
      coordinates.push_back(d.source(coordinate, Decoder::rawType(32)));
  }

  Box evaluate(const Step &step, const Address &shared, unsigned lane) const {
    uint64_t address = step.evaluate(map, lane);
    Space space = map.space == Space::Generic ? spaceOf(address) : map.space;
    if (space != Space::Global && space != Space::Param)
      fail(Status::IllegalAddress,
           "a tensor map must be in global, constant or parameter memory");
    // Both halves are checked, since an access is as long as it is aligned.
    step.cta.access(space, address + TensorMap::alignment, TensorMap::alignment,
                    0);
    Box box{TensorMap::decode(step.access(map, TensorMap::alignment, lane)),
            {},
            step.sharedAddress(shared, lane)};
    if (box.map.rank != coordinates.size())
      fail(Status::IllegalInstruction, "the tensor map has rank ", box.map.rank,
           ", but the instruction has rank ", coordinates.size());
    for (size_t axis = 0; axis < coordinates.size(); ++axis)
      box.origin[axis] = step.read<int32_t>(coordinates[axis], lane);
    box.map.checkBox(box.origin, box.sharedAddress);
    step.cta.shared.access(box.sharedAddress, box.map.boxBytes());
    return box;
  }

private:
  Address map;
  std::vector<Slot> coordinates;
};

void bindTensorLoad(Decoder &d) {
  if (d.accept("cta_group::1"))
    d.require(Feature::BlackwellSpecific);
  Address target = d.address(Space::Shared);
  TensorOperand tensor(d);
  Address barrier = d.address(Space::Shared);
  d.bind([=](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      Box box = tensor.evaluate(step, target, lane);
      issueLoad(step, step.sharedAddress(barrier, lane), box.map.boxBytes(),
                [box](Cta &cta) {
                  box.map.loadBox(box.origin, cta.launch.global, cta.shared,
                                  box.sharedAddress);
                });
    });
  });
}

void bindTensorStore(Decoder &d) {
  TensorOperand tensor(d);
  d.bind([tensor, source = d.address(Space::Shared)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      Box box = tensor.evaluate(step, source, lane);
      if (int32_t least = std::ranges::min(box.origin); least < 0)
        fail(Status::IllegalInstruction,
             "the coordinates of a store may not be negative, got ", least);
      issueStore(step, lane, box.map.boxBytes(), [box](Cta &cta) {
        box.map.storeBox(box.origin, cta.launch.global, cta.shared,
                         box.sharedAddress);
      });
    });
  });
}

void decodeTensorCopy(Decoder &d) {
  takeDirection(d) ? bindTensorLoad(d) : bindTensorStore(d);
  takeCachePolicy(d);
}

void decodeTensorPrefetch(Decoder &d) {
  d.require(Feature::Sm90);
  d.expect("L2");
  d.expect("global");
  TensorOperand checked(d);
  takeCachePolicy(d);
}

void decodeBulkCopy(Decoder &d) {
  bool isLoad = takeDirection(d);
  Address first = d.address(isLoad ? Space::Shared : Space::Global);
  Address second = d.address(isLoad ? Space::Global : Space::Shared);
  Address shared = isLoad ? first : second, global = isLoad ? second : first;
  Slot size = d.source(32);
  Address barrier = isLoad ? d.address(Space::Shared) : Address();
  takeCachePolicy(d);
  d.bind([=](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      auto bytes = step.read<uint32_t>(size, lane);
      uint32_t sharedAddress = step.sharedAddress(shared, lane);
      uint64_t globalAddress = step.evaluate(global, lane);
      checkAlignment(bytes, 16, "the size");
      checkAlignment(sharedAddress, 16, "the shared address");
      checkAlignment(globalAddress, 16, "the global address");
      uint8_t *near = step.cta.shared.access(sharedAddress, bytes);
      uint8_t *far = step.cta.launch.global.access(globalAddress, bytes);
      if (isLoad)
        issueLoad(step, step.sharedAddress(barrier, lane), bytes,
                  [=](Cta &) { std::memcpy(near, far, bytes); });
      else
        issueStore(step, lane, bytes,
                   [=](Cta &) { std::memcpy(far, near, bytes); });
    });
  });
}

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
      uint8_t *to = step.access(target, bytes, lane);
      const uint8_t *from = nullptr;
      if (valid) {
        checkAlignment(step.evaluate(source, lane), bytes, "address");
        from =
            step.cta.launch.global.access(step.evaluate(source, lane), valid);
      }
      step.issue(
          step.cta.async.queue(Unit::ThreadCopy, step.thread(lane)),
          [=] { std::fill(std::copy_n(from, valid, to), to + bytes, 0); });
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
      if (!isCounted)
        cta.mbarrier(address).addPendingArrival();
      step.issue(cta.async.queue(Unit::ThreadCopy, step.thread(lane)),
                 [&cta, address] { cta.arriveOnMBarrier(address, 1); });
    });
  });
}

template <Unit unit>
void decodeCommitGroup(Decoder &d) {
  d.bind([](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      AsyncQueue &queue = step.cta.async.queue(unit, step.thread(lane));
      queue.groups.commit(queue.issued());
    });
  });
}

/// Waits until each lane's queue has completed `needed(queue)` operations.
template <typename Needed>
void bindWait(Decoder &d, Unit unit, Needed needed) {
  d.bind([=](Step &step) {
    for (LaneMask rest = step.active; rest; rest &= rest - 1) {
      AsyncQueue &queue =
          step.cta.async.queue(unit, step.thread(firstLane(rest)));
      if (step.await(queue, needed(queue)) == Flow::Retry)
        return Flow::Retry;
    }
    return Flow::Next;
  });
}

template <Unit unit>
void decodeWaitGroup(Decoder &d) {
  // A store reads and writes in one go, so .read waits for no less.
  if (unit == Unit::BulkStore)
    d.accept("read");
  bindWait(d, unit, [allowed = d.immediate()](const AsyncQueue &queue) {
    return queue.groups.mustComplete(allowed);
  });
}

void decodeWaitAll(Decoder &d) {
  bindWait(d, Unit::ThreadCopy,
           [](const AsyncQueue &queue) { return queue.issued(); });
}

} // namespace

InstructionTable asyncCopyInstructions() {
  return {
      {"cp.async.bulk.tensor", decodeTensorCopy},
      {"cp.async.bulk.prefetch.tensor", decodeTensorPrefetch},
      {"cp.async.bulk", decodeBulkCopy},
      {"cp.async.bulk.commit_group", decodeCommitGroup<Unit::BulkStore>},
      {"cp.async.bulk.wait_group", decodeWaitGroup<Unit::BulkStore>},
      {"cp.async", decodeThreadCopy},
      {"cp.async.mbarrier.arrive", decodeArriveAfterCopies},
      {"cp.async.commit_group", decodeCommitGroup<Unit::ThreadCopy>},
      {"cp.async.wait_group", decodeWaitGroup<Unit::ThreadCopy>},
      {"cp.async.wait_all", decodeWaitAll},
  };
}

} // namespace fa4sim
