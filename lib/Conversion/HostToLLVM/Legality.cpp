// Decides which functions can become entry points.

#include "Legality.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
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
    return obstacle(value.getLoc(),
                    "expected a ranked tensor of bf16, f16, f32, f64, i1, i8, "
                    "i16, i32, i64, f8E4M3FN, f8E8M0FNU or f4E2M1FN, got '{0}'",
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
  return stripCasts(tensor).getDefiningOp<tensor::EmptyOp>();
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
  if (isa<BlockArgument>(stripCasts(op.getTensor())))
    return std::nullopt;
  return obstacle(op.getLoc(),
                  "'fa4_host.is_aligned' needs an argument of the function");
}

/// Each result has memory of its own, which only a kernel can fill.
static std::optional<Obstacle> checkReturn(func::ReturnOp op) {
  SmallPtrSet<Value, 4> returned;
  for (auto [index, result] : llvm::enumerate(op.getOperands())) {
    if (auto found = checkTensor(result))
      return found;
    Value tensor = stripCasts(result);
    if (!runsOnDevice(tensor.getDefiningOp()))
      return obstacle(op.getLoc(),
                      "result {0} must be computed by a kernel, got {1}", index,
                      isa<BlockArgument>(tensor) ? "an argument"
                                                 : "an empty tensor");
    if (!returned.insert(tensor).second)
      return obstacle(op.getLoc(),
                      "results must be distinct, but result {0} repeats an "
                      "earlier one",
                      index);
  }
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
