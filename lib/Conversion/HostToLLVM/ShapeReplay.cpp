#include "ShapeReplay.h"

#include "fa4/Conversion/HostToLLVM/EntryPoint.h"
#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;

static RankedTensorType getType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

namespace {
struct Replay {
  void run(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<tensor::DimOp, tensor::EmptyOp, tensor::CastOp,
              tensor::InsertSliceOp, host::SmCountOp, host::IsAlignedOp,
              host::LaunchOp, host::RequireEqualOp, cf::AssertOp>(
            [&](auto op) { replay(op); })
        .Default([&](Operation *op) {
          if (std::optional<View> view = View::match(op))
            setShape(view->getTarget(),
                     [&](int64_t axis) { return getExtent(*view, axis); });
          else if (llvm::any_of(op->getResultTypes(),
                                llvm::IsaPred<TensorType>))
            setShape(op->getResult(0), [](int64_t) { return Value(); });
          else if (llvm::all_of(op->getOperands(),
                                [&](Value x) { return b.scalars.contains(x); }))
            replayScalar(op);
        });
  }

  void setShape(Value tensor, function_ref<Value(int64_t axis)> getDynamic) {
    EntryBuilder::Shape shape;
    for (auto [axis, extent] : llvm::enumerate(getStoredShape(getType(tensor))))
      shape.push_back(ShapedType::isDynamic(extent)
                          ? getDynamic(static_cast<int64_t>(axis))
                          : b.integer(extent));
    b.shapes[tensor] = std::move(shape);
  }

  Value getExtent(const View &view, int64_t axis) {
    const EntryBuilder::Shape &source = b.shapes.at(view.getSource());
    if (view.kind == View::Transpose)
      return source[view.axes[axis]];
    if (view.kind == View::Slice)
      return b.lower(view.getSlice().getMixedSizes()[view.axes[axis]]);
    if (view.kind == View::Reshape)
      return b.lower(findReshapedSize({view.getTarget(), axis}));
    if (auto expand = dyn_cast<tensor::ExpandShapeOp>(view.op))
      return b.lower(expand.getMixedOutputShape()[axis]);
    Value product = b.integer(1);
    ReassociationIndices group = view.getGroups()[axis];
    for (int64_t part : group)
      product = product && source[part]
                    ? LLVM::MulOp::create(b, product, source[part])
                    : Value();
    return product;
  }

  void replayScalar(Operation *op) {
    if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
      auto operands = llvm::map_to_vector(
          op->getOperands(), [&](Value x) { return b.scalars.lookup(x); });
      if (auto results = affine::expandAffineMap(
              b, op->getLoc(), apply.getAffineMap(), operands))
        b.scalars.map(apply.getResult(), results->front());
      return;
    }
    Operation *copy = b.clone(*op, b.scalars);
    if (!isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
             arith::CeilDivSIOp, arith::FloorDivSIOp>(op))
      return;
    // Exports divide by sizes, and an empty tensor must not end the process.
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(copy);
    Value divisor = copy->getOperand(1);
    Value one =
        arith::ConstantOp::create(b, b.getIntegerAttr(divisor.getType(), 1));
    copy->setOperand(1, b.createOrFold<arith::MaxUIOp>(divisor, one));
  }

  void requireEqual(Value actual, Value expected, StringRef actualName,
                    StringRef expectedName) {
    if (actual && expected)
      b.require("fa4rt_require_equal", {actual, expected, b.string(actualName),
                                        b.string(expectedName)});
  }

  /// The word that the runtime writes about `tensor`.
  Value ask(StringRef callee, Value tensor) {
    Value slot = b.allocate(1);
    b.require(callee, {tensor, slot});
    return LLVM::LoadOp::create(b, b.getI64Type(), slot);
  }

  void replay(host::LaunchOp op) {
    for (auto [result, output] : llvm::zip(op.getResults(), op.getOutputs()))
      b.shapes.try_emplace(result, b.shapes.lookup(output));
  }

  void replay(tensor::InsertSliceOp op) {
    b.shapes.try_emplace(op, b.shapes.lookup(op.getDest()));
    llvm::SmallBitVector kept = op.getDroppedDims().flip();
    for (auto [own, axis] : llvm::enumerate(llvm::to_vector(kept.set_bits())))
      if (op.isDynamicSize(axis))
        requireEqual(b.shapes.at(op.getSource())[own],
                     b.lower(op.getDynamicSize(axis)),
                     "axis " + std::to_string(own) + " of an inserted tensor",
                     "its slice's");
  }

  void replay(host::RequireEqualOp op) {
    Value actual = b.lower(op.getActual());
    requireEqual(actual, b.lower(op.getExpected()), op.getActualName(),
                 op.getExpectedName());
  }

  void replay(cf::AssertOp op) {
    if (Value holds = b.lower(op.getArg()))
      b.require("fa4rt_require",
                {holds, b.string(describeLocation(op.getLoc()) + ": " +
                                 op.getMsg().str())});
  }

  void replay(host::SmCountOp op) {
    if (device == Device::Unknown)
      return;
    Value count = ask("fa4rt_count_sms", descriptors.getFirst());
    b.scalars.map(
        op.getResult(),
        arith::IndexCastOp::create(b, op.getType(), count).getResult());
  }

  void replay(host::IsAlignedOp op) {
    Value flag =
        ask("fa4rt_is_aligned", descriptors.get(op.getTensor()).pointer);
    b.scalars.map(op.getResult(),
                  arith::TruncIOp::create(b, op.getType(), flag).getResult());
  }

  void replay(tensor::DimOp op) {
    int64_t axis = *op.getConstantIndex();
    int64_t known = getType(op.getSource()).getDimSize(axis);
    // A static extent may count FP4 codes, where the stored one counts bytes.
    Value extent = ShapedType::isDynamic(known)
                       ? b.shapes.at(op.getSource())[axis]
                       : b.integer(known);
    if (extent)
      b.scalars.map(
          op.getResult(),
          arith::IndexCastOp::create(b, op.getType(), extent).getResult());
  }

  void replay(tensor::EmptyOp op) {
    setShape(op,
             [&](int64_t axis) { return b.lower(op.getDynamicSize(axis)); });
  }

  void replay(tensor::CastOp op) {
    EntryBuilder::Shape shape = b.shapes.lookup(op.getSource());
    for (auto [axis, extent] : llvm::enumerate(getStoredShape(getType(op))))
      if (ShapedType::isStatic(extent) &&
          getType(op.getSource()).isDynamicDim(axis))
        requireEqual(shape[axis], b.integer(extent),
                     "axis " + std::to_string(axis) + " of a cast tensor",
                     "its static extent");
    b.shapes[op] = std::move(shape);
  }

  EntryBuilder &b;
  Descriptors &descriptors;
  Device device;
};
} // namespace

void fa4::replayOnShapes(Operation *op, EntryBuilder &b,
                         Descriptors &descriptors, Device device) {
  Replay{b, descriptors, device}.run(op);
}
