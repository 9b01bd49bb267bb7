#include "Extents.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;

using Axes = SmallVector<Extent>;

static constexpr int64_t kDefaultPageSize = 16, kDefaultParts = 3;
static constexpr Extent kScoreAxes[] = {Extent::Batch, Extent::Heads,
                                        Extent::Queries, Extent::Keys};

static Axes getBroadcastAxes(Value tensor) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  Axes axes(ArrayRef(kScoreAxes).take_back(shape.size()));
  for (auto [axis, size] : llvm::zip(axes, shape))
    if (size == 1)
      axis = Extent::Other;
  return axes;
}

static Axes getAxes(AttentionOp op, Value operand) {
  if (operand == op.getBias() || operand == op.getMask())
    return getBroadcastAxes(operand);
  if (operand == op.getSinks() || operand == op.getTileMap() ||
      cast<ShapedType>(operand.getType()).getRank() == 0)
    return {};
  if (llvm::is_contained<Value>(
          {op.getQDescale(), op.getKDescale(), op.getVDescale()}, operand))
    return {Extent::Batch};
  bool isPacked = static_cast<bool>(op.getCuSeqlensQ());
  if (operand == op.getKeyIndices())
    return isPacked ? Axes{Extent::QueryTokens}
                    : Axes{Extent::Batch, Extent::Queries};
  if (!isPacked && !op.getKvLengths() && !op.getCuSeqlensK())
    return {};
  if (operand == op.getKvLengths())
    return {Extent::Batch};
  if (operand == op.getPageTable())
    return {Extent::Batch, Extent::MaxPages};
  if (operand == op.getCuSeqlensQ() || operand == op.getCuSeqlensK())
    return {Extent::Offsets};
  if (operand == op.getKeyTerm())
    return {Extent::Batch, Extent::Other, Extent::Keys};
  if (operand == op.getQueryTerm())
    return isPacked ? Axes{Extent::Other, Extent::QueryTokens}
                    : Axes{Extent::Batch, Extent::Other, Extent::Queries};
  // Sides that share their offsets share their tokens.
  if (operand == op.getQuery() ||
      (isPacked && op.getCuSeqlensQ() == op.getCuSeqlensK()))
    return isPacked ? Axes{Extent::QueryTokens}
                    : Axes{Extent::Batch, Extent::Queries};
  if (op.getPageTable())
    return {Extent::Pages, Extent::PageSize};
  return op.getCuSeqlensK() ? Axes{Extent::KeyTokens}
                            : Axes{Extent::Batch, Extent::Keys};
}

static Axes getAxes(AttentionBackwardOp op, Value operand) {
  if (operand == op.getBias() || operand == op.getMask())
    return getBroadcastAxes(operand);
  if (operand == op.getKeyTerm())
    return {Extent::Batch, Extent::Other, Extent::Keys};
  if (operand == op.getKeyIndices() && !op.getCuSeqlensQ())
    return {Extent::Batch, Extent::Queries};
  bool isPerQuery = operand == op.getLse() || operand == op.getDlse() ||
                    operand == op.getQueryTerm();
  if (isPerQuery && !op.getCuSeqlensQ())
    return {Extent::Batch, Extent::Other, Extent::Queries};
  return {};
}

static Axes getAxes(ClassifyOp op, Value operand) {
  return operand == op.getMask() ? getBroadcastAxes(operand) : Axes();
}

static Axes getAxes(MergeOp op, Value operand) {
  Axes axes = op.isPacked()
                  ? Axes{Extent::Parts, Extent::QueryTokens}
                  : Axes{Extent::Parts, Extent::Batch, Extent::Queries};
  if (llvm::is_contained(op.getLses(), operand))
    axes.insert(axes.end() - 1, Extent::Other);
  if (!op.isStacked())
    axes.erase(axes.begin());
  return axes;
}

