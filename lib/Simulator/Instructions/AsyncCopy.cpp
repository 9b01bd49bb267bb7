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

enum class Direction : uint8_t { Load, Store, BetweenCtas };

/// Takes the state spaces and the completion mechanism of a bulk copy.
Direction takeDirection(Decoder &d) {
  d.require(Feature::Sm90);
  if (d.expectOneOf({"global", "shared::cta", "shared::cluster"}) == 0) {
    d.expect("shared::cta");
    d.expect("bulk_group");
    return Direction::Store;
  }
  d.expect("mbarrier::complete_tx::bytes");
  return d.expectOneOf({"global", "shared::cta"}) == 0 ? Direction::Load
                                                       : Direction::BetweenCtas;
}

/// The operands that say where a bulk load goes and whom it tells.
class Receivers {
public:
  /// Takes the operands that follow the source.
  Receivers(Decoder &d, Address target)
      : target(target), barrier(d.address(Space::Shared)) {
    if (std::optional<unsigned> group =
            d.acceptOneOf({"cta_group::1", "cta_group::2"})) {
      d.require(Feature::BlackwellSpecific);
      isPair = *group == 1;
    }
    barrier.spansCluster |= isPair;
    if (d.accept("multicast::cluster"))
      mask = d.source(16);
  }

  uint32_t offset(const Step &step, unsigned lane) const {
    return step.sharedLocation(target, lane).offset;
  }

  /// Issues a load that calls `fill` with the shared memory of each receiver
  /// and credits its barrier with `bytes`.
  template <typename Fill>
  void issue(const Step &step, unsigned lane, uint32_t bytes, Fill fill) const {
    Cta &cta = step.cta;
    auto complete = [=, &cta, deliveries = resolve(step, lane)] {
      for (auto [receiver, signal] : deliveries) {
        receiver->checkSharedMemoryIsLive();
        fill(receiver->shared);
        signal.cta->addPendingBytes(signal.offset, -int64_t{bytes});
      }
      cta.launch.counters.tmaBytesLoaded += bytes;
    };
    step.issue(cta.async.queue(Unit::BulkLoad, 0), complete, {bytes},
               onlyLane(lane));
  }

private:
  /// Each CTA that gets the data, with the barrier that is told of it.
  std::vector<std::pair<Cta *, SharedLocation>> resolve(const Step &step,
                                                        unsigned lane) const {
    Cluster &cluster = step.cta.cluster;
    Cta *named = step.sharedLocation(target, lane).cta;
    SharedLocation signal = step.sharedLocation(barrier, lane);
    if (!mask && (signal.cta->rank ^ named->rank) > unsigned{isPair})
      fail(Status::IllegalAddress, "the data goes to rank ", named->rank,
           ", but the mbarrier is in rank ", signal.cta->rank);

    std::vector<std::pair<Cta *, SharedLocation>> deliveries;
    for (Cta *receiver : cluster.select(mask ? step.read<uint16_t>(*mask, lane)
                                             : 1U << named->rank)) {
      // Of a pair, the barrier's address picks the even or the odd CTA.
      unsigned rank = isPair ? (receiver->rank & ~1U) | (signal.cta->rank & 1)
                             : receiver->rank;
      cluster.cta(rank).mbarrier(signal.offset);
      deliveries.push_back({receiver, {&cluster.cta(rank), signal.offset}});
    }
    return deliveries;
  }

  Address target, barrier;
  std::optional<Slot> mask;
  bool isPair = false;
};

