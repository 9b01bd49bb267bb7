#include "Tcgen05/TensorMemory.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr unsigned kTensorMemorySpace = 6;
/// The most registers that one load or store moves.
constexpr uint64_t kTransferRegisters = 32;

Value pipe::getTensorPointer(Emitter &e, Value offset, int64_t column) {
  return LLVM::IntToPtrOp::create(
      e, LLVM::LLVMPointerType::get(e.getContext(), kTensorMemorySpace),
      e.add(e.add(e.tensorMemory, offset), column));
}

Value pipe::foldColumn(Emitter &e, ScalarBuilder::Int column) {
  constexpr int64_t kHalfOfLanes = int64_t{kWarpThreads / 2} << 16;
  return e.add(e.rem(column, kMaxMmaColumns),
               e.mul(e.div(column, kMaxMmaColumns), kHalfOfLanes));
}

static int64_t roundAllocation(int64_t columns) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(columns));
}

void pipe::fenceTensorMemory(Emitter &e, NVVM::Tcgen05FenceKind kind) {
  NVVM::Tcgen05FenceOp::create(e, kind);
}

void pipe::allocateTensorMemory(Emitter &e, int64_t columns) {
  e.buildIf(e.equal(e.warp, 0), [&] {
    Value header = e.getSharedPointer(0);
    NVVM::Tcgen05AllocOp::create(e, header, e.i32(roundAllocation(columns)),
                                 e.ctaGroup);
    NVVM::Tcgen05RelinquishAllocPermitOp::create(e, e.ctaGroup);
  });
}

void pipe::loadTensorMemoryAddress(Emitter &e, int64_t columns) {
  // Whoever has all the columns starts at the first, and constant addresses
  // need no registers.
  if (roundAllocation(columns) == e.chip.tensorMemoryColumns) {
    e.tensorMemory = e.i32(0);
    return;
  }
  e.tensorMemory =
      LLVM::LoadOp::create(e, e.getI32Type(), e.getSharedPointer(0));
}

void pipe::freeTensorMemory(Emitter &e, int64_t columns) {
  e.buildIf(e.equal(e.warp, 0), [&] {
    // Loading the address again saves every role a register.
    loadTensorMemoryAddress(e, columns);
    Value base = getTensorPointer(e, e.i32(0));
    NVVM::Tcgen05DeallocOp::create(e, base, e.i32(roundAllocation(columns)),
                                   e.ctaGroup);
  });
}

namespace {
/// How loads and stores spread tensor memory over a warp's registers.
struct Transfer {
  explicit Transfer(const Fragment &fragment) : fragment(fragment) {
    if (!fragment.isSpread())
      return;
    bool isWide = fragment.bits == 32;
    shape = isWide ? NVVM::Tcgen05LdStShape::SHAPE_16X256B
                   : NVVM::Tcgen05LdStShape::SHAPE_16X128B;
    name = isWide ? "16x256b" : "16x128b";
    registersPerRepeat = isWide ? 4 : 2;
    columnsPerRegister = 2;
  }

  /// Where the instructions' register `index` is in the fragment.
  int64_t locate(int64_t index) const {
    return fragment.isSpread() ? fragment.fromInstructionOrder(index) : index;
  }

  const Fragment &fragment;
  NVVM::Tcgen05LdStShape shape = NVVM::Tcgen05LdStShape::SHAPE_32X32B;
  StringRef name = "32x32b";
  int64_t registersPerRepeat = 1, columnsPerRegister = 1;
};
} // namespace

/// The part of an address that names the first lane of a warp.
static Value getLanes(Emitter &e, Value warp) {
  // LLVM would add columns to this with an `or`, which no address has room for.
  return e
      .inlineAsm("", "=r,0", e.getI32Type(), e.mul(warp, kWarpThreads << 16),
                 /*pinned=*/false)
      .front();
}

/// Calls `move` with the first register, count and address of each transfer.
template <typename Op>
static void forEachTransfer(Emitter &e, Op op, const Fragment &fragment,
                            function_ref<void(int64_t, int64_t, Value)> move) {
  Channel channel = Channel::ofSlot(op.getSlot());
  bool isByPair = channel.isFoldedByPair();
  Value ownLanes = e.add(e.getSlotOffset(op.getSlot()),
                         getLanes(e, isByPair ? e.warpInRole : e.rowWarp));
  Value warpColumn = isByPair
                         ? e.i32(0)
                         : e.div(e.getWarpColumn(fragment), 32 / fragment.bits);
  int64_t firstColumn = getColumnInShare(op) * fragment.bits / 32;
  auto locate = [&](int64_t column) {
    if (isByPair || channel.getTile().getDimSize(0) != kFoldedRows)
      return getTensorPointer(e, e.add(ownLanes, warpColumn), column);
    return getTensorPointer(
        e, e.add(ownLanes, foldColumn(e, e.add(warpColumn, column))));
  };
  for (int64_t done = 0; done < fragment.size();) {
    auto count = static_cast<int64_t>(std::min(
        llvm::bit_floor<uint64_t>(fragment.size() - done), kTransferRegisters));
    move(done, count,
         locate(firstColumn + done * Transfer(fragment).columnsPerRegister));
    done += count;
  }
}

