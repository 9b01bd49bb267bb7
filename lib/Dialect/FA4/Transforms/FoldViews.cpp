// Lets fa4 ops read and write through strides, in place of copies.

#include "fa4/Dialect/FA4/Transforms/Passes.h"

#include "fa4/Dialect/FA4/Transforms/Strides.h"
#include "mlir/Analysis/AliasAnalysis/LocalAliasAnalysis.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/TilingInterface.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_FOLDVIEWSPASS
#include "fa4/Dialect/FA4/Transforms/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

static bool mayAlias(Value x, Value y) {
  return !LocalAliasAnalysis().alias(stripViews(x), stripViews(y)).isNo();
}

/// Whether `op` may have one of these effects on `buffer`.
template <typename... Effects>
static bool mayAffect(Operation *op, Value buffer) {
  if (isa<cf::AssertOp>(op))
    return false;
  auto effects = getEffectsRecursively(op);
  return !effects ||
         llvm::any_of(*effects, [&](MemoryEffects::EffectInstance &effect) {
           return isa<Effects...>(effect.getEffect()) &&
                  (!effect.getValue() || mayAlias(effect.getValue(), buffer));
         });
}

static bool mayChange(Operation *op, Value buffer) {
  return mayAffect<MemoryEffects::Write, MemoryEffects::Free>(op, buffer);
}

static auto between(Operation *first, Operation *last) {
  return llvm::make_range(std::next(first->getIterator()), last->getIterator());
}

/// Whether `op` sets all of `buffer`, whatever that held.
static bool overwrites(Operation *op, Value buffer) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp || linalgOp.getNumDpsInits() != 1)
    return false;
  OpOperand *out = linalgOp.getDpsInitOperand(0);
  return out->get() == buffer && !linalgOp.payloadUsesValueFromOperand(out) &&
         linalgOp.getMatchingIndexingMap(out).isPermutation();
}

/// Whether what `buffer`, a `memref.alloc` of its block, holds after `op` is
/// needed.
static bool isLiveAfter(Operation *op, Value buffer) {
  SetVector<Value> aliases;
  aliases.insert(buffer);
  SmallPtrSet<Operation *, 8> users;
  for (size_t next = 0; next < aliases.size(); ++next) {
    for (Operation *user : aliases[next].getUsers()) {
      std::optional<View> view = View::match(user);
      if (view && !view->isCopy())
        aliases.insert(view->getTarget());
      else if (llvm::any_of(user->getResultTypes(),
                            llvm::IsaPred<ShapedType>) ||
               user->hasTrait<OpTrait::IsTerminator>())
        return true;
      else if (!isa<memref::DimOp, memref::DeallocOp>(user))
        users.insert(op->getBlock()->findAncestorOpInBlock(*user));
    }
  }
  for (Operation *later = op->getNextNode(); later;
       later = later->getNextNode())
    if (users.contains(later))
      return !overwrites(later, buffer) ||
             llvm::any_of(later->getOperands().drop_back(),
                          [&](Value x) { return aliases.contains(x); });
  return users.contains(nullptr);
}

/// Erases the allocation `buffer` if only its sizes are asked for.
static void eraseIfUnused(Value buffer) {
  auto alloc = buffer.getDefiningOp<memref::AllocOp>();
  auto isIdle = [](Operation *user) {
    auto dim = dyn_cast<memref::DimOp>(user);
    return dim ? dim.getConstantIndex().has_value()
               : isa<memref::DeallocOp>(user);
  };
  if (!llvm::all_of(buffer.getUsers(), isIdle))
    return;
  IRRewriter rewriter(alloc);
  MixedSizes sizes = alloc.getMixedSizes();
  for (Operation *user : llvm::to_vector(buffer.getUsers())) {
    if (auto dim = dyn_cast<memref::DimOp>(user))
      rewriter.replaceAllUsesWith(
          dim, getValueOrCreateConstantIndexOp(rewriter, dim.getLoc(),
                                               sizes[*dim.getConstantIndex()]));
    rewriter.eraseOp(user);
  }
  rewriter.eraseOp(alloc);
}

static bool isLocal(Value buffer, Operation *op) {
  return buffer.getDefiningOp<memref::AllocOp>() &&
         buffer.getParentBlock() == op->getBlock();
}

static bool haveOneSpace(const View &copy) {
  return cast<MemRefType>(copy.getSource().getType()).getMemorySpace() ==
         cast<MemRefType>(copy.getType()).getMemorySpace();
}