static Axes getAxes(AppendOp op, Value operand) {
  if (operand == op.getTokens() || operand == op.getSlots())
    return op.getSlots().getType().getRank() == 1
               ? Axes{Extent::QueryTokens}
               : Axes{Extent::Batch, Extent::Queries};
  int64_t rank = cast<ShapedType>(operand.getType()).getRank();
  if ((operand == op.getGlobalScale() && rank == 2) ||
      (operand == op.getOffset() && rank == 3))
    return {getAxes(op, op.getCache()).front()};
  if (operand != op.getCache() && operand != op.getScales())
    return {};
  Axes axes = getIndexedAxes(op.getUpdatedCache());
  return axes.empty() ? Axes{Extent::Pages, Extent::PageSize} : axes;
}

static Axes getAxes(RotateOp op, Value operand) {
  if (operand == op.getCos() || operand == op.getSin())
    return {Extent::Keys};
  if (op.getPositions().getType().getRank() == 1)
    return {Extent::QueryTokens};
  Axes axes = getIndexedAxes(op.getResult());
  return axes.size() == 2 ? axes : Axes{Extent::Batch, Extent::Queries};
}

static Axes getAxes(QuantizeOp op, Value operand) {
  if (operand == op.getLengths())
    return {Extent::Batch};
  if (operand == op.getCuSeqlens())
    return {Extent::Offsets};
  if (operand != op.getSource())
    return {};
  Axes axes = getIndexedAxes(op.getCodes());
  return axes.empty() && op.getCuSeqlens() ? Axes{Extent::KeyTokens} : axes;
}

static Axes getAxes(DequantizeOp op, Value operand) {
  return operand == op.getGlobalScale() ? Axes() : getIndexedAxes(op);
}

static Axes getAxes(MeanOp op, Value operand) {
  return operand == op.getLengths() ? Axes{Extent::Batch} : Axes();
}

Axes fa4::getIndexedAxes(Value tensor) {
  for (Operation *user : tensor.getUsers()) {
    Axes axes = TypeSwitch<Operation *, Axes>(user)
                    .Case<AttentionOp, AttentionBackwardOp, ClassifyOp, MergeOp,
                          AppendOp, RotateOp, QuantizeOp, DequantizeOp, MeanOp>(
                        [&](auto op) { return getAxes(op, tensor); })
                    .Default(Axes());
    if (!axes.empty())
      return axes;
  }
  return {};
}

/// Whether `value` goes only into queries, perhaps by way of other fa4 ops.
static bool feedsQueries(Value value) {
  return !value.use_empty() &&
         llvm::all_of(value.getUses(), [](OpOperand &use) {
           Operation *user = use.getOwner();
           if (auto attention = dyn_cast<AttentionOp>(user))
             return &use == &attention.getQueryMutable() ||
                    use.get() == attention.getQueryTerm();
           if (auto backward = dyn_cast<AttentionBackwardOp>(user))
             return use.get() != backward.getKey() &&
                    use.get() != backward.getValue();
           if (isa<ClassifyOp>(user))
             return use.getOperandNumber() == 0;
           if (isa<ProjectOp, ShiftOp>(user) && use.getOperandNumber() > 0)
             return true;
           return isa<QuantizeOp, DequantizeOp, ProjectOp, MeanOp, ShiftOp>(
                      user) &&
                  llvm::all_of(user->getResults(), [](Value result) {
                    return result.use_empty() || feedsQueries(result);
                  });
         });
}

/// Once attention has been lowered, the query is known only by coming first.
static bool isQuery(BlockArgument input) {
  if (!input.getOwner()->getOps<host::LaunchOp>().empty())
    return input.getArgNumber() == 0;
  return feedsQueries(input);
}

