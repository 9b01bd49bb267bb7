#include "Indices.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "llvm/ADT/DenseMap.h"

using namespace mlir;
using namespace mlir::fa4;

template <typename Op>
static bool choosesKeys(Operation *user, Value input) {
  auto op = dyn_cast<Op>(user);
  return op && op.getKeyIndices() == input;
}

namespace {
class Inventor {
public:
  Inventor(HostTensor &tensor, const Extents &extents, std::mt19937_64 &random)
      : values(reinterpret_cast<int32_t *>(tensor.getBytes().data()),
               tensor.getNumElements()),
        extents(extents), random(random) {}

  /// Whether `user` gives `input` a meaning, which the values then suit.
  bool fillFor(Operation *user, Value input) {
    if (auto append = dyn_cast<AppendOp>(user)) {
      fillDistinct(count(append.getCache(), 0) * count(append.getCache(), 1));
      return true;
    }
    if (auto rotate = dyn_cast<RotateOp>(user)) {
      for (int32_t &position : values)
        position = draw(0, std::max<int64_t>(count(rotate.getCos(), 0) - 1, 0));
      return true;
    }
    if (choosesKeys<AttentionOp>(user, input) ||
        choosesKeys<AttentionBackwardOp>(user, input)) {
      for (int32_t &index : values)
        index = draw(-1, extents.get(Extent::Keys) - 1);
      return true;
    }
    if (!isa<AttentionOp, QuantizeOp, MeanOp>(user))
      return false;
    SmallVector<Extent> axes = getIndexedAxes(input);
    if (axes.empty())
      return false;
    Extent first = axes.front();
    auto attention = dyn_cast<AttentionOp>(user);
    if (attention && input == attention.getPageTable())
      fillDistinct(extents.get(Extent::Pages));
    else if (first == Extent::Batch)
      fillLengths(attention && attention.getPageTable());
    else if (attention && input != attention.getCuSeqlensQ())
      fillOffsets(count(attention.getKey(), 0));
    else
      fillOffsets(count(user->getOperand(0), 0));
    return true;
  }

private:
  /// The size of an indexed axis, up to what an index can reach.
  int64_t count(Value tensor, size_t axis) const {
    return std::min<int64_t>(extents.get(getIndexedAxes(tensor)[axis]),
                             INT32_MAX);
  }

  int32_t draw(int64_t low, int64_t high) {
    return static_cast<int32_t>(std::uniform_int_distribution<int64_t>(
        std::min<int64_t>(low, INT32_MAX),
        std::min<int64_t>(high, INT32_MAX))(random));
  }

  /// The first sequence is the longest, and the others at least half as long.
  void fillLengths(bool isPaged) {
    int64_t longest = extents.get(Extent::Keys);
    if (isPaged)
      longest = std::min(longest, extents.get(Extent::MaxPages) *
                                      extents.get(Extent::PageSize));
    for (auto [sequence, length] : llvm::enumerate(values))
      length = draw(sequence == 0 ? longest : longest / 2, longest);
  }

  void fillOffsets(int64_t tokens) {
    if (values.empty())
      return;
    for (int32_t &offset : values)
      offset = draw(0, tokens);
    values.back() = static_cast<int32_t>(tokens);
    values.front() = 0;
    llvm::sort(values);
  }

  /// The start of a shuffle of the numbers below `end`, then -1. Only those
  /// that have moved are stored, as a cache may have many slots.
  void fillDistinct(int64_t end) {
    end = std::min<int64_t>(end, INT32_MAX);
    DenseMap<int64_t, int64_t> moved;
    for (int64_t i : llvm::seq<int64_t>(values.size())) {
      values[i] = -1;
      if (i >= end)
        continue;
      int64_t chosen = draw(i, end - 1), displaced = moved.lookup_or(i, i);
      values[i] = static_cast<int32_t>(moved.lookup_or(chosen, chosen));
      moved[chosen] = displaced;
    }
  }

  MutableArrayRef<int32_t> values;
  const Extents &extents;
  std::mt19937_64 &random;
};
} // namespace

LogicalResult fa4::inventIndices(HostTensor &tensor, Value input,
                                 const Extents &extents,
                                 std::mt19937_64 &random) {
  if (!tensor.getElementType().isInteger(32))
    return failure();
  Inventor inventor(tensor, extents, random);
  return success(llvm::any_of(input.getUsers(), [&](Operation *user) {
    return inventor.fillFor(user, input);
  }));
}
