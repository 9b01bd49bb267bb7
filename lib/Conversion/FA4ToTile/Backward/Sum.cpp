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
/// So many loads of a thread wait for memory together.
constexpr int64_t kTermsPerStep = 8;

namespace {
struct Axis {
  /// Its number in the source, or none.
  std::optional<int64_t> source;
  Value extent;
};
} // namespace

/// Gives the indices along `axes` from their combined `number`, and sets them
/// in `indices` too. `number` is left as zero if there is such an element.
static SmallVector<Value> unravel(ScalarBuilder &b, Value &number,
                                  ArrayRef<Axis> axes,
                                  MutableArrayRef<Value> indices) {
  SmallVector<Value> own;
  for (const Axis &axis : llvm::reverse(axes)) {
    Value extent = b.max(axis.extent, 1);
    own.insert(own.begin(), b.rem(number, extent));
    number = b.div(number, extent);
    if (axis.source)
      indices[*axis.source] = own.front();
  }
  return own;
}

Value fa4::launchSum(Operation *op, Value source, Value like,
                     ArrayRef<std::optional<int64_t>> axes,
                     SymbolTable &kernels) {
  Launch launch(op, "sum", kernels);
  ScalarBuilder &b = launch.b;
  HostBuilder &host = launch.host;
  SmallVector<Size> sizes = getSizes(host, like);
  Value input = launch.addInput(source);
  Value output = launch.addOutput(like.getType(), "the gradient", sizes);
  int64_t rank = getTileType(source).getRank();
  SmallVector<Axis> kept, summed;
  for (auto [own, axis] : llvm::enumerate(axes))
    kept.push_back({axis, ExtentOp::create(b, output, own)});
  Value zero = b.i32(0), one = b.i32(1), terms = one;
  for (int64_t axis : llvm::seq(rank)) {
    if (llvm::is_contained(axes, axis))
      continue;
    summed.push_back({axis, ExtentOp::create(b, input, axis)});
    terms = b.mul(summed.back().extent, terms);
  }
  int64_t sharing = llvm::is_contained(axes, rank - 1) ? 1 : kWarpThreads;
  int64_t perStep = summed.empty() || sharing == 1 ? 1 : kTermsPerStep;

  auto rowsType = RankedTensorType::get(kRows, b.getI32Type());
  Value firstResult = b.mul(Value(WorkItemOp::create(b)), kRows / sharing);
  Value rows = IotaOp::create(b, rowsType, zero);
  auto findResult = [&](Value row) {
    return b.add(firstResult, b.div(row, sharing));
  };

  Value none = BroadcastOp::create(b, rowsType.clone(b.getF32Type()), b.f32(0));
  Value steps = TripCountOp::create(b, b.ceilDiv(terms, sharing * perStep));
  auto loop = scf::ForOp::create(b, zero, steps, one, none);
  b.setInsertionPointToStart(loop.getBody());
  auto add = [&](ArrayRef<Value> x, Value) {
    SmallVector<Value> indices(rank, zero);
    Value result = findResult(x[0]), sum = x[1];
    unravel(b, result, kept, indices);
    for (int64_t i : llvm::seq(perStep)) {
      Value step = b.add(b.mul(loop.getInductionVar(), perStep), i);
      Value term = b.add(b.mul(step, sharing), b.rem(x[0], sharing));
      unravel(b, term, summed, indices);
      Value own = LoadScalarOp::create(b, input, indices, b.f32(0));
      sum = arith::AddFOp::create(b, sum,
                                  b.select(b.equal(term, 0), own, b.f32(0)));
    }
    return sum;
  };
  scf::YieldOp::create(
      b, buildMap(b, kRows, {rows, loop.getRegionIterArg(0)}, add, "add"));
  b.setInsertionPointAfter(loop);

  Value total = ReduceRowsOp::create(b, ReduceKind::Add, loop.getResult(0),
                                     b.i32(sharing));
  auto round = [&](ArrayRef<Value> x, Value) -> Value {
    Type element = getTileType(like).getElementType();
    return element.isF32() ? x[0] : arith::TruncFOp::create(b, element, x[0]);
  };
  total = buildMap(b, kRows, total, round);
  auto indices = llvm::map_to_vector(llvm::seq(axes.size()), [&](size_t axis) {
    return buildMap(b, kRows, rows, [&](ArrayRef<Value> x, Value) {
      SmallVector<Value> unused(rank);
      Value result = findResult(x[0]);
      Value index = unravel(b, result, kept, unused)[axis];
      return b.select(b.equal(b.bitOr(result, b.rem(x[0], sharing)), 0), index,
                      -1);
    });
  });
  ScatterOp::create(b, "store", total, output, indices);

  Value results = host.index(1);
  for (const Size &size : sizes)
    results = host.mul(size.value, results);
  Schedule schedule;
  schedule.roles = launch.makeSoleRole("sum", kRows, /*registers=*/64);
  return launch.finish(host.ceilDiv(results, kRows / sharing), schedule)
      .getResult(0);
}
