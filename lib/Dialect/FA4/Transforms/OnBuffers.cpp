#include "fa4/Dialect/FA4/Transforms/OnBuffers.h"

#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fa4;

OpOperand *fa4::getUpdatedOperand(OpResult result) {
  auto append = dyn_cast<AppendOp>(result.getOwner());
  if (!append)
    return nullptr;
  return result.getResultNumber() == 0 ? &append.getCacheMutable()
                                       : &append.getScalesMutable()[0];
}

SmallVector<Value> fa4::getDynamicSizes(const MixedSizes &sizes) {
  return decomposeMixedValues(sizes).second;
}

static RankedTensorType getTensorType(Value shaped) {
  auto type = cast<ShapedType>(shaped.getType());
  return RankedTensorType::get(type.getShape(), type.getElementType());
}

/// Only compiled code knows the shape of a tile map. A `fa4.dequantize` is
/// seldom run, and an op that gives new buffers is plainly dead once they are
/// unused.
static bool allocatesResults(Operation *op) {
  return isa<ClassifyOp>(op) ||
         (isa<DequantizeOp>(op) &&
          llvm::any_of(op->getUsers(), llvm::IsaPred<AttentionOp>));
}

/// Whether the value is the key's first channels, before or after
/// bufferization.
static bool isSliceOfKey(AttentionOp op) {
  auto getBuffer = [](Value tensor) -> Value {
    auto bufferized = tensor.getDefiningOp<bufferization::ToTensorOp>();
    return bufferized ? bufferized.getBuffer() : tensor;
  };
  std::optional<View> view = View::of(getBuffer(op.getValue()));
  if (!view || view->kind != View::Slice || op.getValue() == op.getQuery() ||
      view->getSource() != getBuffer(op.getKey()))
    return false;
  SymbolicSizes known(/*block=*/nullptr);
  MixedSizes sizes = view->getSlice().getMixedSizes();
  return view->getSlice().hasZeroOffset() && view->getSlice().hasUnitStride() &&
         llvm::all_of(llvm::seq<int64_t>(sizes.size() - 1), [&](int64_t axis) {
           return known.get(sizes[axis]) ==
                  known.get({view->getSource(), axis});
         });
}

namespace {
class Wrapper {
public:
  Wrapper(OpBuilder &outside, Location loc, GetInput getBuffer, GetOut getOut)
      : outside(outside), inside(loc, loc.getContext()), getBuffer(getBuffer),
        getOut(getOut) {
    inside.createBlock(&body);
  }

  FailureOr<SmallVector<Value>> wrap(Operation *op) {
    SetVector<Value> needed(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), needed);
    IRMapping values;
    for (Value value : needed) {
      if (auto attention = dyn_cast<AttentionOp>(op);
          attention && value == attention.getValue() &&
          isSliceOfKey(attention)) {
        values.map(value, sliceChannels(
                              inside, values.lookup(Value(attention.getKey())),
                              attention.getDimV()));
        continue;
      }
      bool fuses = isa<AttentionOp>(op) &&
                   llvm::is_contained(op->getOperands().take_front(3), value);
      values.map(value, isa<ShapedType>(value.getType()) ? take(value, fuses)
                                                         : takeScalar(value));
    }
    if (llvm::is_contained(buffers, Value()))
      return failure();
    // A function tells the device by its first argument.
    if (buffers.empty())
      takeExtents({});

