// Replaces each attention op by the host code that launches its kernel.

#include "fa4/Conversion/FA4ToTile/Passes.h"

#include "AttentionKernel.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Dialect/Tile/Transforms/Passes.h"
#include "fa4/Schedules/ScheduleTable.h"
#include "fa4/Target/KernelModule.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_TILEPASS
#include "fa4/Conversion/FA4ToTile/Passes.h.inc"

/// The module that holds all kernels, created if need be.
static gpu::GPUModuleOp getKernelModule(ModuleOp module, const Chip &chip) {
  if (Operation *existing = module.lookupSymbol(kKernelModuleName)) {
    auto kernels = dyn_cast<gpu::GPUModuleOp>(existing);
    if (!kernels) {
      existing->emitError("the name '")
          << kKernelModuleName << "' is reserved for the module of kernels";
      return nullptr;
    }
    const Chip *theirs = getChip(kernels);
    if (theirs && theirs != &chip)
      kernels.emitError("expected kernels for ")
          << chip.name << ", got " << theirs->name;
    return theirs == &chip ? kernels : nullptr;
  }
  return createKernelModule(module, chip);
}

/// A PTX identifier that recalls the function around `op`.
static std::string getKernelName(AttentionOp op) {
  std::string name = "fa4_attention";
  if (auto function = op->getParentOfType<FunctionOpInterface>()) {
    name += '_';
    for (char c : function.getName().take_front(64))
      name += llvm::isAlnum(c) ? c : '_';
  }
  return name;
}

static FailureOr<tile::Schedule> chooseSchedule(AttentionOp op,
                                                const Chip &chip) {
  bool fp4 = op.getKey().getDefiningOp<DequantizeOp>() ||
             op.getValue().getDefiningOp<DequantizeOp>();
  tile::Schedule schedule = lookupAttentionSchedule(
      op.getContext(), chip, {op.getDim(), op.getDimV(), op.getCausal(), fp4});
  if (Attribute amendment = op->getAttr(tile::kScheduleAttrName)) {
    if (!isa<tile::ScheduleAttr>(amendment))
      return op.emitOpError("expected a #fa4_tile.schedule in '")
             << tile::kScheduleAttrName << "', got " << amendment;
    schedule.amend(cast<tile::ScheduleAttr>(amendment));
  }
  return schedule;
}

namespace {
/// Gathers a launch's operands, and the kernel arguments that view them.
class LaunchBuilder {
public:
  LaunchBuilder(AttentionOp op, tile::KernelOp kernel)
      : b(op.getLoc(), op), op(op), kernel(kernel) {}

  AttentionViews addOperands() {
    batch = size(op.getQuery(), AttentionOp::kBatchAxis, "q's batch");
    queries = size(op.getQuery(), AttentionOp::kTokenAxis, "q's length");
    keys = size(getStored(op.getKey()), AttentionOp::kTokenAxis, "k's length");

    AttentionViews views;
    views.query = addInput(op.getQuery());
    views.key = addKeyValue(op.getKey(), "k");
    views.value = addKeyValue(op.getValue(), "v");
    views.output = addOutput(op.getOutput(), "the output", /*queryAxis=*/1);
    if (op.getLse() && !op.getLse().use_empty())
      views.lse = addOutput(op.getLse(), "lse", /*queryAxis=*/2);
    return views;
  }

  void replaceWithLaunch(int64_t rows) {
    auto index = [&](int64_t n) {
      return arith::ConstantIndexOp::create(b, n);
    };
    Value tiles =
        b.createOrFold<arith::CeilDivUIOp>(queries.value, index(rows));
    Value heads =
        b.createOrFold<arith::MulIOp>(batch.value, index(op.getHeads()));
    Value items = b.createOrFold<arith::MulIOp>(heads, tiles);
    auto symbol = SymbolRefAttr::get(b.getStringAttr(kKernelModuleName),
                                     FlatSymbolRefAttr::get(kernel));
    auto launch = host::LaunchOp::create(b, symbol, items, inputs, outputs);
    for (auto [from, to] : llvm::zip(op.getResults(), launch.getResults()))
      from.replaceAllUsesWith(to);
    op.erase();
  }

private:
  struct Size {
    Value value;
    std::string name;
  };

  static Value getStored(Value operand) {
    auto dequantize = operand.getDefiningOp<DequantizeOp>();
    return dequantize ? dequantize.getCodes() : operand;
  }

