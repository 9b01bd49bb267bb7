#include "Outline/DeviceMemory.h"

#include "fa4/Dialect/FA4/Analysis/Views.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;

static bool isFA4(Operation *op) {
  return isa_and_nonnull<FA4Dialect>(op->getDialect());
}

namespace {
/// Follows device memory from where it is allocated.
class Flow {
public:
  explicit Flow(ModuleOp module) : symbols(module) {
    module.walk([&](Operation *op) {
      if (auto call = dyn_cast<func::CallOp>(op))
        calls[call.getCalleeAttr().getAttr()].push_back(call);
      if (auto alloc = dyn_cast<gpu::AllocOp>(op);
          alloc && !alloc.getHostShared())
        values.insert(alloc.getMemref());
      for (Value operand : op->getOperands()) {
        auto type = dyn_cast<MemRefType>(operand.getType());
        if ((type && type.getMemorySpace()) ||
            (isa<OnBuffersOp>(op) &&
             isa<gpu::AsyncTokenType>(operand.getType())))
          values.insert(operand);
      }
    });
    for (size_t next = 0; next < values.size(); ++next)
      for (OpOperand &use : Value(values[next]).getUses())
        follow(use);
  }

  DenseSet<Operation *> users;

private:
  void add(ValueRange more) {
    for (Value value : more)
      if (isa<ShapedType>(value.getType()))
        values.insert(value);
  }

  void follow(OpOperand &use) {
    Operation *op = use.getOwner(), *parent = op->getParentOp();
    unsigned number = use.getOperandNumber();
    if (parent->hasTrait<ScalarFunctions>())
      op = parent;
    if (isFA4(op)) {
      users.insert(op);
      add(op->getResults());
      if (auto wrapper = dyn_cast<OnBuffersOp>(op))
        for (Value out : wrapper.getOuts())
          add(stripViews(out));
    } else if (auto call = dyn_cast<func::CallOp>(op)) {
      if (auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
          callee && !callee.isExternal())
        add(callee.getArgument(number));
    } else if (isa<func::ReturnOp>(op)) {
      for (func::CallOp call : calls.lookup(SymbolTable::getSymbolName(parent)))
        add(call.getResult(number));
    } else if (isa<RegionBranchOpInterface, RegionBranchTerminatorOpInterface>(
                   op)) {
      followControlFlow(op->hasTrait<OpTrait::IsTerminator>() ? parent : op,
                        use.get());
    } else if (auto branch = dyn_cast<BranchOpInterface>(op)) {
      if (std::optional<BlockArgument> argument =
              branch.getSuccessorBlockArgument(number))
        add(*argument);
    } else if (View::match(op)
                   ? number == 0
                   : isa<ViewLikeOpInterface, arith::SelectOp,
                         bufferization::ToTensorOp, bufferization::ToBufferOp>(
                         op)) {
      add(op->getResults());
    }
  }

  /// Takes whatever could carry `value` on for the same.
  void followControlFlow(Operation *op, Value value) {
    auto branch = dyn_cast<RegionBranchOpInterface>(op);
    if (!branch)
      return;
    RegionBranchSuccessorMapping successors;
    branch.getSuccessorOperandInputMapping(successors);
    for (OpOperand &use : value.getUses())
      add(successors.lookup(&use));
  }

  SymbolTable symbols;
  DenseMap<StringAttr, SmallVector<func::CallOp>> calls;
  SetVector<Value> values;
};
} // namespace

DenseSet<Operation *> fa4::findOpsOnDevice(ModuleOp module) {
  return Flow(module).users;
}

static void freeOnDevice(Value buffer, DenseSet<Operation *> &created) {
  for (Operation *user : llvm::to_vector(buffer.getUsers())) {
    if (!isa<memref::DeallocOp>(user))
      continue;
    IRRewriter rewriter(user);
    created.insert(rewriter.replaceOpWithNewOp<gpu::DeallocOp>(
        user, TypeRange(), ValueRange(), buffer));
  }
}

void fa4::allocateOnDevice(OnBuffersOp op, DenseSet<Operation *> &created) {
  for (Value buffer : op.getNewBuffers())
    freeOnDevice(buffer, created);
  for (size_t number : llvm::seq(op.getOuts().size())) {
    auto alloc =
        stripViews(op.getOuts()[number]).getDefiningOp<memref::AllocOp>();
    // A host compiler that has memory spaces has its own allocator for each.
    if (!alloc || alloc.getType().getMemorySpace())
      continue;
    IRRewriter rewriter(alloc);
    auto onDevice = rewriter.replaceOpWithNewOp<gpu::AllocOp>(
        alloc, alloc.getType(), /*asyncToken=*/Type(), ValueRange(),
        alloc.getDynamicSizes(), alloc.getSymbolOperands());
    created.insert(onDevice);
    freeOnDevice(onDevice.getMemref(), created);
  }
}

/// An op other than ours that reads or writes the elements of `buffer`, or
/// null.
static Operation *findForeignUser(Value buffer) {
  for (Operation *user : buffer.getUsers()) {
    if (std::optional<View> view = View::match(user); view && !view->isCopy()) {
      if (Operation *found = findForeignUser(view->getTarget()))
        return found;
    } else if (!isa<OnBuffersOp, func::CallOp>(user) &&
               (isa<gpu::LaunchFuncOp>(user) ||
                hasEffect<MemoryEffects::Read>(user, buffer) ||
                hasEffect<MemoryEffects::Write>(user, buffer)) &&
               !isa<bufferization::ToTensorOp>(user)) {
      return user;
    }
  }
  return nullptr;
}

LogicalResult fa4::verifyOnDevice(OnBuffersOp op, bool trustsAllocations) {
  for (Value buffer : op.getBuffers()) {
    auto type = cast<MemRefType>(buffer.getType());
    if (llvm::is_contained(type.getShape(), 0))
      continue;
    Value root = stripViews(buffer);
    Operation *source = root.getDefiningOp();
    auto refuse = [&](const Twine &message, Location other, StringRef note) {
      InFlightDiagnostic diag = emitError(op.getLoc(), message);
      diag.attachNote(other) << note;
      return diag;
    };
    if (isa_and_nonnull<memref::AllocaOp>(source) ||
        (!trustsAllocations && !type.getMemorySpace() &&
         isa_and_nonnull<memref::AllocOp, memref::GetGlobalOp>(source)))
      return refuse("expected all buffers of this op on the device, but one is "
                    "in host memory",
                    root.getLoc(), "it is allocated here");
    SmallVector<int64_t> strides = type.getStridesAndOffset().first;
    if (!strides.empty() && type.getShape().back() > 1 && strides.back() != 1 &&
        ShapedType::isStatic(strides.back()))
      return refuse(
          "expected each buffer to have a last stride of 1, but got " +
              Twine(strides.back()),
          buffer.getLoc(), "copy this buffer first");
    if (isa<Float4E2M1FNType>(type.getElementType()))
      if (Operation *user = findForeignUser(root))
        return refuse(
            "kernels pack two FP4 codes in a byte, and other ops may not; "
            "keep the codes in a buffer of 'i8'",
            user->getLoc(), "this op uses the buffer");
  }
  return success();
}
