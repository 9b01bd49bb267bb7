// Decides which functions can become entry points.

#include "Legality.h"

#include "Storage.h"
#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"
#include "fa4/Dialect/FA4/Analysis/Views.h"
#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;

std::optional<FA4RtElement> fa4::getRuntimeElement(Type type) {
  if (type.isInteger(1))
    return FA4RT_BOOL;
  if (type.isInteger(16))
    return FA4RT_I16;
  if (type.isInteger(8))
    return FA4RT_I8;
  if (type.isInteger(32))
    return FA4RT_I32;
  if (type.isInteger(64))
    return FA4RT_I64;
  return TypeSwitch<Type, std::optional<FA4RtElement>>(type)
      .Case([](BFloat16Type) { return FA4RT_BF16; })
      .Case([](Float16Type) { return FA4RT_F16; })
      .Case([](Float32Type) { return FA4RT_F32; })
      .Case([](Float64Type) { return FA4RT_F64; })
      .Case([](Float8E4M3FNType) { return FA4RT_F8E4M3; })
      .Case([](Float8E5M2Type) { return FA4RT_F8E5M2; })
      .Case([](Float8E8M0FNUType) { return FA4RT_F8E8M0; })
      .Case([](Float4E2M1FNType) { return FA4RT_F4E2M1; })
      .Default([](Type) { return std::nullopt; });
}

Value fa4::stripCasts(Value tensor) {
  while (auto cast = tensor.getDefiningOp<tensor::CastOp>())
    tensor = cast.getSource();
  return tensor;
}

/// Whether `op`, which may be null, launches kernels or will once it is tiled.
static bool runsOnDevice(Operation *op) {
  return op && (isa<host::LaunchOp>(op) ||
                (isa_and_nonnull<FA4Dialect>(op->getDialect()) &&
                 !isa<OnBuffersOp>(op)));
}

bool fa4::launchesKernels(Operation *op) {
  return !getLaunchedModules(op).empty();
}

SetVector<StringAttr> fa4::getLaunchedModules(Operation *op) {
  SetVector<StringAttr> names;
  op->walk([&](host::LaunchOp launch) {
    names.insert(launch.getKernel().getRootReference());
  });
  return names;
}

template <typename... Args>
static Obstacle obstacle(Location loc, const char *format, Args &&...args) {
  return {loc, llvm::formatv(format, std::forward<Args>(args)...).str()};
}

static std::optional<Obstacle> checkTensor(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || type.getEncoding() || !getRuntimeElement(type.getElementType()))
    return obstacle(
        value.getLoc(),
        "expected a ranked tensor of bf16, f16, f32, f64, i1, i8, "
        "i16, i32, i64, f8E4M3FN, f8E5M2, f8E8M0FNU or f4E2M1FN, got '{0}'",
        value.getType());
  if (isa<Float4E2M1FNType>(type.getElementType()) &&
      (type.getRank() == 0 || ShapedType::isDynamic(type.getShape().back()) ||
       type.getShape().back() % 2))
    return obstacle(
        value.getLoc(),
        "expected FP4 to have a static, even last extent, got '{0}'",
        value.getType());
  return std::nullopt;
}

bool fa4::isUninitialized(Value tensor) {
  return stripViews(tensor).getDefiningOp<tensor::EmptyOp>();
}

static std::optional<Obstacle> checkLaunch(host::LaunchOp launch) {
  if (llvm::any_of(launch.getInputs(), isUninitialized))
    return obstacle(launch.getLoc(), "a launch must not read a 'tensor.empty'");
  return std::nullopt;
}

static std::optional<Obstacle> checkSmCount(host::SmCountOp op) {
  if (op->getBlock()->getNumArguments() > 0)
    return std::nullopt;
  return obstacle(op.getLoc(), "'fa4_host.sm_count' needs the function to have "
                               "an argument, to tell the device by");
}

static std::optional<Obstacle> checkIsAligned(host::IsAlignedOp op) {
  if (isa<BlockArgument>(stripViews(op.getTensor())))
    return std::nullopt;
  return obstacle(op.getLoc(),
                  "'fa4_host.is_aligned' needs an argument of the function");
}