  Size size(Value tensor, int64_t axis, const Twine &name) {
    return {b.createOrFold<tensor::DimOp>(tensor, axis), name.str()};
  }

  void require(const Size &actual, const Size &expected) {
    if (!isEqualConstantIntOrValue(actual.value, expected.value))
      host::RequireEqualOp::create(b, actual.value, expected.value, actual.name,
                                   expected.name);
  }

  Value addView(Value tensor) {
    return kernel.getBody()->addArgument(
        tile::ViewType::of(tile::getTileType(tensor)), tensor.getLoc());
  }

  Value addInput(Value tensor) {
    inputs.push_back(tensor);
    return addView(tensor);
  }

  Value addPerKeyInput(Value tensor, const Twine &name) {
    require(size(tensor, AttentionOp::kBatchAxis, name + "'s batch"), batch);
    if (tensor != getStored(op.getKey()))
      require(size(tensor, AttentionOp::kTokenAxis, name + "'s length"), keys);
    return addInput(tensor);
  }

  KeyValueViews addKeyValue(Value operand, StringRef name) {
    KeyValueViews views;
    views.data = addPerKeyInput(getStored(operand), name);
    if (auto dequantize = operand.getDefiningOp<DequantizeOp>()) {
      views.scales = addPerKeyInput(dequantize.getScales(), name + ".scales");
      views.globalScale = addInput(dequantize.getGlobalScale());
    }
    return views;
  }

  Value addOutput(Value result, StringRef name, int64_t queryAxis) {
    auto type = cast<RankedTensorType>(result.getType());
    SmallVector<Value> dynamicSizes;
    auto takeFrom = [&](const Size &source, int64_t axis, StringRef what) {
      if (type.isDynamicDim(axis))
        return dynamicSizes.push_back(source.value);
      Value fixed = arith::ConstantIndexOp::create(b, type.getDimSize(axis));
      require(source, {fixed, (name + "'s " + what).str()});
    };
    takeFrom(batch, AttentionOp::kBatchAxis, "batch");
    takeFrom(queries, queryAxis, "length");
    outputs.push_back(tensor::EmptyOp::create(b, type, dynamicSizes));
    return addView(outputs.back());
  }

  ImplicitLocOpBuilder b;
  AttentionOp op;
  tile::KernelOp kernel;
  Size batch, queries, keys;
  SmallVector<Value> inputs, outputs;
};
} // namespace

static LogicalResult tileAttention(AttentionOp op, const Chip &chip,
                                   SymbolTable &kernels) {
  FailureOr<tile::Schedule> schedule = chooseSchedule(op, chip);
  if (failed(schedule))
    return failure();
  int64_t rows = *std::exchange(schedule->rows, std::nullopt);
  int64_t keys = *std::exchange(schedule->keys, std::nullopt);

  ScalarBuilder b(op.getLoc(), op.getContext());
  auto kernel = tile::KernelOp::create(b, getKernelName(op),
                                       schedule->toAttr(op.getContext()));
  kernels.insert(kernel);
  b.createBlock(&kernel.getRegion());
  LaunchBuilder launch(op, kernel);
  buildAttentionKernel(b, op, launch.addOperands(), rows, keys);
  tile::cleanUp(kernel);
  launch.replaceWithLaunch(rows);
  return success();
}

/// Erases the dequantize ops that have moved into kernels, and refuses the
/// rest.
static LogicalResult eraseFusedDequantizes(ModuleOp module) {
  WalkResult result = module.walk([](DequantizeOp op) -> WalkResult {
    if (!op->use_empty())
      return op.emitOpError("can be compiled only as the key or value of "
                            "'fa4.attention'");
    op.erase();
    return success();
  });
  return failure(result.wasInterrupted());
}

namespace {
struct Tile : impl::TilePassBase<Tile> {
  using Base::Base;

  LogicalResult run(ModuleOp module) {
    const Chip *target = lookupChip(chip, [&] { return module.emitError(); });
    if (!target)
      return failure();
    SmallVector<AttentionOp> ops;
    module.walk([&](AttentionOp op) { ops.push_back(op); });
    for (AttentionOp op : ops) {
      if (op->getParentOfType<ModuleOp>() != module)
        return op.emitOpError(
            "is in a nested module; run the pipeline on that");
      gpu::GPUModuleOp kernelModule = getKernelModule(module, *target);
      if (!kernelModule)
        return failure();
      SymbolTable kernels(kernelModule);
      if (failed(tileAttention(op, *target, kernels)))
        return failure();
    }
    return eraseFusedDequantizes(module);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4
