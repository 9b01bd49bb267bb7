// The dialect, its types and the geometry of channels.

#include "fa4/Dialect/Pipe/IR/Pipe.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FoldInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

#include "fa4/Dialect/Pipe/IR/PipeDialect.cpp.inc"
#include "fa4/Dialect/Pipe/IR/PipeEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "fa4/Dialect/Pipe/IR/PipeAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "fa4/Dialect/Pipe/IR/PipeTypes.cpp.inc"

namespace {
/// Keeps each role's constants inside it.
struct RoleConstants : DialectFoldInterface {
  using DialectFoldInterface::DialectFoldInterface;

  bool shouldMaterializeInto(Region *region) const override {
    return isa<RoleOp>(region->getParentOp());
  }
};
} // namespace

void PipeDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "fa4/Dialect/Pipe/IR/PipeOps.cpp.inc"
      >();
  addTypes<ChannelType, SlotType>();
  addAttributes<LayoutAttr>();
  addInterfaces<RoleConstants>();
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 LayoutKind, int64_t warps, int64_t,
                                 int64_t sharing, int64_t columnWarps) {
  if (warps < 1 || sharing < 1 || columnWarps < 1)
    return emitError() << "expected positive counts of warps and lanes";
  return success();
}

int64_t LayoutAttr::getThreadsPerRow() const {
  if (getKind() == LayoutKind::MmaAcross || getKind() == LayoutKind::Transposed)
    return 8;
  return getKind() == LayoutKind::Rows ? 1 : 4;
}

static int64_t getRowBits(RankedTensorType tile) {
  return (tile.getRank() == 2 ? tile.getDimSize(1) : 1) *
         tile.getElementTypeBitWidth();
}

bool ScaleChunks::hold(RankedTensorType tile) {
  return isa<Float8E4M3FNType, Float8E8M0FNUType>(tile.getElementType()) &&
         tile.getRank() == 2 && tile.getDimSize(1) < 32;
}

int64_t pipe::getTileBytes(RankedTensorType tile) {
  if (ScaleChunks::hold(tile))
    return ScaleChunks::count(tile) * ScaleChunks::kBytes;
  return tile.getDimSize(0) * getRowBits(tile) / 8;
}

LogicalResult ChannelType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  RankedTensorType tile, Space space) {
  if (failed(tile::verifyTileType(emitError, tile)))
    return failure();
  if (!llvm::is_contained({8u, 16u, 32u}, tile.getElementTypeBitWidth()))
    return emitError() << "expected a tile of 8-, 16- or 32-bit elements, got "
                       << tile;
  if (space == Space::Tensor) {
    if (!llvm::is_contained({64, 128}, tile.getDimSize(0)) ||
        getRowBits(tile) % 256 != 0)
      return emitError()
             << "expected 64 or 128 rows of a multiple of 32 bytes in "
                "tensor memory, got "
             << tile;
    return success();
  }
  if (ScaleChunks::hold(tile)) {
    if (tile.getDimSize(0) > ScaleChunks::kRows)
      return emitError() << "expected at most " << ScaleChunks::kRows
                         << " rows of block scales, got " << tile;
    return success();
  }
  if (tile.getDimSize(0) % 8 != 0 ||
      getRowBits(tile) % (tile.getRank() == 2 ? 128 : 32) != 0)
    return emitError() << "expected a multiple of 8 rows, each one word or a "
                          "multiple of 16 bytes, in shared memory, got "
                       << tile;
  return success();
}

LogicalResult SlotType::verify(function_ref<InFlightDiagnostic()> emitError,
                               RankedTensorType tile, Space space) {
  return ChannelType::verify(emitError, tile, space);
}

SlotType pipe::getSlotType(Type channel) {
  auto type = cast<ChannelType>(channel);
  return SlotType::get(type.getContext(), type.getTile(), type.getSpace());
}

Panels::Panels(RankedTensorType tile)
    : rows(tile.getDimSize(0)),
      width(std::gcd<int64_t>(getRowBits(tile) / 8, 128)),
      count(getRowBits(tile) / 8 / width) {}

Space RingOp::getSpace() { return Channel(getResult(0)).getSpace(); }

int64_t RingOp::getSlotAlignment() {
  auto any = [&](auto test) {
    return llvm::any_of(getChannels(), [&](Value channel) {
      return test(Channel(channel).getTile());
    });
  };
  // An MMA steps through its left operand 8 columns at a time.
  if (getSpace() == Space::Tensor)
    return any([](ShapedType tile) { return tile.getElementType().isF32(); })
               ? 32
               : 8;
  // The widest swizzle repeats every 1024 bytes.
  if (any([](RankedTensorType tile) {
        return tile.getRank() == 2 && !ScaleChunks::hold(tile);
      }))
    return 1024;
  return any(ScaleChunks::hold) ? 128 : 16;
}

