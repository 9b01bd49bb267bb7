#include "Outline/Wrap.h"

#include "fa4/Dialect/FA4/Transforms/OnBuffers.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fa4;
using bufferization::ToBufferOp;
using bufferization::ToTensorOp;

/// Whether bufferizing will let no op write to the buffer of `tensor`.
static bool isOnlyRead(Value tensor) {
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    if (std::optional<View> view = View::match(user))
      return view->getSource() == tensor && isOnlyRead(view->getTarget());
    auto buffer = dyn_cast<ToBufferOp>(user);
    return isa<tensor::DimOp, tensor::ExtractOp>(user) ||
           isa_and_nonnull<FA4Dialect>(user->getDialect()) ||
           (buffer && buffer.getReadOnly());
  });
}

/// The buffer that `tensor` was made from, if that will still hold it. Else
/// null.
static Value findBuffer(Value tensor) {
  auto source = tensor.getDefiningOp<ToTensorOp>();
  auto type =
      source ? dyn_cast<MemRefType>(source.getBuffer().getType()) : nullptr;
  return type && type.isStrided() &&
                 (!source.getWritable() || isOnlyRead(tensor))
             ? source.getBuffer()
             : Value();
}

namespace {
class TensorWrapper {
public:
  explicit TensorWrapper(Operation *op) : op(op), b(op->getLoc(), op) {}

  void run(bool updatesInPlace) {
    for (OpResult result : op->getResults())
      if (OpOperand *cache = getUpdatedOperand(result); cache && updatesInPlace)
        claim(cache->get());
    FailureOr<SmallVector<Value>> buffers = buildOnBuffers(
        b, op, [&](Value tensor) { return getInput(tensor); },
        [&](OpResult result, const MixedSizes &sizes) {
          return getOut(result, sizes);
        });

    for (auto &[views, last, buffer] : transposed) {
      views.replaceDims();
      replace(last, buffer);
      eraseUnusedViews(last);
    }
    for (auto [result, buffer] : llvm::zip(op->getResults(), *buffers))
      if (!result.use_empty())
        replace(result, buffer);
    SetVector<Value> operands(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), operands);
    op->erase();
    eraseUnusedViews(operands.getArrayRef());
  }

private:
  Value toBuffer(Value tensor, bool isReadOnly = true) {
    Type type = bufferization::getMemRefTypeWithFullyDynamicLayout(
        cast<TensorType>(tensor.getType()));
    return ToBufferOp::create(b, type, tensor, isReadOnly);
  }

  /// Takes the buffer of `cache` to write to, if nothing else needs it.
  void claim(Value cache) {
    auto isRead = [](Operation *user) { return !isa<tensor::DimOp>(user); };
    if (llvm::count_if(cache.getUsers(), isRead) != 1 ||
        cache.getParentBlock() != op->getBlock())
      return;
    if (auto source = cache.getDefiningOp<ToTensorOp>();
        source && source.getWritable())
      claimed[cache] = findBuffer(cache);
    else if (isa<BlockArgument>(cache))
      claimed[cache] = toBuffer(cache, /*isReadOnly=*/false);
  }

  Value getInput(Value tensor) {
    if (Value buffer = claimed.lookup(tensor))
      return buffer;
    SmallVector<View> views = findViewsTo(tensor);
    if (Value buffer = findBuffer(stripViews(tensor)))
      if (Value strided = applyViews(b, views, buffer))
        return strided;
    // The host compiler makes strides of the other views by itself.
    for (auto [number, view] : llvm::enumerate(views)) {
      if (view.kind != View::Transpose)
        continue;
      Value buffer = toBuffer(view.getSource());
      if (Value strided =
              applyViews(b, ArrayRef(views).drop_front(number), buffer))
        return strided;
      if (buffer.use_empty())
        buffer.getDefiningOp()->erase();
    }
    return toBuffer(tensor);
  }

  Value allocate(Value tensor, const MixedSizes &sizes) {
    auto type = cast<ShapedType>(tensor.getType());
    return memref::AllocOp::create(
        b, MemRefType::get(type.getShape(), type.getElementType()),
        getDynamicSizes(sizes));
  }

  Value getOut(OpResult result, const MixedSizes &sizes) {
    OpOperand *cache = getUpdatedOperand(result);
    if (Value buffer = cache ? claimed.lookup(cache->get()) : Value())
      return buffer;
    SmallVector<View> views =
        findViewsFrom(result, [](Operation *) { return false; });
    // A cache that is copied must be dense.
    if (views.empty() || cache)
      return allocate(result, sizes);
    ResultViews later(b, views, sizes);
    Value last = views.back().getTarget(),
          buffer = allocate(last, later.getFinalSizes());
    if (Value strided = later.undo(b, buffer)) {
      transposed.emplace_back(later, last, buffer);
      return strided;
    }
    buffer.getDefiningOp()->erase();
    return allocate(result, sizes);
  }

  void replace(Value tensor, Value buffer) {
    auto sole = tensor.hasOneUse() ? dyn_cast<ToBufferOp>(*tensor.user_begin())
                                   : nullptr;
    if (sole &&
        memref::CastOp::areCastCompatible(buffer.getType(), sole.getType())) {
      sole.replaceAllUsesWith(
          b.createOrFold<memref::CastOp>(sole.getType(), buffer));
      return sole.erase();
    }
    Value made = ToTensorOp::create(b, tensor.getType(), buffer,
                                    /*restrict=*/true, /*writable=*/true);
    // A loop must see that it yields the buffer that it took.
    if (auto source = buffer.getDefiningOp<ToBufferOp>();
        source && !isa<func::FuncOp>(op->getParentOp()))
      made = bufferization::MaterializeInDestinationOp::create(
                 b, made, source.getTensor())
                 .getResult();
    tensor.replaceAllUsesWith(made);
  }

  Operation *op;
  ImplicitLocOpBuilder b;
  DenseMap<Value, Value> claimed;
  /// The views of a result, the tensor that they end in, and its buffer.
  SmallVector<std::tuple<ResultViews, Value, Value>, 1> transposed;
};
} // namespace

void fa4::wrapInBuffers(Operation *op, bool updatesInPlace) {
  TensorWrapper(op).run(updatesInPlace);
}
