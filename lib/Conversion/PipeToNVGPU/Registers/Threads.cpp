// What the threads of a CTA do together on scalars, by shuffles and through a
// few words of shared memory.

#include "Emitter/Emitter.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static int64_t countWarps(Emitter &e) {
  return static_cast<int64_t>(e.role.getWarps());
}

static LogicalResult lowerThreads(Emitter &e, tile::ThreadsOp op) {
  if (e.role->getPrevNode() || e.role->getNextNode() ||
      countWarps(e) % kWarpsPerGroup != 0)
    return op.emitOpError("needs a kernel of one role of whole warpgroups, "
                          "with no channels");
  return e.lower(*op.getBody());
}

static void lowerThreadId(Emitter &e, tile::ThreadIdOp op) {
  e.set(op, {e.thread});
}

static void lowerSync(Emitter &e, tile::SyncOp) { NVVM::Barrier0Op::create(e); }

static Value getScratch(Emitter &e, ScalarBuilder::Int word) {
  return e.getSharedPointer(e.add(e.mul(word, 4), kSharedHeaderBytes));
}

static Registers loadFour(Emitter &e, Type type, ScalarBuilder::Int word) {
  return e.splitVector(LLVM::LoadOp::create(e, VectorType::get(4, type),
                                            getScratch(e, word), 16));
}

namespace {
class Scan {
public:
  Scan(Emitter &e, tile::ScanOp op)
      : e(e), op(op), value(e.scalar(op.getValue())),
        zero(e.bitcast(e.i32(0), value.getType())), before(zero) {}

  void build() {
    Value total = op.getBefore().use_empty() ? reduceWarp() : scanWarp();
    if (!op.getInWarp())
      total = joinWarps(total);
    e.set(op.getBefore(), {before});
    e.set(op.getTotal(), {total});
  }

private:
  bool adds() { return op.getKind() == tile::ReduceKind::Add; }

  Value combine(Value x, Value y) {
    if (value.getType().isInteger())
      return adds() ? e.add(x, y) : e.max(x, y);
    return adds() ? Value(arith::AddFOp::create(e, x, y))
                  : Value(arith::MaxNumFOp::create(e, x, y));
  }

  Value reduceWarp() {
    if (value.getType().isInteger())
      return NVVM::ReduxOp::create(
          e, value.getType(), value,
          adds() ? NVVM::ReduxKind::ADD : NVVM::ReduxKind::MAX, e.i32(-1));
    Value total = value;
    for (int64_t distance = 1; distance < kWarpThreads; distance *= 2)
      total = combine(total, e.shuffle(total, distance, NVVM::ShflKind::bfly));
    return total;
  }

  /// `x` of the lane so far below, or zero.
  Value shiftUp(Value x, int64_t distance) {
    Value below = e.shuffle(x, e.sub(e.lane, distance), NVVM::ShflKind::idx);
    return e.select(e.less(e.lane, distance), zero, below);
  }

  Value scanWarp() {
    Value upTo = value;
    for (int64_t distance = 1; distance < kWarpThreads; distance *= 2)
      upTo = combine(upTo, shiftUp(upTo, distance));
    before = shiftUp(upTo, 1);
    return e.shuffle(upTo, kWarpThreads - 1, NVVM::ShflKind::idx);
  }

  Value joinWarps(Value ofWarp) {
    e.buildIf(e.equal(e.lane, 0),
              [&] { LLVM::StoreOp::create(e, ofWarp, getScratch(e, e.warp)); });
    NVVM::Barrier0Op::create(e);
    Value total = zero, earlier = zero;
    for (int64_t first = 0; first < countWarps(e); first += 4) {
      for (auto [i, other] :
           llvm::enumerate(loadFour(e, value.getType(), first))) {
        earlier = e.select(e.equal(e.warp, first + static_cast<int64_t>(i)),
                           total, earlier);
        total = combine(total, other);
      }
    }
    NVVM::Barrier0Op::create(e);
    before = combine(earlier, before);
    return total;
  }

  Emitter &e;
  tile::ScanOp op;
  Value value, zero, before;
};
} // namespace

static void lowerScan(Emitter &e, tile::ScanOp op) { Scan(e, op).build(); }

/// Each thread counts the keys that are greater than its own.
static void lowerSort(Emitter &e, tile::SortOp op) {
  constexpr int64_t kMaxKey = 1 << 20, kMaxThreads = 1 << 10;
  int64_t threads = countWarps(e) * kWarpThreads;
  Value count = e.min(e.scalar(op.getCount()), threads);
  Value takesPart = e.less(e.thread, count);
  Value key = e.min(e.max(e.scalar(op.getKey()), 0), kMaxKey);
  key = e.add(e.mul(key, kMaxThreads), e.sub(kMaxThreads - 1, e.thread));
  key = e.select(takesPart, key, -1);
  LLVM::StoreOp::create(e, key, getScratch(e, e.thread));
  NVVM::Barrier0Op::create(e);

  Value zero = e.i32(0), step = e.i32(4);
  auto addGreater = [&](OpBuilder &, Location, Value first, ValueRange old) {
    Value rank = old.front();
    for (Value other : loadFour(e, e.getI32Type(), first))
      rank = e.add(rank, e.select(e.less(key, other), 1, 0));
    scf::YieldOp::create(e, rank);
  };
  Value rank =
      scf::ForOp::create(e, zero, count, step, zero, addGreater).getResult(0);
  rank = e.select(takesPart, rank, e.thread);
  LLVM::StoreOp::create(e, e.thread, getScratch(e, e.add(rank, threads)));
  NVVM::Barrier0Op::create(e);
  e.set(op, {LLVM::LoadOp::create(e, e.getI32Type(),
                                  getScratch(e, e.add(e.thread, threads)))});
}

void pipe::populateThreadPatterns(Patterns &patterns) {
  patterns.add(lowerThreads);
  patterns.add(lowerThreadId);
  patterns.add(lowerSync);
  patterns.add(lowerScan);
  patterns.add(lowerSort);
}
