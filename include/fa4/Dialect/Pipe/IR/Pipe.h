// The internal `fa4_pipe` dialect: concurrent roles joined by channels.

#ifndef FA4_DIALECT_PIPE_IR_PIPE_H
#define FA4_DIALECT_PIPE_IR_PIPE_H

#include "fa4/Dialect/Tile/IR/Tile.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include "fa4/Dialect/Pipe/IR/PipeDialect.h.inc"
#include "fa4/Dialect/Pipe/IR/PipeEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "fa4/Dialect/Pipe/IR/PipeAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "fa4/Dialect/Pipe/IR/PipeTypes.h.inc"

namespace mlir::fa4::pipe {
SlotType getSlotType(Type channel);

LogicalResult verifyInRole(Operation *op);

template <typename Op>
class InRole : public OpTrait::TraitBase<Op, InRole> {
public:
  static LogicalResult verifyTrait(Operation *op) { return verifyInRole(op); }
};
} // namespace mlir::fa4::pipe

#define GET_OP_CLASSES
#include "fa4/Dialect/Pipe/IR/PipeOps.h.inc"

namespace mlir::fa4::pipe {

/// One result of a `fa4_pipe.ring`.
class Channel {
public:
  explicit Channel(Value value) : value(cast<OpResult>(value)) {}

  /// The channel of a slot, or of a subview of one.
  static Channel ofSlot(Value slot) {
    if (auto subview = slot.getDefiningOp<SubviewOp>())
      slot = subview.getSource();
    return Channel(slot.getDefiningOp<SlotOp>().getChannel());
  }

  Value getValue() const { return value; }
  RingOp getRing() const { return cast<RingOp>(value.getOwner()); }
  int64_t getIndex() const { return value.getResultNumber(); }
  StringRef getName() const;
  ChannelType getType() const { return cast<ChannelType>(value.getType()); }
  RankedTensorType getTile() const { return getType().getTile(); }
  Space getSpace() const { return getType().getSpace(); }

  /// Ticket t uses slot `(t * getSlotStride() + getFirstSlot()) % depth`.
  int64_t getSlotStride() const;
  int64_t getFirstSlot() const;

  /// The channel that used a slot last, and by how much its ticket was lower.
  std::pair<Channel, int64_t> getPredecessor() const;

  /// The ops of one kind on any of this channel's slots.
  template <typename Op>
  SmallVector<Op> getOps() const {
    SmallVector<Op> ops;
    for (Operation *user : getUsers())
      if (auto op = dyn_cast<Op>(user))
        ops.push_back(op);
    return ops;
  }
  /// All ops on those slots, or on subviews of them.
  SmallVector<Operation *> getUsers() const;

  /// Whether pairs of CTAs multiply into it, with `kFoldedRows` each. The right
  /// half of its columns then lies in the upper half of tensor memory's lanes.
  bool isFoldedByPair() const;

  bool operator==(const Channel &other) const { return value == other.value; }

private:
  OpResult value;
};

/// The tile that a slot or a subview holds.
inline RankedTensorType getSlotTile(Value slot) {
  return cast<SlotType>(slot.getType()).getTile();
}

/// How many bytes into each row of its slot a subview starts. It is 0 for a
/// slot.
int64_t getFirstByte(Value slot);

/// Whether `op` is a wgmma or a tcgen05 MMA, which read their slots on their
/// own. The threads do that for `mma.sync`.
bool isAsyncMma(Operation *op);

/// Whether `op` is a copy that a role's threads start by cp.async.
bool isCpAsync(Operation *op);

/// Whether `root`, or an op inside it, passes `test`.
bool contains(Operation *root, function_ref<bool(Operation *)> test);

template <typename Op>
bool contains(Operation *root) {
  return contains(root, llvm::IsaPred<Op>);
}

/// Whether `op`, or an op inside it, takes a slot of `channel`.
bool usesChannel(Operation *op, Channel channel);

bool hasPairedMma(Operation *root);
bool isMulticast(RingOp ring);

/// The loop of a role over work items, if they are a fixed step apart.
scf::ForOp getItemLoop(RoleOp role);

/// The most columns of a result that one wgmma or tcgen05 instruction gives.
constexpr int64_t kMaxMmaColumns = 256;
/// So many rows take only the first 16 of each 32 lanes of tensor memory. Any
/// words of a row past the first `kMaxMmaColumns` are *folded* into the
/// other 16.
constexpr int64_t kFoldedRows = 64;

/// The CTAs of a cluster, in a kernel that has one.
constexpr int64_t kClusterCtas = 2;
int64_t countClusterCtas(tile::KernelOp kernel);

/// How a tile lies in shared memory: as panels side by side, each of all the
/// rows and `width` bytes of columns, swizzled unless 16 bytes wide. TMA writes
/// this form and every kind of MMA reads it.
struct Panels {
  explicit Panels(RankedTensorType tile);

  int64_t getBytes() const { return rows * width; }
  int64_t getSwizzle() const { return width > 16 ? width : 0; }

  int64_t rows, width, count;
};

/// Block scales, which are narrower than any tile of FP8 codes, lie in shared
/// memory as `tcgen05.cp` takes them: in chunks of 128 rows of 4 scales. Row r
/// is word `r % 32 * 4 + r / 32` of its chunk.
struct ScaleChunks {
  static bool hold(RankedTensorType tile);
  static int64_t count(RankedTensorType tile) {
    return llvm::divideCeilSigned(tile.getDimSize(1), kScales);
  }

  static constexpr int64_t kRows = 128, kScales = 4, kBytes = kRows * kScales;
  /// What a chunk takes in tensor memory.
  static constexpr int64_t kColumns = 4;
};

int64_t getTileBytes(RankedTensorType tile);

/// Shared memory starts with the word that receives the tensor-memory address.
constexpr int64_t kSharedHeaderBytes = 16;
/// After that, a kernel with `fa4_tile.threads` has so much for each thread.
constexpr int64_t kThreadScratchBytes = 8;
constexpr int64_t kBarrierBytes = 8;

/// The size of a tile that is read transposed. The warps that share its rows
/// exchange a word for each of them after the header, in so many bytes.
constexpr int64_t kMaxTransposedRows = 32, kTransposedColumns = 128;
constexpr int64_t kExchangeBytes = 4 * kMaxTransposedRows * 4;
/// Warps that share the columns of other tiles each have all of such a tile.
inline bool holdsPartialSums(RankedTensorType tile) {
  return tile.getRank() == 2 && tile.getDimSize(1) == tile::kColumnGroup &&
         tile.getElementType().isF32();
}
/// Whether the role's warps reduce rows that they share.
bool exchangesRows(RoleOp role);
inline int64_t getExchangeOffset(RoleOp role) {
  return kSharedHeaderBytes + role.getFirstWarp() / 4 * kExchangeBytes;
}

} // namespace mlir::fa4::pipe

#endif // FA4_DIALECT_PIPE_IR_PIPE_H