    Operation *copy = inside.clone(*op, values);
    readTensors(copy);
    SmallVector<Value> returned, outs, written(op->getNumResults());
    SmallVector<Type> types;
    for (auto [result, own] : llvm::zip(op->getResults(), copy->getResults())) {
      if (result.use_empty() && !getUpdatedOperand(result))
        continue;
      returned.push_back(own);
      auto type = cast<ShapedType>(own.getType());
      if (allocatesResults(op)) {
        types.push_back(
            MemRefType::get(type.getShape(), type.getElementType()));
        continue;
      }
      outs.push_back(getOut(result, getSizes(result, own)));
      written[result.getResultNumber()] = outs.back();
    }
    if (llvm::is_contained(outs, Value()))
      return failure();
    ReturnOp::create(inside, returned);
    buffers.append(outs);
    auto wrapper = OnBuffersOp::create(outside, op->getLoc(), types, buffers);
    wrapper.getBody().takeBody(body);
    return types.empty() ? written : SmallVector<Value>(wrapper.getResults());
  }

private:
  /// `own` is the result's copy in the body.
  MixedSizes getSizes(OpResult result, OpResult own) {
    auto type = cast<ShapedType>(own.getType());
    return llvm::map_to_vector(
        llvm::seq(type.getRank()), [&](int64_t axis) -> OpFoldResult {
          if (!type.isDynamicDim(axis))
            return outside.getIndexAttr(type.getDimSize(axis));
          // Asking the codes spares a fused `fa4.dequantize` from being run.
          TensorAxis source = findSourceAxis(own, axis);
          if (auto fused = source.tensor.getDefiningOp<DequantizeOp>())
            source.tensor = fused.getCodes();
          if (auto argument = dyn_cast<BlockArgument>(source.tensor))
            return outside.createOrFold<memref::DimOp>(
                result.getLoc(), buffers[argument.getArgNumber()],
                source.number);
          return outside.createOrFold<tensor::DimOp>(
              result.getLoc(), findSourceAxis(result, axis).tensor,
              source.number);
        });
  }

  Value addArgument(Value buffer, ShapedType type) {
    Type tensor = RankedTensorType::get(type.getShape(), type.getElementType());
    for (auto [known, argument] : llvm::zip(buffers, body.getArguments()))
      if (known == buffer && argument.getType() == tensor)
        return argument;
    buffers.push_back(buffer);
    return body.addArgument(tensor, inside.getLoc());
  }

  Value copyDequantize(DequantizeOp op, function_ref<Value(Value)> getOperand) {
    IRMapping values;
    for (Value operand : op->getOperands())
      values.map(operand, getOperand(operand));
    return inside.clone(*op, values)->getResult(0);
  }

  /// With `fuses`, takes the codes of what is dequantized.
  Value take(Value value, bool fuses) {
    if (auto op = value.getDefiningOp<DequantizeOp>(); op && fuses)
      return copyDequantize(op,
                            [&](Value x) { return take(x, /*fuses=*/false); });
    if (Value constant = takeConstant(value))
      return constant;
    Value buffer = isa<TensorType>(value.getType()) ? getBuffer(value) : value;
    auto earlier =
        buffer && fuses ? buffer.getDefiningOp<OnBuffersOp>() : nullptr;
    // Any later tensor in that buffer has been changed in place.
    if (earlier && earlier->getNextNode() != value.getDefiningOp())
      earlier = nullptr;
    Operation *end =
        earlier ? earlier.getBody().front().getTerminator() : nullptr;
    if (!end || end->getNumOperands() != 1 ||
        !end->getOperand(0).getDefiningOp<DequantizeOp>())
      return addArgument(buffer, cast<ShapedType>(value.getType()));
    IRMapping values;
    for (auto [input, argument] :
         llvm::zip(earlier.getInputs(), earlier.getBody().getArguments()))
      values.map(argument,
                 addArgument(input, cast<ShapedType>(argument.getType())));
    for (Operation &op : earlier.getBody().front().without_terminator())
      inside.clone(op, values);
    return values.lookup(end->getOperand(0));
  }

  /// Null unless `value` is a constant or a view of one.
  Value takeConstant(Value value) {
    if (auto bufferized = value.getDefiningOp<bufferization::ToTensorOp>())
      value = bufferized.getBuffer();
    ElementsAttr elements = findElements(stripViews(value));
    SmallVector<View> views = findViewsTo(value);
    if (!elements ||
        llvm::any_of(views, [](View &x) { return x.kind == View::Reshape; }))
      return nullptr;
    Value tensor = arith::ConstantOp::create(inside, cast<TypedAttr>(elements));
    for (const View &view : views)
      tensor = inside.createOrFold<tensor::CastOp>(
          getTensorType(view.getTarget()), copyView(view, tensor));
    return tensor;
  }

  Value copyView(const View &view, Value tensor) {
    auto take = [&](MixedSizes sizes) {
      for (OpFoldResult &size : sizes)
        if (auto value = dyn_cast<Value>(size))
          size = takeScalar(value);
      return sizes;
    };
    RankedTensorType type = getTensorType(view.getTarget());
    if (view.kind == View::Slice)
      return tensor::ExtractSliceOp::create(
          inside, type, tensor, take(view.getSlice().getMixedOffsets()),
          take(view.getSlice().getMixedSizes()),
          take(view.getSlice().getMixedStrides()));
    if (view.kind == View::Collapse)
      return tensor::CollapseShapeOp::create(inside, type, tensor,
                                             view.getGroups());
    if (view.kind != View::Expand)
      return buildTranspose(inside, tensor, view.axes);
    MixedSizes sizes = getMixedValues(
        type.getShape(), view.op->getOperands().drop_front(), inside);
    return tensor::ExpandShapeOp::create(inside, type, tensor, view.getGroups(),
                                         take(sizes));
  }

