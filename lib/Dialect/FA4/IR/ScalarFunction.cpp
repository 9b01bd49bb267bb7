// What a `score_mod` or a `mask_mod` may hold.

#include "Verifiers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;

bool fa4::isRegionScalar(Type type) {
  return isa<IndexType, BFloat16Type, Float16Type, Float32Type, Float64Type>(
             type) ||
         (type.isSignlessInteger() &&
          llvm::is_contained({1u, 8u, 16u, 32u, 64u},
                             type.getIntOrFloatBitWidth()));
}

/// These make arithmetic on i64 exact. No tensor or float converts to one.
static bool isLongInteger(Type type) {
  return type.isSignlessInteger(128) || type.isSignlessInteger(256);
}

static constexpr StringLiteral kMathFunctions[] = {
    "absf",      "ceil",  "copysign", "cos",   "exp",  "exp2",
    "floor",     "fma",   "log",      "log1p", "log2", "powf",
    "roundeven", "rsqrt", "sin",      "sqrt",  "tanh", "trunc"};

static bool isArithmetic(Operation *op) {
  if (auto narrow = dyn_cast<arith::TruncFOp>(op))
    return !narrow.getRoundingmode();
  return isa_and_nonnull<arith::ArithDialect>(op->getDialect()) &&
         op->getNumResults() == 1 &&
         !isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op);
}

std::optional<std::string> fa4::findScalarObstacle(Operation *op) {
  if (op->getNumRegions() > 0 || op->getNumSuccessors() > 0)
    return ", which has no control flow; compute both values and "
           "choose with 'arith.select'";
  if (!isMemoryEffectFree(op))
    return ", which has no side effects; capture a tensor and read "
           "it with 'tensor.extract'";

  ValueRange scalars = op->getOperands();
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    int64_t axis = dim.getConstantIndex().value_or(-1);
    if (!type || axis < 0 || axis >= type.getRank())
      return " unless its axis is a constant below the rank";
    scalars = {};
  } else if (isa<tensor::ExtractOp>(op)) {
    if (op->getResult(0).getType().isIndex())
      return " for a tensor of 'index'; store 'i32' or 'i64'";
    scalars = scalars.drop_front();
  } else if (isa_and_nonnull<math::MathDialect>(op->getDialect()) &&
             !isa<math::AbsIOp>(op)) {
    if (!llvm::is_contained(kMathFunctions, op->getName().stripDialect()))
      return "; write it with 'arith' and these of 'math': absi, " +
             llvm::join(ArrayRef(kMathFunctions), ", ");
    if (!isa<Float32Type, Float64Type>(op->getResult(0).getType()))
      return llvm::formatv(" for '{0}'; convert its operands to 'f32'",
                           op->getResult(0).getType());
  } else if (!isArithmetic(op) &&
             !isa<math::AbsIOp, QueryOffsetOp, YieldOp>(op)) {
    return "; write it with scalar 'arith' and 'math', "
           "'tensor.extract' and 'fa4.query_offset'";
  }

  SmallVector<Type> types(scalars.getTypes());
  llvm::append_range(types, op->getResultTypes());
  if (!isa<tensor::ExtractOp>(op) &&
      llvm::none_of(types, llvm::IsaPred<FloatType>))
    llvm::erase_if(types, isLongInteger);
  if (auto *other = llvm::find_if_not(types, isRegionScalar);
      other != types.end())
    return llvm::formatv(" for '{0}'; compute on single integers of up to 64 "
                         "bits, or floats of 16 to 64",
                         *other);
  return std::nullopt;
}

LogicalResult fa4::verifyScalarOp(Operation *op, StringRef function) {
  if (std::optional<std::string> obstacle = findScalarObstacle(op))
    return op->emitOpError("cannot be in a ") << function << *obstacle;
  return success();
}

static LogicalResult verifyFunction(Operation *op, ScalarFunction function) {
  Builder b(op->getContext());
  Block &body = function.getBody();
  SmallVector<Type> expected(ScalarFunction::kIndices, b.getI32Type());
  if (function.isScore())
    expected.insert(expected.begin(), b.getF32Type());
  if (!llvm::equal(body.getArgumentTypes(), expected))
    return op->emitOpError("expected the arguments of ")
           << function.getName() << " to be " << expected << ", but got "
           << body.getArgumentTypes();

  Type result = function.isScore() ? Type(b.getF32Type()) : b.getI1Type();
  if (!isa<YieldOp>(body.back()) || function.getResult().getType() != result)
    return body.back().emitError("expected ")
           << function.getName() << " to end in an 'fa4.yield' of " << result;
  if (cast<YieldOp>(body.back()).getSlope() &&
      !(function.isScore() && isa<AttentionBackwardOp>(op)))
    return body.back().emitError("expected a slope only in the score_mod of "
                                 "'fa4.attention_backward'");

  for (Operation &inner : body) {
    if (failed(verifyScalarOp(&inner, function.getName())))
      return failure();
    if (auto offset = dyn_cast<QueryOffsetOp>(inner);
        offset && offset.getBatch() != function.getBatch())
      return offset.emitOpError("expected the region's own batch entry");
  }
  return success();
}

LogicalResult fa4::verifyScalarFunctions(Operation *op) {
  SmallVector<StringRef> seen;
  for (Region &region : op->getRegions()) {
    ScalarFunction function(&region.front());
    if (llvm::is_contained(seen, function.getName()))
      return op->emitOpError("expected only one ") << function.getName();
    seen.push_back(function.getName());
    if (failed(verifyFunction(op, function)))
      return failure();
  }
  return success();
}

ParseResult
fa4::parseFunctions(OpAsmParser &parser,
                    SmallVectorImpl<std::unique_ptr<Region>> &regions) {
  StringRef name;
  while (succeeded(
      parser.parseOptionalKeyword(&name, {"score_mod", "mask_mod"}))) {
    SMLoc loc = parser.getCurrentLocation();
    SmallVector<OpAsmParser::Argument> arguments;
    if (parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren,
                                 /*allowType=*/true))
      return failure();
    size_t expected = ScalarFunction::kIndices + (name == "score_mod" ? 1 : 0);
    if (arguments.size() != expected)
      return parser.emitError(loc, "expected ")
             << expected << " arguments of " << name << ", but got "
             << arguments.size();
    if (parser.parseRegion(*regions.emplace_back(std::make_unique<Region>()),
                           arguments))
      return failure();
  }
  return success();
}

void fa4::printFunctions(OpAsmPrinter &printer, Operation *,
                         MutableArrayRef<Region> regions) {
  for (Region &region : regions) {
    printer << ' ' << ScalarFunction(&region.front()).getName() << '(';
    llvm::interleaveComma(
        region.getArguments(), printer,
        [&](BlockArgument argument) { printer.printRegionArgument(argument); });
    printer << ") ";
    printer.printRegion(region, /*printEntryBlockArgs=*/false);
  }
}
