#include "Digits.h"

#include "fa4/Dialect/FA4/Transforms/Strides.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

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
  if (sizes.empty() || llvm::count_if(sizes, ShapedType::isDynamic) > 1)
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

/// Whether `digit` comes straight after `previous` in one of `axes`.
static bool follows(ArrayRef<Index> axes, Digit *previous, Digit *digit) {
  return llvm::any_of(axes, [&](const Index &axis) {
    const auto *place = llvm::find(axis, digit);
    return place != axis.end() && place != axis.begin() &&
           place[-1] == previous;
  });
}

namespace {
/// The axes that have digits, each in a group with its neighbours of size 1.
struct Squeezed {
  explicit Squeezed(ArrayRef<Index> all) {
    for (auto [number, axis] : llvm::enumerate(all)) {
      if (groups.empty() || (!axis.empty() && !axes.empty()))
        groups.emplace_back();
      groups.back().push_back(static_cast<int64_t>(number));
      if (!axis.empty())
        axes.push_back(flatten(axis));
    }
  }

  SmallVector<Index> axes;
  SmallVector<ReassociationIndices> groups;
};
} // namespace

Value raising::rearrange(ImplicitLocOpBuilder &b, Value tensor,
                         ArrayRef<Index> from, ArrayRef<Index> to) {
  Squeezed source(from), target(to);
  auto shaped = [&](ArrayRef<Index> axes) {
    return RankedTensorType::get(llvm::map_to_vector(axes, getSize),
                                 getElementTypeOrSelf(tensor));
  };
  // Digits that stay together move as one run.
  SmallVector<Index> runs;
  SmallVector<ReassociationIndices> expanded, collapsed;
  for (const Index &axis : source.axes) {
    expanded.emplace_back();
    for (Digit *digit : axis) {
      if (digit == axis.front() ||
          !follows(target.axes, runs.back().back(), digit)) {
        expanded.back().push_back(static_cast<int64_t>(runs.size()));
        runs.emplace_back();
      }
      runs.back().push_back(digit);
    }
  }
  SmallVector<int64_t> permutation;
  for (const Index &axis : target.axes) {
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

  auto expand = [&](ArrayRef<Index> axes,
                    ArrayRef<ReassociationIndices> groups) {
    if (axes.size() > groups.size())
      tensor =
          b.createOrFold<tensor::ExpandShapeOp>(shaped(axes), tensor, groups);
  };
  auto collapse = [&](ArrayRef<Index> axes,
                      ArrayRef<ReassociationIndices> groups) {
    if (axes.size() > groups.size())
      tensor = b.createOrFold<tensor::CollapseShapeOp>(tensor, groups);
  };
  tensor = b.createOrFold<tensor::CastOp>(shaped(from), tensor);
  if (isSame(from, to))
    return tensor;
  collapse(from, source.groups);
  expand(runs, expanded);
  tensor = buildTranspose(b, tensor, permutation);
  collapse(runs, collapsed);
  expand(to, target.groups);
  return tensor;
}
