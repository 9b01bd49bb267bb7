#include "Digits.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

Index raising::flatten(ArrayRef<Digit *> index) {
  Index digits;
  for (Digit *digit : index) {
    if (digit->outer)
      digits.append(flatten({digit->outer, digit->inner}));
    else
      digits.push_back(digit);
  }
  return digits;
}

Index raising::join(ArrayRef<Index> indices) {
  Index digits;
  for (const Index &index : indices)
    digits.append(flatten(index));
  return digits;
}

int64_t raising::getSize(ArrayRef<Digit *> index) {
  SaturatedInteger size = SaturatedInteger::wrap(1);
  for (Digit *digit : flatten(index))
    size = size * SaturatedInteger::wrap(digit->size);
  return size.asInteger();
}

bool raising::isSame(ArrayRef<Index> x, ArrayRef<Index> y) {
  return llvm::equal(x, y, [](const Index &a, const Index &b) {
    return flatten(a) == flatten(b);
  });
}

Index raising::subtract(ArrayRef<Digit *> index, ArrayRef<Digit *> other) {
  Index digits = flatten(index), unwanted = flatten(other);
  llvm::erase_if(digits,
                 [&](Digit *x) { return llvm::is_contained(unwanted, x); });
  return digits;
}

Index raising::intersect(ArrayRef<Digit *> index, ArrayRef<Digit *> other) {
  return subtract(index, subtract(index, other));
}

bool raising::hasStaticWeights(ArrayRef<Digit *> index) {
  Index digits = flatten(index);
  return digits.empty() ||
         ShapedType::isStatic(getSize(ArrayRef(digits).drop_front()));
}

Index Digits::count(int64_t size) {
  if (size == 1)
    return {};
  return {&all.emplace_back(Digit{size})};
}

std::optional<Index> Digits::take(Index &rest, int64_t size, End end) {
  Index taken;
  bool isOuter = end == End::Outer;
  while (size > 1) {
    if (rest.empty())
      return std::nullopt;
    Digit *digit = isOuter ? rest.front() : rest.back();
    bool isDynamic = ShapedType::isDynamic(digit->size);
    if (!isDynamic && size % digit->size == 0) {
      size /= digit->size;
      taken.insert(isOuter ? taken.end() : taken.begin(), digit);
      rest.erase(isOuter ? rest.begin() : rest.end() - 1);
      continue;
    }
    // Only of the whole index is it known that `size` divides it.
    if (isDynamic ? rest.size() > 1 : digit->size % size != 0)
      return std::nullopt;
    int64_t other = isDynamic ? digit->size : digit->size / size;
    digit->outer = count(isOuter ? size : other).front();
    digit->inner = count(isOuter ? other : size).front();
    rest = flatten(rest);
  }
  return taken;
}

std::optional<SmallVector<Index>> Digits::split(ArrayRef<Digit *> index,
                                                ArrayRef<int64_t> sizes) {
  if (llvm::count_if(sizes, ShapedType::isDynamic) > 1)
    return std::nullopt;
  // This axis gets the digits that the others leave.
  const int64_t *open = llvm::find_if(sizes, ShapedType::isDynamic);
  if (open == sizes.end())
    open = llvm::find_if(sizes, [](int64_t size) { return size != 1; });
  size_t last = open == sizes.end() ? 0 : open - sizes.begin();

  Index rest = flatten(index);
  SmallVector<Index> parts(sizes.size());
  auto fill = [&](size_t axis) {
    std::optional<Index> part =
        take(rest, sizes[axis], axis < last ? End::Outer : End::Inner);
    parts[axis] = part.value_or(Index());
    return part.has_value();
  };
  if (!llvm::all_of(llvm::seq(last), fill) ||
      !llvm::all_of(llvm::reverse(llvm::seq(last + 1, sizes.size())), fill))
    return std::nullopt;
  parts[last] = rest;
  return parts;
}

namespace {
/// Two arrangements of the same digits, with none for an axis left empty.
struct Arrangements {
  Arrangements(ArrayRef<Index> source, ArrayRef<Index> target)
      : from(llvm::map_to_vector(source, flatten)),
        to(llvm::map_to_vector(target, flatten)) {
    for (auto [own, other] : {std::pair(&from, &to), {&to, &from}}) {
      for (Index &axis : *own) {
        if (!axis.empty())
          continue;
        axis.push_back(&units.emplace_back(Digit{1}));
        Index *partner =
            llvm::find_if(*other, [](const Index &x) { return x.empty(); });
        partner = partner == other->end() ? other->begin() : partner;
        partner->insert(partner->begin(), axis.front());
      }
    }
  }

  /// Whether `digit` comes straight after `previous` in an axis of the target.
  bool follows(Digit *previous, Digit *digit) const {
    return llvm::any_of(to, [&](const Index &axis) {
      const auto *place = llvm::find(axis, digit);
      return place != axis.end() && place != axis.begin() &&
             place[-1] == previous;
    });
  }

  SmallVector<Index> from, to;
  std::deque<Digit> units;
};
} // namespace

static Value transpose(ImplicitLocOpBuilder &b, Value tensor,
                       ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return tensor;
  Value empty = tensor::EmptyOp::create(
      b,
      applyPermutation(tensor::getMixedSizes(b, b.getLoc(), tensor),
                       permutation),
      getElementTypeOrSelf(tensor));
  return linalg::TransposeOp::create(b, tensor, empty, permutation)
      ->getResult(0);
}

Value raising::rearrange(ImplicitLocOpBuilder &b, Value tensor,
                         ArrayRef<Index> from, ArrayRef<Index> to) {
  Arrangements arrangements(from, to);
  auto shaped = [&](ArrayRef<Index> axes) {
    return RankedTensorType::get(llvm::map_to_vector(axes, getSize),
                                 getElementTypeOrSelf(tensor));
  };
  // Digits that stay together move as one run.
  SmallVector<Index> runs;
  SmallVector<ReassociationIndices> expanded, collapsed;
  for (const Index &axis : arrangements.from) {
    expanded.emplace_back();
    for (Digit *digit : axis) {
      if (digit == axis.front() ||
          !arrangements.follows(runs.back().back(), digit)) {
        expanded.back().push_back(static_cast<int64_t>(runs.size()));
        runs.emplace_back();
      }
      runs.back().push_back(digit);
    }
  }
  SmallVector<int64_t> permutation;
  for (const Index &axis : arrangements.to) {
    collapsed.emplace_back();
    for (Digit *digit : axis) {
      Index *run =
          llvm::find_if(runs, [&](Index &x) { return x.front() == digit; });
      if (run == runs.end())
        continue;
      collapsed.back().push_back(static_cast<int64_t>(permutation.size()));
      permutation.push_back(run - runs.begin());
    }
  }

  tensor = b.createOrFold<tensor::CastOp>(shaped(from), tensor);
  if (runs.size() > from.size())
    tensor = tensor::ExpandShapeOp::create(b, shaped(runs), tensor, expanded);
  tensor = transpose(b, tensor, permutation);
  if (runs.size() > to.size())
    tensor = tensor::CollapseShapeOp::create(b, tensor, collapsed);
  return tensor;
}
