#include "Kernel/Threads.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

Threads::Threads(Launch &launch) : launch(launch), b(launch.b) {
  b.createBlock(&ThreadsOp::create(b).getRegion());
  id = ThreadIdOp::create(b, b.getI32Type());
}

Threads::Values Threads::loop(Value first, Value end, int64_t step,
                              const Values &state,
                              function_ref<Values(Value, ValueRange)> body) {
  // A `fa4_tile.map` can be built only in a loop that exists already.
  auto op = scf::ForOp::create(b, first, end, b.i32(step), state);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.getBody());
  scf::YieldOp::create(b, body(op.getInductionVar(), op.getRegionIterArgs()));
  return op.getResults();
}

Threads::Values
Threads::forEachBlock(Value end, const Values &state,
                      function_ref<Values(Value, ValueRange)> body) {
  return loop(b.i32(0), end, kCount, state, body);
}

ScanOp Threads::sum(Value value, bool inWarp) {
  return ScanOp::create(b, ReduceKind::Add, value, inWarp);
}

ScanOp Threads::max(Value value) {
  return ScanOp::create(b, ReduceKind::Max, value, /*in_warp=*/false);
}

Threads::Values Threads::getIndices(ArrayRef<ScalarBuilder::Int> indices) {
  return llvm::map_to_vector(indices,
                             [&](ScalarBuilder::Int i) { return b.i32(i); });
}

Value Threads::read(Value view, ArrayRef<ScalarBuilder::Int> indices) {
  return ReadScalarOp::create(b, view, getIndices(indices));
}

void Threads::write(Value value, Value view,
                    ArrayRef<ScalarBuilder::Int> indices) {
  WriteScalarOp::create(b, value, view, getIndices(indices));
}

host::LaunchOp Threads::finish(Value needed) {
  Schedule schedule;
  schedule.roles = launch.makeSoleRole("threads", kCount, /*registers=*/96);
  return launch.finish(launch.host.min(needed, 1), schedule);
}
