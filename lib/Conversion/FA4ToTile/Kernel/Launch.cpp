#include "Kernel/Launch.h"

#include "fa4/Dialect/Tile/Transforms/Passes.h"
#include "fa4/Target/Chip.h"
#include "fa4/Target/KernelModule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::fa4;

/// A PTX identifier that recalls the function around `op`.
static std::string getKernelName(Operation *op, StringRef job) {
  std::string name = ("fa4_" + job).str();
  if (auto function = op->getParentOfType<FunctionOpInterface>()) {
    name += '_';
    for (char c : function.getName().take_front(64))
      name += llvm::isAlnum(c) ? c : '_';
  }
  return name;
}

Launch::Launch(Operation *op, StringRef job, SymbolTable &kernels)
    : host(op), b(op->getLoc(), op->getContext()),
      kernel(tile::KernelOp::create(b, getKernelName(op, job), nullptr)) {
  kernels.insert(kernel);
  b.createBlock(&kernel.getRegion());
}

Value Launch::addView(Value tensor) {
  return kernel.getBody()->addArgument(
      tile::ViewType::of(tile::getTileType(tensor)), tensor.getLoc());
}

Value Launch::addInput(Value tensor) {
  if (!tensor)
    return nullptr;
  inputs.push_back(tensor);
  return addView(tensor);
}

Value Launch::addOutput(Type type, StringRef name, ArrayRef<Size> leading) {
  auto tensor = cast<RankedTensorType>(type);
  SmallVector<Value> dynamicSizes;
  host.require(tensor, name, leading);
  for (auto [size, extent] : llvm::zip(leading, tensor.getShape()))
    if (ShapedType::isDynamic(extent))
      dynamicSizes.push_back(size.value);
  outputs.push_back(tensor::EmptyOp::create(host, tensor, dynamicSizes));
  return addView(outputs.back());
}

Value Launch::addUpdated(Value tensor) {
  outputs.push_back(tensor);
  return addView(tensor);
}

SmallVector<Value> Launch::addSizes(ArrayRef<Value> sizes) {
  // They travel as the extents of a tensor that has no elements.
  SmallVector<int64_t> shape(sizes.size() + 1, ShapedType::kDynamic);
  shape.front() = 0;
  Value view = addUpdated(tensor::EmptyOp::create(
      host, RankedTensorType::get(shape, b.getI32Type()), sizes));
  return llvm::map_to_vector(llvm::seq(sizes.size()), [&](size_t i) -> Value {
    return tile::ExtentOp::create(b, view, i + 1);
  });
}

void Launch::passSizes(ArrayRef<Value *> sizes) {
  SmallVector<Value> own =
      addSizes(llvm::map_to_vector(sizes, [](Value *size) { return *size; }));
  for (auto [size, inKernel] : llvm::zip(sizes, own))
    *size = inKernel;
}

ArrayAttr Launch::makeSoleRole(StringRef name, int64_t threads,
                               int64_t registers) {
  SmallVector<Attribute> names;
  kernel.walk([&](Operation *op) {
    if (StringAttr name = tile::getAnchor(op))
      names.push_back(name);
  });
  return b.getArrayAttr(tile::RoleAttr::get(
      b.getContext(), b.getStringAttr(name), threads / kWarpThreads, registers,
      b.getArrayAttr(names), /*lagging=*/nullptr, /*ping_pong=*/false,
      /*computes=*/false, /*turn=*/nullptr,
      /*holds=*/nullptr, /*mma=*/std::nullopt, tile::CopyKind::Direct,
      /*column_warps=*/1));
}

host::LaunchOp Launch::finish(Value items, const tile::Schedule &schedule) {
  kernel.setScheduleAttr(schedule.toAttr(b.getContext()));
  tile::cleanUp(kernel);
  auto symbol = SymbolRefAttr::get(b.getStringAttr(kKernelModuleName),
                                   FlatSymbolRefAttr::get(kernel));
  if (when)
    items = host.select(when, items, host.index(-1));
  return host::LaunchOp::create(host, symbol, items, inputs, outputs);
}