static std::optional<Obstacle> checkInserts(const Returned &returned) {
  for (auto [number, insert] : llvm::enumerate(returned.inserts)) {
    auto isRead = [](Operation *user) { return !isa<tensor::DimOp>(user); };
    if (number > 0 && llvm::count_if(insert->getUsers(), isRead) > 1)
      return obstacle(
          insert->getLoc(),
          "a result must not be read until all of its slices are inserted");
    for (tensor::InsertSliceOp later :
         ArrayRef(returned.inserts).take_front(number))
      if (!areDisjoint(insert, later))
        return obstacle(later.getLoc(),
                        "the slices of a result must be known not to overlap");
  }
  if (returned.start && !isa<BlockArgument>(returned.start) &&
      !isUninitialized(returned.start))
    return obstacle(
        returned.inserts.back()->getLoc(),
        "expected slices to be inserted into an argument or a 'tensor.empty'");
  return std::nullopt;
}

/// Each result has memory of its own, which only a kernel can fill.
static std::optional<Obstacle> checkReturn(func::ReturnOp op) {
  SmallPtrSet<Value, 4> parts;
  for (auto [index, result] : llvm::enumerate(op.getOperands())) {
    if (auto found = checkTensor(result))
      return found;
    Returned returned(result);
    for (Value tensor : returned.getParts()) {
      if (tensor.getDefiningOp<tensor::ExtractSliceOp>())
        return obstacle(
            tensor.getLoc(),
            "result {0} is a slice, which would take a copy; return the whole",
            index);
      if (!runsOnDevice(tensor.getDefiningOp()))
        return obstacle(op.getLoc(),
                        "result {0} must be computed by a kernel, got {1}",
                        index,
                        isa<BlockArgument>(tensor) ? "an argument"
                        : isUninitialized(tensor)  ? "an empty tensor"
                                                   : "a constant");
      if (!parts.insert(tensor).second)
        return obstacle(op.getLoc(),
                        "results must be distinct, but result {0} repeats an "
                        "earlier one",
                        index);
    }
    if (auto found = checkInserts(returned))
      return found;
  }
  return std::nullopt;
}

static std::optional<Obstacle> checkView(Operation *op, Value source,
                                         Value target) {
  auto from = cast<ShapedType>(source.getType()),
       to = cast<ShapedType>(target.getType());
  if (auto found = checkTensor(target))
    return found;
  std::optional<View> view = View::match(op);
  if (isa<Float4E2M1FNType>(to.getElementType()) &&
      (from.getShape().back() != to.getShape().back() ||
       (view && !view->keepsLastAxis())))
    return obstacle(op->getLoc(),
                    "a view of FP4 must keep its last axis whole");
  if (isa<tensor::ReshapeOp>(op) && to.getRank() > 0 &&
      !findReshapedSize({target, 0}) && !to.hasStaticShape())
    return obstacle(op->getLoc(),
                    "expected the shape to come from 'tensor.from_elements'");
  return std::nullopt;
}

static std::optional<Obstacle> checkInsert(tensor::InsertSliceOp op) {
  auto isPart = [&](Value result) {
    return llvm::is_contained(Returned(result).inserts, op);
  };
  if (llvm::none_of(op->getBlock()->back().getOperands(), isPart))
    return obstacle(op.getLoc(),
                    "a slice can be inserted only into what is returned");
  return checkView(op, op.getSource(), op.getResult());
}

static bool isShapeOperand(Operation *op) {
  return llvm::all_of(op->getUses(), [](OpOperand &use) {
    return isa<tensor::ReshapeOp>(use.getOwner()) &&
           use.getOperandNumber() == 1;
  });
}

static std::optional<Obstacle> checkConstant(Value tensor,
                                             ElementsAttr elements) {
  constexpr int64_t kMaxElements = int64_t{1} << 28;
  if (isShapeOperand(tensor.getDefiningOp()))
    return std::nullopt;
  if (auto found = checkTensor(tensor))
    return found;
  if (elements.getNumElements() > kMaxElements)
    return obstacle(tensor.getLoc(),
                    "expected a constant of at most 2^28 elements, got {0}; "
                    "pass it as an argument",
                    elements.getNumElements());
  if (!readElements(elements))
    return obstacle(tensor.getLoc(),
                    "expected a dense constant whose elements are in the file");
  return std::nullopt;
}