/// An axis of a captured tensor counts whatever index a region reads it by.
static std::optional<Extent> getCapturedExtent(Value input, size_t axis) {
  std::optional<Extent> found;
  for (Operation *user : input.getUsers()) {
    auto read = dyn_cast<tensor::ExtractOp>(user);
    if (!read ||
        !isa<AttentionOp, AttentionBackwardOp, ClassifyOp>(read->getParentOp()))
      continue;
    auto cast = read.getIndices()[axis].getDefiningOp<arith::IndexCastOp>();
    for (auto [index, extent] :
         llvm::zip(ScalarFunction(read->getBlock()).getIndices(), kScoreAxes))
      if (cast && cast.getIn() == index)
        found = std::max(found.value_or(extent), extent);
  }
  return found;
}

static Extent getExtent(BlockArgument input, size_t axis) {
  if (std::optional<Extent> extent = getCapturedExtent(input, axis))
    return *extent;
  if (Axes axes = getIndexedAxes(input); !axes.empty())
    return axis < axes.size() ? axes[axis] : Extent::Other;
  auto type = cast<ShapedType>(input.getType());
  Extent tokens = isQuery(input) ? Extent::Queries : Extent::Keys;
  if (type.getRank() == 4 && axis <= AttentionOp::kTokenAxis)
    return axis == AttentionOp::kBatchAxis ? Extent::Batch : tokens;
  // Terms, offsets and global scales start with the batch, and terms end in the
  // tokens.
  bool isPerHead = llvm::any_of(input.getUses(), [](OpOperand &use) {
    return isa<AttentionOp, QuantizeOp, DequantizeOp, ProjectOp, ShiftOp>(
               use.getOwner()) &&
           use.getOperandNumber() > 0;
  });
  if (isPerHead && type.getElementType().isF32() && axis != 1)
    return axis == 0 ? Extent::Batch : tokens;
  return Extent::Other;
}

Extents::Extents(const Sizes &sizes, ArrayRef<BlockArgument> inputs)
    : known{
          {Extent::Batch, sizes.batch},   {Extent::Queries, sizes.queries},
          {Extent::Keys, sizes.keys},     {Extent::PageSize, kDefaultPageSize},
          {Extent::Parts, kDefaultParts}, {Extent::Other, sizes.other}} {
  known[Extent::Heads] = sizes.other;
  for (BlockArgument input : inputs) {
    for (Operation *user : input.getUsers())
      if (auto attention = dyn_cast<AttentionOp>(user))
        known[Extent::Heads] = attention.getHeads();
    ArrayRef<int64_t> shape = cast<ShapedType>(input.getType()).getShape();
    for (auto [axis, extent] : llvm::enumerate(getIndexedAxes(input)))
      if (extent != Extent::Other && ShapedType::isStatic(shape[axis]))
        note(input, axis, shape[axis]);
  }
}

int64_t Extents::get(Extent extent) const {
  if (auto found = known.find(extent); found != known.end())
    return found->second;
  auto multiply = [&](Extent each) -> int64_t {
    return std::min<uint64_t>(
        llvm::SaturatingMultiply<uint64_t>(get(Extent::Batch), get(each)),
        INT64_MAX - 1);
  };
  switch (extent) {
  case Extent::Offsets:
    return get(Extent::Batch) + 1;
  case Extent::QueryTokens:
    return multiply(Extent::Queries);
  case Extent::KeyTokens:
    return multiply(Extent::Keys);
  case Extent::MaxPages:
    return llvm::divideCeilSigned(get(Extent::Keys),
                                  std::max<int64_t>(get(Extent::PageSize), 1));
  case Extent::Pages:
    // One page stays unused.
    return multiply(Extent::MaxPages) + 1;
  default:
    llvm_unreachable("the others are known from the start");
  }
}

int64_t Extents::get(BlockArgument input, size_t axis) const {
  return get(getExtent(input, axis));
}

void Extents::note(BlockArgument input, size_t axis, int64_t size) {
  Extent extent = getExtent(input, axis);
  if (extent == Extent::Offsets)
    known[Extent::Batch] = std::max<int64_t>(size - 1, 0);
  else
    known[extent] = size;
}
