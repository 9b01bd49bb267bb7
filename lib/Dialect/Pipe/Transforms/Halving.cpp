#include "Halving.h"

#include "fa4/Support/ScalarBuilder.h"
#include "fa4/Target/Chip.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// Looks through the step that hands `value` on.
static Value findOrigin(Value value) {
  auto step = value.getDefiningOp<StepOp>();
  return step ? step.getBody()->getTerminator()->getOperand(
                    cast<OpResult>(value).getResultNumber())
              : value;
}

/// Whether only signals and ops of these kinds take the channel's slots.
template <typename... Ops>
static bool isOnlyUsedBy(Channel channel) {
  return llvm::all_of(channel.getUsers(), [](Operation *op) {
    return isa<AcquireOp, CommitOp, WaitOp, ReleaseOp, Ops...>(op) &&
           !isCpAsync(op);
  });
}

std::optional<Source> Source::of(Channel channel) {
  if (isOnlyUsedBy<CopyInOp, MmaOp>(channel))
    return Source(channel, channel);
  SmallVector<WriteOp> writes = channel.getOps<WriteOp>();
  if (!isOnlyUsedBy<WriteOp, MmaOp>(channel) || writes.size() != 1)
    return std::nullopt;
  auto widening = writes[0].getValue().getDefiningOp<tile::DequantizeOp>();
  auto read = widening ? widening.getCodes().getDefiningOp<ReadOp>() : nullptr;
  if (!read || !widening->hasOneUse() || !read->hasOneUse())
    return std::nullopt;
  Source source(channel, Channel::ofSlot(read.getSlot()));
  source.widening = widening;
  if (Value scales = widening.getScales()) {
    source.scales = findOrigin(scales).getDefiningOp<tile::LoadOp>();
    if (!source.scales || !scales.hasOneUse() || !source.scales->hasOneUse())
      return std::nullopt;
  }
  bool isPlain = isOnlyUsedBy<CopyInOp, ReadOp>(source.copied) &&
                 source.copied.getOps<ReadOp>().size() == 1;
  return isPlain ? std::optional(source) : std::nullopt;
}

SmallVector<Operation *> Source::getReads() const {
  auto reads = llvm::to_vector_of<Operation *>(copied.getOps<CopyInOp>());
  if (scales)
    reads.push_back(scales);
  return reads;
}

bool Source::canHalve(unsigned axis) const {
  RankedTensorType stored = copied.getTile();
  int64_t half = stored.getDimSize(axis) / kClusterCtas;
  if (tile::LoadOp load = scales; load && load.getInterleaved())
    return false;
  if (axis == 1)
    return half * stored.getElementTypeBitWidth() % 256 == 0;
  int64_t step = 8;
  if (widening)
    step = kWarpThreads *
           static_cast<int64_t>(widening->getParentOfType<RoleOp>().getWarps());
  return half % step == 0 &&
         llvm::all_of(copied.getOps<CopyInOp>(), [&](CopyInOp copy) {
           int64_t pieces = tile::countPieces(copy.getPieces());
           if (widening)
             return !copy.getValid() && pieces == 1;
           return pieces == 1 || pieces % kClusterCtas == 0;
         });
}

static RankedTensorType getHalf(RankedTensorType whole, unsigned axis) {
  return tile::withExtent(whole, axis, whole.getDimSize(axis) / kClusterCtas);
}

static void halveSlots(Channel channel, unsigned axis) {
  Value value = channel.getValue();
  value.setType(ChannelType::get(
      value.getContext(), getHalf(channel.getTile(), axis), Space::Shared));
  for (Operation *slot : value.getUsers())
    slot->getResult(0).setType(getSlotType(value.getType()));
}

/// Has a copy or a load, whose tile is already `half`, start at this CTA's.
template <typename Op>
static void moveToHalf(Op op, RankedTensorType half, unsigned axis,
                       Value rank) {
  ScalarBuilder b(op.getLoc(), op);
  OpOperand &index =
      op.getIndicesMutable()[axis == 0 ? op.getAxis()
                                       : op.getIndices().size() - 1];
  index.set(b.add(index.get(), b.mul(rank, half.getDimSize(axis))));
}

/// The same for the rows of a copy, which may lie in pieces.
static void takeHalfOfRows(CopyInOp copy, RankedTensorType half, Value rank) {
  ScalarBuilder b(copy.getLoc(), copy);
  if (Value valid = copy.getValid())
    copy.getValidMutable().assign(
        b.sub(valid, b.mul(rank, half.getDimSize(0))));
  if (copy.getPieces().empty())
    return moveToHalf(copy, half, /*axis=*/0, rank);
  SmallVector<Value> all = {copy.getIndices()[0],
                            copy.getIndices()[copy.getAxis()]},
                     own;
  llvm::append_range(all, copy.getPieces());
  Value isFirst = b.equal(rank, 0);
  for (auto [first, second] :
       llvm::zip(all, llvm::drop_begin(all, all.size() / 2)))
    own.push_back(b.select(isFirst, first, second));
  copy.getIndicesMutable()[0].set(own[0]);
  copy.getIndicesMutable()[copy.getAxis()].set(own[1]);
  copy.getPiecesMutable().assign(ArrayRef(own).drop_front(2));
}

void Source::halve(unsigned axis,
                   function_ref<Value(Operation *)> getRank) const {
  halveSlots(copied, axis);
  for (CopyInOp copy : copied.getOps<CopyInOp>()) {
    if (axis == 0)
      takeHalfOfRows(copy, copied.getTile(), getRank(copy));
    else
      moveToHalf(copy, copied.getTile(), axis, getRank(copy));
  }
  tile::DequantizeOp op = widening;
  if (!op)
    return;
  halveSlots(channel, axis);
  SetVector<Value> tiles;
  tiles.insert_range(ValueRange{op.getCodes(), op.getResult()});
  if (tile::LoadOp load = scales)
    tiles.insert_range(ValueRange{op.getScales(), load.getResult()});
  for (Value tile : tiles)
    tile.setType(getHalf(tile::getTileType(tile), axis));
  if (tile::LoadOp load = scales)
    moveToHalf(load, load.getType(), axis, getRank(load));
}
