#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "fa4/Dialect/Tile/Transforms/Placement.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_SPLITROWSPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

namespace {
/// Every op treats rows independently, except that a dot needs all of its
/// right operand. So a part is a narrower copy of whatever the stores need.
class RowSplitter {
public:
  RowSplitter(KernelOp kernel, int64_t parts)
      : kernel(kernel), parts(parts), mappings(parts) {}

  LogicalResult run() {
    kernel.walk([&](Operation *op) {
      if (isStore(op))
        for (Value operand : op->getOperands())
          markRowwise(operand);
    });
    if (failed(verify()))
      return failure();
    splitBlock(*kernel.getBody());
    for (Operation *op : llvm::reverse(replaced)) {
      op->dropAllDefinedValueUses();
      op->erase();
    }
    return success();
  }

private:
  static bool isStore(Operation *op) {
    return isa<StoreOp, ScatterOp, StoreMaxOp>(op);
  }

  void markRowwise(Value value) {
    if (!isTile(value) || !rowwise.insert(value))
      return;
    if (auto loop = value.getDefiningOp<scf::ForOp>())
      return markRowwise(loop.getTiedLoopRegionIterArg(cast<OpResult>(value)));
    if (Operation *op = value.getDefiningOp()) {
      for (OpOperand &operand : op->getOpOperands())
        if (!needsAllRows(operand))
          markRowwise(operand.get());
      return;
    }
    auto carried = cast<BlockArgument>(value);
    if (auto loop = dyn_cast<scf::ForOp>(carried.getOwner()->getParentOp())) {
      markRowwise(loop.getTiedLoopResult(carried));
      markRowwise(loop.getTiedLoopInit(carried)->get());
      markRowwise(loop.getTiedLoopYieldedValue(carried)->get());
    }
  }

  bool isRowwise(Operation *op) {
    return isStore(op) || llvm::any_of(op->getResults(), [&](Value v) {
             return rowwise.contains(v);
           });
  }

  /// Whether each part will have its own copy of `use`.
  bool isSplit(OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto loop = dyn_cast<scf::ForOp>(user))
      return rowwise.contains(loop.getTiedLoopResult(&use));
    if (isa<scf::YieldOp>(user))
      return rowwise.contains(
          user->getParentOp()->getResult(use.getOperandNumber()));
    return isRowwise(user) && !needsAllRows(use);
  }

  static bool isInPieces(Operation *op) {
    return TypeSwitch<Operation *, bool>(op)
        .Case<LoadOp, StoreOp>([](auto op) { return !op.getPieces().empty(); })
        .Default([](Operation *) { return false; });
  }

  LogicalResult verify() {
    for (Value value : rowwise) {
      int64_t rows = getTileType(value).getDimSize(0);
      if (rows % parts != 0)
        return emitError(value.getLoc(), "cannot split ")
               << rows << " rows into " << parts << " parts";
      Operation *op = value.getDefiningOp();
      if (op && !isa<scf::ForOp>(op) && !op->hasTrait<OpTrait::Elementwise>() &&
          !isa_and_nonnull<TileDialect>(op->getDialect()))
        return op->emitOpError("cannot be split by rows");
      if (op && (isInPieces(op) || isa<ReduceRowsOp, TransposeOp>(op)))
        return op->emitOpError("cannot be split by rows");
      for (OpOperand &use : value.getUses())
        if (!isSplit(use) || isInPieces(use.getOwner()))
          return use.getOwner()->emitOpError(
              "needs the whole of a tile whose rows are being split");
    }
    return success();
  }

  void splitBlock(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        splitLoop(loop);
      } else if (isRowwise(&op)) {
        for (int64_t part : llvm::seq(parts))
          clonePart(&op, part);
        replaced.push_back(&op);
      }
    }
  }

  void clonePart(Operation *op, int64_t part) {
    ScalarBuilder b(op->getLoc(), op);
    Operation *copy = b.clone(*op, mappings[part]);
    for (Value result : copy->getResults()) {
      RankedTensorType type = getTileType(result);
      result.setType(withExtent(type, 0, type.getDimSize(0) / parts));
    }
    if (StringAttr name = getAnchor(op))
      cast<AnchorOpInterface>(copy).setAnchorAttr(
          b.getStringAttr(name.getValue() + Twine(part)));

    b.setInsertionPoint(copy);
    if (auto load = dyn_cast<LoadOp>(copy))
      advanceWindow(b, load, load, part);
    else if (auto store = dyn_cast<StoreOp>(copy))
      advanceWindow(b, store, store.getValue(), part);
    else if (auto iota = dyn_cast<IotaOp>(copy))
      iota.getStartMutable().set(
          b.add(iota.getStart(), part * iota.getType().getDimSize(0)));
  }

  /// A packed window leaves its spare rows at the end of each part.
  template <typename Op>
  void advanceWindow(ScalarBuilder &b, Op access, Value tile, int64_t part) {
    int64_t step = getTileType(tile).getDimSize(0);
    if (DenseI64ArrayAttr packed = access.getPackedAttr()) {
      step = packed[0] / parts;
      access.setPackedAttr(b.getDenseI64ArrayAttr({step, packed[1]}));
    }
    OpOperand &first = access.getIndicesMutable()[access.getAxis()];
    first.set(b.add(first.get(), part * step));
    if (Value valid = access.getValid())
      access.getValidMutable().assign(b.sub(valid, part * step));
  }

  /// The parts of each row-wise value in `values`, and the others as they are.
  SmallVector<Value> expand(ValueRange values) {
    SmallVector<Value> expanded;
    for (Value value : values) {
      if (!rowwise.contains(value)) {
        expanded.push_back(value);
        continue;
      }
      for (IRMapping &mapping : mappings)
        expanded.push_back(mapping.lookup(value));
    }
    return expanded;
  }

  /// The reverse of `expand`.
  void bind(ValueRange values, ValueRange expanded) {
    auto next = expanded.begin();
    for (Value value : values) {
      if (!rowwise.contains(value)) {
        value.replaceAllUsesWith(*next++);
        continue;
      }
      for (IRMapping &mapping : mappings)
        mapping.map(value, *next++);
    }
  }

  void splitLoop(scf::ForOp loop) {
    if (!isRowwise(loop))
      return splitBlock(*loop.getBody());
    ImplicitLocOpBuilder b(loop.getLoc(), loop);
    auto wider =
        scf::ForOp::create(b, loop.getLowerBound(), loop.getUpperBound(),
                           loop.getStep(), expand(loop.getInitArgs()));
    loop.getInductionVar().replaceAllUsesWith(wider.getInductionVar());
    bind(loop.getRegionIterArgs(), wider.getRegionIterArgs());
    bind(loop.getResults(), wider.getResults());
    Block *body = wider.getBody();
    body->getOperations().splice(body->end(), loop.getBody()->getOperations());
    splitBlock(*body);
    Operation *yield = body->getTerminator();
    yield->setOperands(expand(yield->getOperands()));
    replaced.push_back(loop);
  }

  KernelOp kernel;
  int64_t parts;
  SetVector<Value> rowwise;
  SmallVector<IRMapping> mappings;
  SmallVector<Operation *> replaced;
};

struct SplitRows : impl::SplitRowsPassBase<SplitRows> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    std::optional<int64_t> parts = takeFromSchedule(kernel, &Schedule::parts);
    if (!parts || *parts == 1)
      return;
    cleanUp(kernel);
    if (failed(LoopNest::of(kernel)) ||
        failed(RowSplitter(kernel, *parts).run()))
      return signalPassFailure();
    cleanUp(kernel);
  }
};
} // namespace
} // namespace mlir::fa4::tile
