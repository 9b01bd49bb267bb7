// Decides which tensors of a function share memory, and which are copied.

#include "Storage.h"

#include "Legality.h"
#include "fa4/Dialect/FA4/Analysis/Views.h"
#include "fa4/Dialect/Host/IR/Host.h"

using namespace mlir;
using namespace mlir::fa4;

/// Whether `use` is a launch's output that gives only a shape.
static bool isCleared(OpOperand &use) {
  auto launch = dyn_cast<host::LaunchOp>(use.getOwner());
  if (!launch)
    return false;
  unsigned first = launch.getOutputs().getBeginOperandIndex();
  return use.getOperandNumber() >= first &&
         launch.isCleared(use.getOperandNumber() - first);
}

static bool hasLaterRead(Value tensor, OpOperand &use) {
  return llvm::any_of(tensor.getUses(), [&](OpOperand &other) {
    Operation *user = other.getOwner();
    if (std::optional<View> view = View::match(user))
      return other.getOperandNumber() == 0 &&
             hasLaterRead(view->getTarget(), use);
    return &other != &use && !isa<tensor::DimOp>(user) && !isCleared(other) &&
           !user->isBeforeInBlock(use.getOwner());
  });
}

bool fa4::isLastRead(OpOperand &use) {
  return !hasLaterRead(stripViews(use.get()), use);
}

/// The launch operand whose elements `tensor` starts with, or null.
static OpOperand *getStart(Value tensor) {
  auto launch = tensor.getDefiningOp<host::LaunchOp>();
  if (!launch || launch.isCleared(cast<OpResult>(tensor).getResultNumber()))
    return nullptr;
  OpOperand &start =
      launch.getOutputsMutable()[cast<OpResult>(tensor).getResultNumber()];
  return isUninitialized(start.get()) ? nullptr : &start;
}

static bool givesUpMemory(OpOperand &start) {
  return stripCasts(start.get()).getDefiningOp<host::LaunchOp>() &&
         isLastRead(start);
}

Value fa4::getStorage(Value tensor) {
  tensor = stripCasts(tensor);
  OpOperand *start = getStart(tensor);
  return start && givesUpMemory(*start) ? getStorage(start->get()) : tensor;
}

OpOperand *fa4::getCopiedOperand(Value tensor) {
  OpOperand *start = getStart(tensor);
  return start && !givesUpMemory(*start) ? start : nullptr;
}

Value fa4::stripRearrangements(Value tensor) {
  for (std::optional<View> view;
       (view = View::of(tensor)) && view->kind != View::Slice;)
    tensor = view->getSource();
  return tensor;
}

bool fa4::areDisjoint(OffsetSizeAndStrideOpInterface x,
                      OffsetSizeAndStrideOpInterface y) {
  auto endsBefore = [](auto low, auto high, size_t axis) {
    int64_t numbers[] = {
        low.getStaticOffsets()[axis], low.getStaticSizes()[axis],
        low.getStaticStrides()[axis], high.getStaticOffsets()[axis],
        high.getStaticStrides()[axis]};
    auto [offset, size, step, limit, otherStep] = numbers;
    // A dynamic number is negative too.
    return llvm::all_of(numbers,
                        [](int64_t n) { return llvm::isUInt<31>(n); }) &&
           offset + (size - 1) * step < limit;
  };
  return llvm::any_of(llvm::seq(x.getStaticOffsets().size()), [&](size_t axis) {
    return endsBefore(x, y, axis) || endsBefore(y, x, axis);
  });
}

Returned::Returned(Value result) : whole(stripRearrangements(result)) {
  for (Value rest = whole;
       auto insert = rest.getDefiningOp<tensor::InsertSliceOp>();) {
    inserts.push_back(insert);
    start = rest = stripCasts(insert.getDest());
  }
}

SmallVector<Value> Returned::getParts() const {
  if (inserts.empty())
    return {whole};
  return llvm::map_to_vector(inserts, [](tensor::InsertSliceOp insert) {
    return stripRearrangements(insert.getSource());
  });
}

BlockArgument Returned::getOrigin() const {
  if (start)
    return dyn_cast<BlockArgument>(start);
  OpOperand *copied = getCopiedOperand(getStorage(whole));
  return copied ? dyn_cast<BlockArgument>(stripRearrangements(copied->get()))
                : BlockArgument();
}

bool Returned::restores(OpOperand &use) const {
  auto slice = use.get().getDefiningOp<tensor::ExtractSliceOp>();
  return slice && slice.getSource() == start &&
         llvm::any_of(inserts, [&](tensor::InsertSliceOp insert) {
           return getCopiedOperand(getStorage(insert.getSource())) == &use &&
                  insert.isSameAs(slice, isEqualConstantIntOrValue);
         });
}

bool Returned::canUpdateStart() const {
  return llvm::all_of(start.getUsers(), [&](Operation *user) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (!slice)
      return isa<tensor::DimOp>(user) || user == inserts.back();
    auto isApart = [&](tensor::InsertSliceOp insert) {
      return areDisjoint(insert, slice);
    };
    auto isRestored = [&](OpOperand &use) {
      return isa<tensor::DimOp>(use.getOwner()) || restores(use);
    };
    return llvm::all_of(inserts, isApart) ||
           llvm::all_of(slice->getUses(), isRestored);
  });
}