  /// Numbers travel as the extents of a buffer that has no elements, and so is
  /// in no memory that the device might be unable to read.
  SmallVector<Value> takeExtents(ValueRange extents) {
    SmallVector<int64_t> shape(extents.size() + 1, ShapedType::kDynamic);
    shape.front() = 0;
    auto type = MemRefType::get(shape, outside.getI8Type());
    Value tensor = addArgument(
        memref::AllocaOp::create(outside, inside.getLoc(), type, extents),
        type);
    return llvm::map_to_vector(
        llvm::seq(extents.size()), [&](size_t i) -> Value {
          return tensor::DimOp::create(inside, tensor,
                                       static_cast<int64_t>(i + 1));
        });
  }

  Value takeScalar(Value value) {
    Operation *op = value.getDefiningOp();
    if (op && op->hasTrait<OpTrait::ConstantLike>())
      return inside.clone(*op)->getResult(0);
    // This keeps its range known, so that a mask can be solved.
    if (isa_and_nonnull<ShapedDimOpInterface>(op))
      return takeExtents(value).front();
    if (isa_and_nonnull<arith::IndexCastOp>(op) &&
        op->getOperand(0).getType().isIndex())
      return arith::IndexCastOp::create(inside, value.getType(),
                                        takeScalar(op->getOperand(0)));

    // Extents are below 2^31, so the bits go in pieces.
    constexpr int64_t kPiece = 22;
    Type type = value.getType();
    int64_t bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
    Type integer = inside.getIntegerType(bits);
    auto convert = [](ImplicitLocOpBuilder &b, Value x, Type to) {
      if (x.getType().isIndex() || to.isIndex())
        return b.createOrFold<arith::IndexCastUIOp>(to, x);
      return b.createOrFold<arith::BitcastOp>(to, x);
    };
    ImplicitLocOpBuilder b(inside.getLoc(), outside);
    Value whole = convert(b, value, integer);
    SmallVector<Value> pieces;
    for (int64_t first = 0; first < bits; first += kPiece) {
      Value piece = b.createOrFold<arith::ShRUIOp>(
          whole, arith::ConstantIntOp::create(b, integer, first));
      pieces.push_back(arith::AndIOp::create(
          b, convert(b, piece, b.getIndexType()),
          arith::ConstantIndexOp::create(b, (1 << kPiece) - 1)));
    }
    whole = arith::ConstantIntOp::create(inside, integer, 0);
    for (auto [number, piece] : llvm::enumerate(takeExtents(pieces))) {
      Value first = arith::ConstantIntOp::create(
          inside, integer, static_cast<int64_t>(number) * kPiece);
      whole = inside.createOrFold<arith::OrIOp>(
          inside.createOrFold<arith::ShLIOp>(convert(inside, piece, integer),
                                             first),
          whole);
    }
    return convert(inside, whole, type);
  }

  /// Undoes the bufferization of what the op's regions capture.
  static void readTensors(Operation *op) {
    IRRewriter rewriter(op->getContext());
    op->walk([&](Operation *inner) {
      rewriter.setInsertionPoint(inner);
      if (isa<memref::LoadOp>(inner))
        rewriter.replaceOpWithNewOp<tensor::ExtractOp>(
            inner, inner->getOperand(0), inner->getOperands().drop_front());
      else if (isa<memref::DimOp>(inner))
        rewriter.replaceOpWithNewOp<tensor::DimOp>(inner, inner->getOperand(0),
                                                   inner->getOperand(1));
    });
  }

  OpBuilder &outside;
  ImplicitLocOpBuilder inside;
  GetInput getBuffer;
  GetOut getOut;
  Region body;
  SmallVector<Value> buffers;
};
} // namespace

FailureOr<SmallVector<Value>> fa4::buildOnBuffers(OpBuilder &b, Operation *op,
                                                  GetInput getInput,
                                                  GetOut getOut) {
  return Wrapper(b, op->getLoc(), getInput, getOut).wrap(op);
}
