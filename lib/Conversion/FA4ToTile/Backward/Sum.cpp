// Sums a tensor along some axes, in a fixed order. Lanes run along memory: each
// has its own result, unless the last axis is summed and a warp shares one.

#include "Backward/Backward.h"

#include "Kernel/Functions.h"
#include "fa4/Target/Chip.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

constexpr int64_t kRows = kWarpGroupThreads;

/// Sets the indices along `axes` from their combined `number`, and gives
/// whether there is such an element.
static Value unravel(ScalarBuilder &b, Value number, Value view,
                     ArrayRef<int64_t> axes, MutableArrayRef<Value> indices) {
  for (int64_t axis : llvm::reverse(axes)) {
    Value extent = b.max(Value(ExtentOp::create(b, view, axis)), 1);
    indices[axis] = b.rem(number, extent);
    number = b.div(number, extent);
  }
  return b.equal(number, 0);
}

Value fa4::launchSum(Operation *op, Value source, RankedTensorType type,
                     ArrayRef<int64_t> axes, ArrayRef<Size> sizes,
                     SymbolTable &kernels) {
  int64_t rank = getTileType(source).getRank();
  SmallVector<int64_t> kept;
  for (auto [axis, size] : llvm::zip(axes, type.getShape()))
    if (size != 1)
      kept.push_back(axis);
  auto summed = llvm::filter_to_vector(llvm::seq(rank), [&](int64_t axis) {
    return !llvm::is_contained(kept, axis);
  });
  int64_t sharing = llvm::is_contained(kept, rank - 1) ? 1 : kWarpThreads;

  Launch launch(op, "sum", kernels);
  ScalarBuilder &b = launch.b;
  Value input = launch.addInput(source);
  Value output = launch.addOutput(type, "the gradient", sizes);
  auto rowsType = RankedTensorType::get(kRows, b.getI32Type());
  Value zero = b.i32(0), one = b.i32(1), terms = one;
  Value firstResult = b.mul(Value(WorkItemOp::create(b)), kRows / sharing);
  Value rows = IotaOp::create(b, rowsType, zero);
  auto locate = [&](Value row, SmallVectorImpl<Value> &indices) {
    indices.assign(rank, zero);
    return unravel(b, b.add(firstResult, b.div(row, sharing)), input, kept,
                   indices);
  };

  for (int64_t axis : summed)
    terms = b.mul(Value(ExtentOp::create(b, input, axis)), terms);
  Value none = BroadcastOp::create(b, rowsType.clone(b.getF32Type()), b.f32(0));
  Value steps = TripCountOp::create(b, b.ceilDiv(terms, sharing));
  auto loop = scf::ForOp::create(b, zero, steps, one, none);
  b.setInsertionPointToStart(loop.getBody());
  auto add = [&](ArrayRef<Value> x, Value) -> Value {
    SmallVector<Value> indices;
    locate(x[0], indices);
    Value term =
        b.add(b.mul(loop.getInductionVar(), sharing), b.rem(x[0], sharing));
    Value exists = unravel(b, term, input, summed, indices);
    indices[0] = b.select(exists, indices[0], -1);
    return arith::AddFOp::create(
        b, x[1], LoadScalarOp::create(b, input, indices, b.f32(0)));
  };
  scf::YieldOp::create(
      b, buildMap(b, kRows, {rows, loop.getRegionIterArg(0)}, add, "add"));
  b.setInsertionPointAfter(loop);

  Value total = ReduceRowsOp::create(b, ReduceKind::Add, loop.getResult(0),
                                     b.i32(sharing));
  auto round = [&](ArrayRef<Value> x, Value) -> Value {
    Type element = type.getElementType();
    return element.isF32() ? x[0] : arith::TruncFOp::create(b, element, x[0]);
  };
  total = buildMap(b, kRows, total, round);
  auto indices = llvm::map_to_vector(axes, [&](int64_t axis) {
    return buildMap(b, kRows, rows, [&](ArrayRef<Value> x, Value) {
      SmallVector<Value> own;
      Value exists = locate(x[0], own);
      Value writes = b.bitAnd(exists, b.equal(b.rem(x[0], sharing), 0));
      return b.select(writes, own[axis], -1);
    });
  });
  ScatterOp::create(b, "store", total, output, indices);

  HostBuilder &host = launch.host;
  Value results = host.index(1);
  for (const Size &size : sizes)
    results = host.createOrFold<arith::MulIOp>(size.value, results);
  Schedule schedule;
  schedule.roles = launch.makeSoleRole("sum", kRows, /*registers=*/64);
  Value items = host.createOrFold<arith::CeilDivUIOp>(
      results, host.index(kRows / sharing));
  return launch.finish(items, schedule).getResult(0);
}