static std::optional<Obstacle> checkDim(tensor::DimOp op) {
  std::optional<int64_t> axis = op.getConstantIndex();
  int64_t rank = op.getSource().getType().getRank();
  if (axis && *axis >= 0 && *axis < rank)
    return std::nullopt;
  return obstacle(op.getLoc(), "'tensor.dim' needs a constant axis below {0}",
                  rank);
}

/// Whether only the regions of fa4 ops use the scalar that `op` computes.
static bool servesRegions(Operation *op) {
  return !op->use_empty() && !findScalarObstacle(op) &&
         llvm::all_of(op->getUsers(), [&](Operation *user) {
           return runsOnDevice(user->getParentOp()) || servesRegions(user);
         });
}

static std::optional<Obstacle> checkForeignOp(Operation *op) {
  if (runsOnDevice(op) || servesRegions(op))
    return std::nullopt;
  if (std::optional<View> view = View::match(op);
      view && isa<TensorType>(view->getType()))
    return checkView(op, view->getSource(), view->getTarget());
  if (ElementsAttr elements =
          op->getNumResults() == 1 ? findElements(op->getResult(0)) : nullptr)
    return checkConstant(op->getResult(0), elements);
  if (isa<cf::AssertOp, affine::AffineApplyOp>(op) ||
      (isa<tensor::FromElementsOp>(op) && isShapeOperand(op)))
    return std::nullopt;
  auto hasType = [&](auto predicate) {
    return llvm::any_of(op->getOperandTypes(), predicate) ||
           llvm::any_of(op->getResultTypes(), predicate);
  };
  if (hasType(llvm::IsaPred<TensorType>))
    return obstacle(op->getLoc(),
                    "'{0}' would compute on a device tensor, which only fa4 "
                    "ops can do",
                    op->getName());
  if (isa_and_present<arith::ArithDialect>(op->getDialect()) &&
      !hasType(llvm::IsaPred<ShapedType>))
    return std::nullopt;
  return obstacle(op->getLoc(),
                  "expected only scalar arithmetic beside the kernels, got "
                  "'{0}'",
                  op->getName());
}

static std::optional<Obstacle> checkOp(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Obstacle>>(op)
      .Case<host::LaunchOp>(checkLaunch)
      .Case<host::SmCountOp>(checkSmCount)
      .Case<host::IsAlignedOp>(checkIsAligned)
      .Case<func::ReturnOp>(checkReturn)
      .Case<tensor::DimOp>(checkDim)
      .Case<tensor::InsertSliceOp>(checkInsert)
      .Case<tensor::EmptyOp, tensor::CastOp>(
          [](auto op) { return checkTensor(op.getResult()); })
      .Case([](host::RequireEqualOp) { return std::nullopt; })
      .Default(checkForeignOp);
}

std::optional<Obstacle> fa4::findObstacle(func::FuncOp func) {
  for (Value argument : func.getArguments())
    if (auto found = checkTensor(argument))
      return found;
  for (Operation &op : func.front())
    if (auto found = checkOp(&op))
      return found;
  if (!func.getBody().hasOneBlock())
    return obstacle(func.getLoc(), "expected one block, got {0}",
                    func.getBlocks().size());

  if (func.getNumArguments() + func.getNumResults() == 0)
    return obstacle(func.getLoc(), "expected an argument or a result, to tell "
                                   "the device by");

  auto uses = SymbolTable::getSymbolUses(func, func->getParentOp());
  if (uses && !uses->empty()) {
    Operation *user = uses->begin()->getUser();
    return obstacle(user->getLoc(), "'{0}' would pass it device tensors",
                    user->getName());
  }
  return std::nullopt;
}

bool fa4::isBare(func::FuncOp func) {
  return llvm::all_of(func.front(), [](Operation &op) {
    return runsOnDevice(&op) || isa<tensor::EmptyOp, tensor::CastOp>(op) ||
           (!isa<cf::AssertOp, affine::AffineApplyOp>(op) &&
            llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>));
  });
}
