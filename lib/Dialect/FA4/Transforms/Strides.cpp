#include "fa4/Dialect/FA4/Transforms/Strides.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fa4;

Value fa4::buildTranspose(ImplicitLocOpBuilder &b, Value tensor,
                          ArrayRef<int64_t> axes) {
  if (isIdentityPermutation(axes))
    return tensor;
  Value empty = tensor::EmptyOp::create(
      b, applyPermutation(tensor::getMixedSizes(b, b.getLoc(), tensor), axes),
      getElementTypeOrSelf(tensor));
  return linalg::TransposeOp::create(b, tensor, empty, axes)->getResult(0);
}

SmallVector<View> fa4::findViewsTo(Value value) {
  SmallVector<View> views;
  while (std::optional<View> view = View::of(value)) {
    views.push_back(*view);
    value = view->getSource();
  }
  std::reverse(views.begin(), views.end());
  return views;
}

void fa4::eraseUnusedViews(ArrayRef<Value> values) {
  SetVector<Operation *> pending;
  auto add = [&](Value x) {
    Operation *op = x.getDefiningOp();
    if (View::match(op) || findElements(x) ||
        isa_and_nonnull<tensor::EmptyOp, ShapedDimOpInterface,
                        bufferization::ToTensorOp>(op))
      pending.insert(op);
  };
  llvm::for_each(values, add);
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    if (!op->use_empty())
      continue;
    llvm::for_each(op->getOperands(), add);
    op->erase();
  }
}

static MemRefType getType(Value buffer) {
  return cast<MemRefType>(buffer.getType());
}

/// Makes the same sizes static as `shaped` has.
static Value castLike(ImplicitLocOpBuilder &b, Value buffer, Value shaped) {
  MemRefType type = getType(buffer);
  ArrayRef<int64_t> shape = cast<ShapedType>(shaped.getType()).getShape();
  if (type.getShape() == shape)
    return buffer;
  auto [strides, offset] = type.getStridesAndOffset();
  MemRefType wanted = MemRefType::Builder(type).setShape(shape).setLayout(
      StridedLayoutAttr::get(b.getContext(), offset, strides));
  return memref::CastOp::create(b, wanted, buffer);
}

static Value permute(ImplicitLocOpBuilder &b, Value buffer,
                     ArrayRef<int64_t> axes) {
  if (isIdentityPermutation(axes))
    return buffer;
  return memref::TransposeOp::create(
      b, buffer,
      AffineMapAttr::get(AffineMap::getPermutationMap(axes, b.getContext())));
}

static Value collapse(ImplicitLocOpBuilder &b, Value buffer,
                      ArrayRef<ReassociationIndices> groups) {
  if (!memref::CollapseShapeOp::isGuaranteedCollapsible(getType(buffer),
                                                        groups))
    return nullptr;
  return memref::CollapseShapeOp::create(b, buffer, groups);
}

static Value expand(ImplicitLocOpBuilder &b, Value buffer, Value shaped,
                    ArrayRef<ReassociationIndices> groups,
                    const MixedSizes &sizes) {
  FailureOr<MemRefType> type = memref::ExpandShapeOp::computeExpandedType(
      getType(buffer), cast<ShapedType>(shaped.getType()).getShape(), groups);
  if (failed(type))
    return nullptr;
  return memref::ExpandShapeOp::create(b, *type, buffer, groups, sizes);
}

/// Whether its sizes follow from its source's.
static bool hasInferableSizes(const View &view) {
  auto isDynamic = [&](int64_t axis) {
    return view.getType().isDynamicDim(axis);
  };
  if (view.kind != View::Expand)
    return view.kind != View::Reshape && view.kind != View::Slice;
  return llvm::all_of(view.getGroups(), [&](const ReassociationIndices &group) {
    return llvm::count_if(group, isDynamic) <= 1;
  });
}

/// A size is an attribute if and only if the view's type has it.
static MixedSizes inferSizes(ImplicitLocOpBuilder &b, const View &view,
                             const MixedSizes &source) {
  auto get = [&](OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  };
  ShapedType type = view.getType();
  auto infer = [&](int64_t axis) -> Value {
    if (view.kind == View::Cast || view.kind == View::Transpose)
      return get(source[view.kind == View::Cast ? axis : view.axes[axis]]);
    SmallVector<ReassociationIndices> groups = view.getGroups();
    if (view.kind == View::Collapse) {
      Value product = get(b.getIndexAttr(1));
      for (int64_t part : groups[axis])
        product = b.createOrFold<arith::MulIOp>(get(source[part]), product);
      return product;
    }
    auto *group = llvm::find_if(
        groups, [&](auto &x) { return llvm::is_contained(x, axis); });
    int64_t others = 1;
    for (int64_t part : *group)
      others *= part == axis ? 1 : std::max<int64_t>(type.getDimSize(part), 1);
    return b.createOrFold<arith::DivUIOp>(get(source[group - groups.begin()]),
                                          get(b.getIndexAttr(others)));
  };
  return llvm::map_to_vector(llvm::seq(type.getRank()), [&](int64_t axis) {
    return type.isDynamicDim(axis) ? OpFoldResult(infer(axis))
                                   : b.getIndexAttr(type.getDimSize(axis));
  });
}