static int64_t countTensorColumns(Channel channel) {
  int64_t words = getRowBits(channel.getTile()) / 32;
  if (channel.isFoldedByPair())
    return words / 2;
  return channel.getTile().getDimSize(0) == kFoldedRows
             ? std::min(words, kMaxMmaColumns)
             : words;
}

int64_t RingOp::getSlotSize() {
  int64_t size = 0;
  for (Value channel : getChannels()) {
    RankedTensorType tile = Channel(channel).getTile();
    size = std::max(size, getSpace() == Space::Tensor
                              ? countTensorColumns(Channel(channel))
                              : getTileBytes(tile));
  }
  return llvm::alignToPowerOf2(size, getSlotAlignment());
}

int64_t RingOp::getBarrierCount() {
  bool isEarly = llvm::any_of(getChannels(), [](Value channel) {
    return !Channel(channel).getOps<CommitEarlyOp>().empty() ||
           !Channel(channel).getOps<WaitEarlyOp>().empty();
  });
  return (isEarly ? 3 : 2) * static_cast<int64_t>(getDepth()) * getNumResults();
}

StringRef Channel::getName() const {
  return cast<StringAttr>(getRing().getNames()[getIndex()]);
}

SmallVector<Operation *> Channel::getUsers() const {
  SmallVector<Operation *> users;
  for (Operation *slot : value.getUsers()) {
    for (Operation *user : slot->getUsers()) {
      if (isa<SubviewOp>(user))
        llvm::append_range(users, user->getUsers());
      else
        users.push_back(user);
    }
  }
  return users;
}

bool Channel::isFoldedByPair() const {
  return getSpace() == Space::Tensor &&
         getTile().getDimSize(0) == kFoldedRows &&
         llvm::any_of(getOps<MmaOp>(),
                      [](MmaOp mma) { return mma.getPaired(); });
}

int64_t Channel::getSlotStride() const {
  return getRing().getInPlace() ? 1 : getRing().getNumResults();
}

int64_t Channel::getFirstSlot() const {
  return getRing().getInPlace() ? 0 : getIndex();
}

std::pair<Channel, int64_t> Channel::getPredecessor() const {
  RingOp ring = getRing();
  int64_t members = ring.getNumResults(), depth = ring.getDepth();
  if (ring.getInPlace()) {
    if (getIndex() > 0)
      return {Channel(ring.getResult(getIndex() - 1)), 0};
    return {Channel(ring.getResult(members - 1)), depth};
  }
  int64_t earlier = getIndex() - depth;
  return {Channel(ring.getResult(llvm::mod(earlier, members))),
          -llvm::divideFloorSigned(earlier, members)};
}

int64_t pipe::getFirstByte(Value slot) {
  auto subview = slot.getDefiningOp<SubviewOp>();
  return subview ? static_cast<int64_t>(subview.getColumn()) *
                       getSlotTile(slot).getElementTypeBitWidth() / 8
                 : 0;
}

bool pipe::exchangesRows(RoleOp role) {
  return contains<ReadTransposedOp>(role) ||
         (role.getColumnWarps() > 1 && contains<tile::ReduceOp>(role));
}

bool pipe::isAsyncMma(Operation *op) {
  return isa<MmaOp, RegisterMmaOp>(op) &&
         op->getParentOfType<RoleOp>().getMma() != tile::MmaKind::MmaSync;
}

bool pipe::isCpAsync(Operation *op) {
  if (auto copy = dyn_cast<CopyInOp>(op); copy && copy.getTable())
    return true;
  return isa<CopyInOp, GatherInOp>(op) &&
         op->getParentOfType<RoleOp>().getCopy() == tile::CopyKind::CpAsync;
}

bool pipe::contains(Operation *root, function_ref<bool(Operation *)> test) {
  auto visit = [&](Operation *op) {
    return test(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return root->walk(visit).wasInterrupted();
}

bool pipe::usesChannel(Operation *op, Channel channel) {
  return contains(op, [&](Operation *inner) {
    return llvm::any_of(inner->getOperands(), [&](Value operand) {
      return isa<SlotType>(operand.getType()) &&
             Channel::ofSlot(operand) == channel;
    });
  });
}

bool pipe::hasPairedMma(Operation *root) {
  return contains(root, [](Operation *op) {
    auto mma = dyn_cast<MmaOp>(op);
    return mma && mma.getPaired();
  });
}

bool pipe::isMulticast(RingOp ring) {
  return llvm::any_of(ring.getChannels(), [](Value channel) {
    return llvm::any_of(Channel(channel).getOps<CopyInOp>(),
                        [](CopyInOp copy) { return copy.getMulticast(); });
  });
}

scf::ForOp pipe::getItemLoop(RoleOp role) {
  for (auto loop : role.getOps<scf::ForOp>())
    if (loop.getStep().getDefiningOp<tile::GridSizeOp>())
      return loop;
  return nullptr;
}

int64_t pipe::countClusterCtas(tile::KernelOp kernel) {
  return hasPairedMma(kernel) ||
                 llvm::any_of(kernel.getOps<RingOp>(), isMulticast)
             ? kClusterCtas
             : 1;
}
