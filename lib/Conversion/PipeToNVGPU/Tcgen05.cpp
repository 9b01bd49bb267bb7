// Blackwell's tensor memory, and the matrix products that accumulate in it.
//
// An address is `lane << 16 | column`. Row r of a tile is lane r, and a column
// holds 32 bits.

#include "MatrixDescriptor.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr unsigned kTensorMemorySpace = 6;
/// The most columns that one load or store moves.
constexpr uint64_t kTransferColumns = 32;

static Value getPointer(Emitter &e, Value offset, int64_t column = 0) {
  return LLVM::IntToPtrOp::create(
      e, LLVM::LLVMPointerType::get(e.getContext(), kTensorMemorySpace),
      e.add(e.add(e.tensorMemory, offset), column));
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
    NVVM::Tcgen05AllocOp::create(e, header, e.i32(roundAllocation(columns)));
    NVVM::Tcgen05RelinquishAllocPermitOp::create(e);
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
    Value base = getPointer(e, e.i32(0));
    NVVM::Tcgen05DeallocOp::create(e, base, e.i32(roundAllocation(columns)));
  });
}

/// Calls `move` with the first register, count and address of each transfer.
template <typename Op>
static void forEachTransfer(Emitter &e, Op op, const Fragment &fragment,
                            function_ref<void(int64_t, int64_t, Value)> move) {
  Value slot = e.getSlotOffset(op.getSlot());
  Value ownLanes = e.add(slot, e.mul(e.warpInRole, kWarpThreads << 16));
  int64_t firstColumn =
      static_cast<int64_t>(op.getColumn()) * fragment.bits / 32;
  for (int64_t done = 0; done < fragment.size();) {
    auto count = static_cast<int64_t>(std::min(
        llvm::bit_floor<uint64_t>(fragment.size() - done), kTransferColumns));
    move(done, count, getPointer(e, ownLanes, firstColumn + done));
    done += count;
  }
}

/// LLVM pairs up the results of upstream's op at once, and so reads them before
/// the wait.
static Registers startLoad(Emitter &e, int64_t count, Value address) {
  std::string text =
      llvm::formatv("tcgen05.ld.sync.aligned.32x32b.x{0}.b32 {1}, [${0}];",
                    count, "{" + listOperands(0, count) + "}");
  std::string outputs = llvm::join(SmallVector<StringRef>(count, "=f"), ",");
  return e.inlineAsm(
      text, outputs + ",r,~{memory}", SmallVector<Type>(count, e.getF32Type()),
      LLVM::PtrToIntOp::create(e, e.getI32Type(), address).getResult(),
      /*pinned=*/true);
}

void pipe::readTensorMemory(Emitter &e, ReadOp op) {
  Fragment fragment(op);
  Registers loaded, results;
  forEachTransfer(e, op, fragment, [&](int64_t, int64_t count, Value address) {
    llvm::append_range(loaded, startLoad(e, count, address));
  });
  NVVM::Tcgen05WaitOp::create(e, NVVM::Tcgen05WaitKind::LOAD);
  Type word =
      fragment.isPacked ? e.getI32Type() : fragment.type.getElementType();
  for (Value value : e.pin(loaded))
    results.push_back(e.bitcast(value, word));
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
  Registers words = llvm::map_to_vector(e.get(op.getValue()), [&](Value v) {
    return e.bitcast(v, e.getI32Type());
  });
  forEachTransfer(e, op, Fragment(op.getValue()),
                  [&](int64_t first, int64_t count, Value address) {
                    NVVM::Tcgen05StOp::create(
                        e, /*unpack=*/false,
                        NVVM::Tcgen05LdStShape::SHAPE_32X32B, address,
                        e.makeVector(ArrayRef(words).slice(first, count)),
                        /*offset=*/nullptr);
                  });
  if (!isFollowedByStore(op))
    NVVM::Tcgen05WaitOp::create(e, NVVM::Tcgen05WaitKind::STORE);
}

/// The instruction descriptor of `kind::f16` with an f32 result.
static int64_t describeInstruction(MmaOp op) {
  RankedTensorType dest = op.getDest().getType().getTile();
  int64_t f32Result = 1;
  int64_t operandType =
      op.getRhs().getType().getTile().getElementType().isBF16();
  int64_t rhsIsMnMajor = !op.getTransposed();
  return f32Result << 4 | operandType << 7 | operandType << 10 |
         rhsIsMnMajor << 16 | dest.getDimSize(1) / 8 << 17 |
         dest.getDimSize(0) / 16 << 24;
}

static void lowerMma(Emitter &e, MmaOp op) {
  MatrixDescriptor rhs(e, op.getRhs(), /*alongColumns=*/op.getTransposed());
  std::optional<MatrixDescriptor> lhs;
  if (op.getLhs().getType().getSpace() == Space::Shared)
    lhs.emplace(e, op.getLhs(), /*alongColumns=*/true);
  Value lhsSlot = e.getSlotOffset(op.getLhs());
  Value dest = getPointer(e, e.getSlotOffset(op.getDest()));
  Value instruction = e.i32(describeInstruction(op));

  for (int64_t step :
       llvm::seq(op.getLhs().getType().getTile().getDimSize(1) / kMmaDepth)) {
    Value a =
        lhs ? lhs->get(step) : getPointer(e, lhsSlot, step * kMmaDepth / 2);
    Value b = rhs.get(step);
    Value accumulate = step == 0 ? e.scalar(op.getAccumulate()) : e.i1(true);
    NVVM::Tcgen05MMAOp::create(
        e, NVVM::Tcgen05MMAKind::F16, NVVM::CTAGroupKind::CTA_1,
        NVVM::Tcgen05MMACollectorOp::DISCARD, /*aShift=*/false, dest, a, b,
        instruction, accumulate,
        /*scaleInputD=*/nullptr, /*disableOutputLane=*/nullptr);
  }
}

void pipe::populateTcgen05Patterns(Patterns &patterns) {
  patterns.add(lowerMma);
}