template <typename Copy>
void issueStore(const Step &step, unsigned lane, uint32_t bytes, Copy copy) {
  Cta &cta = step.cta;
  cta.cluster.fruitlessInstructions = 0;
  auto complete = [=, &cta] {
    cta.checkSharedMemoryIsLive();
    copy(cta);
    cta.launch.counters.tmaBytesStored += bytes;
  };
  step.issue(cta.async.queue(Unit::BulkStore, step.thread(lane)), complete,
             {bytes}, onlyLane(lane));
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

  Box evaluate(const Step &step, uint32_t sharedAddress, unsigned lane) const {
    uint64_t address = step.evaluate(map, lane);
    Space space = step.spaceAt(map, lane);
    if (space != Space::Global && space != Space::Param)
      fail(Status::IllegalAddress,
           "a tensor map must be in global, constant or parameter memory");
    // Both halves are checked, since an access is as long as it is aligned.
    step.cta.access(space, address + TensorMap::alignment, TensorMap::alignment,
                    0);
    Box box{TensorMap::decode(step.load(map, TensorMap::alignment, lane)),
            {},
            sharedAddress};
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
  Address target = d.address(Space::Shared);
  TensorOperand tensor(d);
  d.bind([tensor, receivers = Receivers(d, target)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      Box box = tensor.evaluate(step, receivers.offset(step, lane), lane);
      receivers.issue(
          step, lane, box.map.boxBytes(),
          [box, &global = step.cta.launch.global](SharedMemory &shared) {
            box.map.loadBox(box.origin, global, shared, box.sharedAddress);
          });
    });
  });
}

void bindTensorStore(Decoder &d) {
  TensorOperand tensor(d);
  d.bind([tensor, source = d.address(Space::Shared)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      Box box = tensor.evaluate(step, step.sharedAddress(source, lane), lane);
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
  Direction direction = takeDirection(d);
  if (direction == Direction::BetweenCtas)
    d.refuse("a tensor is copied from or to global memory");
  direction == Direction::Load ? bindTensorLoad(d) : bindTensorStore(d);
  takeCachePolicy(d);
}

void decodeTensorPrefetch(Decoder &d) {
  d.require(Feature::Sm90);
  d.expect("L2");
  d.expect("global");
  TensorOperand checked(d);
  takeCachePolicy(d);
}

void checkBulkAlignment(uint64_t target, uint64_t source, uint32_t bytes) {
  checkAlignment(bytes, 16, "the size");
  checkAlignment(target, 16, "the target address");
  checkAlignment(source, 16, "the source address");
}

void bindBulkLoad(Decoder &d, Space space) {
  Address target = d.address(Space::Shared), source = d.address(space);
  Slot size = d.source(32);
  d.bind([=, receivers = Receivers(d, target)](Step &step) {
    Cta &cta = step.cta;
    forEachLane(step.active, [&](unsigned lane) {
      auto bytes = step.read<uint32_t>(size, lane);
      uint32_t to = receivers.offset(step, lane);
      bool isGlobal = space == Space::Global;
      uint64_t from = isGlobal ? step.evaluate(source, lane)
                               : step.sharedAddress(source, lane);
      checkBulkAlignment(to, from, bytes);
      receivers.issue(step, lane, bytes, [=, &cta](SharedMemory &shared) {
        const uint8_t *data = isGlobal ? cta.launch.global.access(from, bytes)
                                       : cta.shared.read(from, bytes);
        std::memmove(shared.use(SharedUse::Write, to, bytes), data, bytes);
      });
    });
  });
}

void bindBulkStore(Decoder &d) {
  Address target = d.address(Space::Global), source = d.address(Space::Shared);
  d.bind([=, size = d.source(32)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      auto bytes = step.read<uint32_t>(size, lane);
      uint64_t to = step.evaluate(target, lane);
      uint32_t from = step.sharedAddress(source, lane);
      checkBulkAlignment(to, from, bytes);
      issueStore(step, lane, bytes, [=](Cta &cta) {
        std::memcpy(cta.launch.global.modify(to, bytes),
                    cta.shared.read(from, bytes), bytes);
      });
    });
  });
}

void decodeBulkCopy(Decoder &d) {
  Direction direction = takeDirection(d);
  if (direction == Direction::Store)
    bindBulkStore(d);
  else
    bindBulkLoad(d,
                 direction == Direction::Load ? Space::Global : Space::Shared);
  takeCachePolicy(d);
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
      if (!isCounted)
        cta.mbarrier(address).addPendingArrival();
      step.issue(
          cta.async.queue(Unit::ThreadCopy, step.thread(lane)),
          [&cta, address] { cta.arriveOnMBarrier(address, 1); }, {},
          onlyLane(lane));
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
      if (step.await(queue, needed(queue), onlyLane(firstLane(rest))) ==
          Flow::Retry)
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