static Value apply(ImplicitLocOpBuilder &b, const View &view, Value buffer) {
  if (view.kind == View::Slice) {
    OffsetSizeAndStrideOpInterface slice = view.getSlice();
    MixedSizes offsets = slice.getMixedOffsets(), sizes = slice.getMixedSizes(),
               steps = slice.getMixedStrides();
    MemRefType whole = memref::SubViewOp::inferResultType(
        getType(buffer), offsets, sizes, steps);
    auto [strides, offset] = whole.getStridesAndOffset();
    SmallVector<int64_t> kept;
    for (int64_t axis : view.axes)
      kept.push_back(strides[axis]);
    MemRefType type =
        MemRefType::Builder(whole)
            .setShape(view.getType().getShape())
            .setLayout(StridedLayoutAttr::get(b.getContext(), offset, kept));
    return memref::SubViewOp::create(b, type, buffer, offsets, sizes, steps);
  }
  if (!hasInferableSizes(view))
    return nullptr;
  if (view.kind == View::Expand)
    return expand(
        b, buffer, view.getTarget(), view.getGroups(),
        inferSizes(b, view, memref::getMixedSizes(b, b.getLoc(), buffer)));
  return view.kind == View::Collapse ? collapse(b, buffer, view.getGroups())
                                     : permute(b, buffer, view.axes);
}

/// Gives `buffer` if its last stride may be 1, and otherwise erases its views.
static Value keepIfReadable(Value buffer) {
  SmallVector<int64_t> strides = getType(buffer).getStridesAndOffset().first;
  if (strides.empty() || strides.back() == 1 ||
      ShapedType::isDynamic(strides.back()))
    return buffer;
  eraseUnusedViews(buffer);
  return nullptr;
}

static bool keepLastAxis(ArrayRef<View> views) {
  return llvm::all_of(views,
                      [](const View &view) { return view.keepsLastAxis(); });
}

Value fa4::applyViews(ImplicitLocOpBuilder &b, ArrayRef<View> views,
                      Value buffer) {
  if (!keepLastAxis(views))
    return nullptr;
  for (const View &view : views) {
    Value next = apply(b, view, buffer);
    if (!next)
      return eraseUnusedViews(buffer), nullptr;
    buffer = castLike(b, next, view.getTarget());
  }
  return keepIfReadable(buffer);
}

SmallVector<View> fa4::findViewsFrom(Value value,
                                     function_ref<bool(Operation *)> ignores) {
  SmallVector<View> views;
  Block *block = value.getParentBlock();
  while (views.empty() || !views.back().isCopy()) {
    auto users = llvm::filter_to_vector(value.getUsers(), [&](Operation *user) {
      return !isa<ShapedDimOpInterface>(user) && !ignores(user);
    });
    std::optional<View> view =
        users.size() == 1 ? View::match(users[0]) : std::nullopt;
    if (!view || view->getSource() != value || view->op->getBlock() != block ||
        !hasInferableSizes(*view) || !view->keepsLastAxis())
      break;
    views.push_back(*view);
    value = view->getTarget();
  }
  while (!views.empty() && views.back().kind != View::Transpose)
    views.pop_back();
  return views;
}

ResultViews::ResultViews(ImplicitLocOpBuilder &b, ArrayRef<View> views,
                         const MixedSizes &sizes)
    : views(views), sizes({sizes}) {
  for (const View &view : views)
    this->sizes.push_back(inferSizes(b, view, this->sizes.back()));
}

Value ResultViews::undo(ImplicitLocOpBuilder &b, Value buffer) const {
  for (size_t step : llvm::reverse(llvm::seq(views.size()))) {
    const View &view = views[step];
    Value earlier =
        view.kind == View::Expand ? collapse(b, buffer, view.getGroups())
        : view.kind == View::Collapse
            ? expand(b, buffer, view.getSource(), view.getGroups(), sizes[step])
            : permute(b, buffer, invertPermutationVector(view.axes));
    if (!earlier)
      return eraseUnusedViews(buffer), nullptr;
    buffer = castLike(b, earlier, view.getSource());
  }
  return keepIfReadable(buffer);
}

void ResultViews::replaceDims() const {
  for (auto [view, own] : llvm::zip(views, sizes)) {
    for (Operation *user : llvm::to_vector(view.getSource().getUsers())) {
      if (!isa<ShapedDimOpInterface>(user))
        continue;
      auto axis = static_cast<size_t>(
          getConstantIntValue(user->getOperand(1)).value_or(-1));
      if (axis >= own.size())
        continue;
      OpBuilder b(user);
      user->getResult(0).replaceAllUsesWith(
          getValueOrCreateConstantIndexOp(b, user->getLoc(), own[axis]));
      user->erase();
    }
  }
}