/// LLVM pairs up the results of upstream's op at once, and so reads them before
/// the wait. With `max`, their maximum follows the values.
static Registers startLoad(Emitter &e, const Transfer &transfer, int64_t count,
                           Value address, tile::ReduceOp max) {
  std::string values = "{" + listOperands(0, count) + "}";
  std::string text = llvm::formatv(
      "tcgen05.ld.sync.aligned.{0}.x{1}.b32 {2}, [${3}];", transfer.name,
      count / transfer.registersPerRepeat, values, count);
  if (max)
    text = llvm::formatv(
        "tcgen05.ld.red.sync.aligned.32x32b.x{0}.max{1}.f32 {2}, ${0}, [${3}];",
        count, max.getKind() == tile::ReduceKind::MaxOrNan ? ".NaN" : "",
        values, count + 1);
  int64_t results = count + (max ? 1 : 0);
  std::string outputs = llvm::join(SmallVector<StringRef>(results, "=f"), ",");
  return e.inlineAsm(
      text, outputs + ",r,~{memory}",
      SmallVector<Type>(results, e.getF32Type()),
      LLVM::PtrToIntOp::create(e, e.getI32Type(), address).getResult(),
      /*pinned=*/true);
}

/// A row maximum of just what `op` reads, or null.
static tile::ReduceOp findRowMax(ReadOp op) {
  for (Operation *user : op->getUsers())
    if (auto reduce = dyn_cast<tile::ReduceOp>(user);
        reduce && reduce.getKind() != tile::ReduceKind::Add &&
        reduce.getType().getRank() == 1)
      return reduce;
  return nullptr;
}

void pipe::readTensorMemory(Emitter &e, ReadOp op) {
  Fragment fragment(op, op);
  tile::ReduceOp max =
      e.chip.reducesOnLoad && !fragment.isSpread() ? findRowMax(op) : nullptr;
  if (max && fragment.isShared() && !isCombinedByUser(max))
    max = nullptr;
  Transfer transfer(fragment);
  Registers loaded, maxima, results(fragment.size());
  forEachTransfer(e, op, fragment, [&](int64_t, int64_t count, Value address) {
    llvm::append_range(loaded, startLoad(e, transfer, count, address, max));
    if (max)
      maxima.push_back(loaded.pop_back_val());
  });
  NVVM::Tcgen05WaitOp::create(e, NVVM::Tcgen05WaitKind::LOAD);
  Type word =
      fragment.isPacked ? e.getI32Type() : fragment.type.getElementType();
  int64_t index = 0;
  for (Value value : e.pin(loaded))
    results[transfer.locate(index++)] = e.bitcast(value, word);
  e.set(op, results);
  if (max)
    e.set(max, fold(e, max.getKind(), e.pin(maxima), 1));
}

void pipe::readTransposed(Emitter &e, ReadTransposedOp op) {
  constexpr int64_t kLanes = 16;
  Fragment fragment(op);
  Value first = e.add(e.getSlotOffset(op.getSlot()), getLanes(e, e.columnWarp));
  Registers loaded, results(fragment.size());
  for (int64_t lane : {int64_t{0}, kLanes})
    llvm::append_range(loaded,
                       startLoad(e, Transfer(fragment), 2 * fragment.rows,
                                 getTensorPointer(e, first, lane << 16),
                                 /*max=*/nullptr));
  NVVM::Tcgen05WaitOp::create(e, NVVM::Tcgen05WaitKind::LOAD);
  // Each four registers are two neighbouring columns of two lanes.
  for (auto [index, value] : llvm::enumerate(e.pin(loaded))) {
    auto [half, own] = std::div(static_cast<int64_t>(index), 2 * fragment.rows);
    results[(own / 4 * 2 + own % 2) * fragment.columns + 2 * half +
            own / 2 % 2] = value;
  }
  e.set(op, results);
}

/// Whether the role's next effect, reads aside, is another store to tensor
/// memory.
static bool isFollowedByStore(WriteOp op) {
  for (Operation &later : getLaterEffects(op)) {
    if (isa<ReadOp>(later))
      continue;
    auto write = dyn_cast<WriteOp>(later);
    return write && write.getSlot().getType().getSpace() == Space::Tensor;
  }
  return false;
}

void pipe::writeTensorMemory(Emitter &e, WriteOp op) {
  Fragment fragment(op.getValue(), op);
  Transfer transfer(fragment);
  Registers values = e.get(op.getValue());
  Registers words =
      llvm::map_to_vector(llvm::seq(fragment.size()), [&](int64_t i) {
        Value word = e.bitcast(values[transfer.locate(i)], e.getI32Type());
        // LLVM would join widened pairs in 64 bits, and part them again.
        return op.getValue().getDefiningOp<tile::DequantizeOp>()
                   ? e.pinWord(word)
                   : word;
      });
  forEachTransfer(e, op, fragment,
                  [&](int64_t first, int64_t count, Value address) {
                    NVVM::Tcgen05StOp::create(
                        e, /*unpack=*/false, transfer.shape, address,
                        e.makeVector(ArrayRef(words).slice(first, count)),
                        /*offset=*/nullptr);
                  });
  if (!isFollowedByStore(op))
    NVVM::Tcgen05WaitOp::create(e, NVVM::Tcgen05WaitKind::STORE);
}