static bool foldInput(OnBuffersOp op, Value input) {
  Value buffer = stripViews(input);
  if (!isLocal(buffer, op))
    return false;
  Operation *writer = op->getPrevNode();
  while (writer && !mayChange(writer, buffer))
    writer = writer->getPrevNode();
  std::optional<View> copy = View::match(writer);
  if (!copy || isa<memref::CopyOp>(writer) || copy->getTarget() != buffer ||
      !haveOneSpace(*copy))
    return false;
  Value source = copy->getSource();
  if (findElements(stripViews(source)) || mayChange(op, source) ||
      mayChange(op, buffer) ||
      llvm::any_of(between(writer, op),
                   [&](Operation &x) { return mayChange(&x, source); }))
    return false;

  SmallVector<View> views = findViewsTo(input);
  views.insert(views.begin(), *copy);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value strided = applyViews(b, views, source);
  if (!strided)
    return false;
  op->replaceUsesOfWith(input, strided);
  eraseUnusedViews(input);
  if (!isLiveAfter(writer, buffer)) {
    writer->erase();
    eraseIfUnused(buffer);
  }
  return true;
}

/// Moves `op` to the copy that takes `out` away, and lets it write that one's
/// target.
static bool foldOut(OnBuffersOp op, Value out) {
  if (!isLocal(out, op) || op->getNumResults() > 0 ||
      llvm::count(op.getBuffers(), out) > 1)
    return false;
  SmallVector<View> views = findViewsFrom(out, [&](Operation *user) {
    return user == op || isa<memref::DeallocOp>(user);
  });
  if (views.empty() || !views.back().isCopy() || !haveOneSpace(views.back()) ||
      !op->isBeforeInBlock(views.back().op))
    return false;
  Operation *copy = views.back().op;
  Value target = views.back().getTarget();
  // What is freed on the way can as well be freed afterwards.
  SmallVector<Operation *> frees;
  for (Operation &other : between(op, copy)) {
    auto conflicts = [&](Value x) {
      return llvm::is_contained(op.getOuts(), x)
                 ? mayAffect<MemoryEffects::Read, MemoryEffects::Write>(&other,
                                                                        x)
                 : mayChange(&other, x);
    };
    if (isa<memref::DeallocOp>(other))
      frees.push_back(&other);
    else if (llvm::any_of(op.getBuffers(), conflicts))
      return false;
  }
  if (llvm::any_of(op.getBuffers(),
                   [&](Value x) { return mayAlias(x, target); }))
    return false;

  auto alloc = out.getDefiningOp<memref::AllocOp>();
  ImplicitLocOpBuilder b(op.getLoc(), alloc);
  ResultViews result(b, views, alloc.getMixedSizes());
  b.setInsertionPoint(copy);
  Value strided = result.undo(b, target);
  if (!strided)
    return false;
  op->replaceUsesOfWith(out, strided);
  op->moveBefore(copy);
  for (Operation *free : frees)
    free->moveBefore(copy);
  result.replaceDims();
  Value last = views.back().getSource();
  copy->erase();
  eraseUnusedViews(last);
  eraseIfUnused(out);
  return true;
}

/// A C function has no memory for the rest of the result.
static void narrowToReturnedSlice(AttentionOp op) {
  Value output = op.getOutput();
  auto tileable = dyn_cast<TilingInterface>(*op);
  auto slice = op->hasOneUse() && output.hasOneUse()
                   ? dyn_cast<tensor::ExtractSliceOp>(*output.user_begin())
                   : nullptr;
  if (!tileable || !slice || !slice.hasUnitStride() ||
      slice->getBlock() != op->getBlock())
    return;
  Operation *end = slice;
  while (View::match(end) && end->hasOneUse())
    end = *end->user_begin();
  if (!isa<func::ReturnOp>(end))
    return;
  IRRewriter rewriter(slice);
  FailureOr<TilingResult> tiled = tileable.generateResultTileValue(
      rewriter, /*resultNumber=*/0, slice.getMixedOffsets(),
      slice.getMixedSizes());
  if (failed(tiled))
    return;
  Value result = tiled->tiledValues.front();
  if (auto groups = getReassociationIndicesForReshape(
          cast<ShapedType>(result.getType()), slice.getType());
      groups && result.getType() != slice.getType())
    result = tensor::CollapseShapeOp::create(rewriter, slice.getLoc(), result,
                                             *groups);
  if (result.getType() != slice.getType())
    return;
  rewriter.replaceOp(slice, result);
  rewriter.eraseOp(op);
}

namespace {
struct FoldViews : fa4::impl::FoldViewsPassBase<FoldViews> {
  void runOnOperation() override {
    SmallVector<OnBuffersOp> wrappers;
    SmallVector<AttentionOp> attentions;
    getOperation()->walk([&](OnBuffersOp op) { wrappers.push_back(op); });
    getOperation()->walk([&](AttentionOp op) { attentions.push_back(op); });
    llvm::for_each(attentions, narrowToReturnedSlice);
    for (OnBuffersOp op : wrappers) {
      // Program order says nothing of when such an op runs.
      if (op.getToken() || !op.getDependencies().empty())
        continue;
      for (size_t number = 0; number < op.getInputs().size();)
        number += foldInput(op, op.getInputs()[number]) ? 0 : 1;
      for (size_t number = 0; number < op.getOuts().size();)
        number += foldOut(op, op.getOuts()[number]) ? 0 : 1;
    }
  }
};
} // namespace
