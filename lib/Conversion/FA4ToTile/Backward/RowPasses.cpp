// The passes before and after the gradients' kernel. Each thread has one query.

#include "Backward/Backward.h"

#include "Backward/OwnTile.h"
#include "Kernel/Functions.h"
#include "fa4/Dialect/FA4/Transforms/CoarseLse.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// A thread holds so many of its row's channels at a time.
constexpr int64_t kChunk = 32;

namespace {
class RowKernel {
public:
  RowKernel(const Backward &backward, StringRef job)
      : launch(backward.op, job, backward.kernels), b(launch.b),
        sequences(backward.sizes.sequences),
        offsets(launch.addInput(sequences.index.queryOffsets)) {}

  void findRows(Value tokens) {
    own = findOwnTile(b, tokens, offsets, kPaddedRows, sequences.heads);
    valid = b.sub(own.span.count, own.first);
    padded = {offsets ? b.i32(0) : own.batch, own.head,
              b.mul(own.number, kPaddedRows)};
  }

  /// For a tensor like the queries.
  TokenRows locate(int64_t channel) {
    TokenRows where = locateTokens(b, own.span, own.batch, own.first, own.head);
    where.indices.back() = b.i32(channel);
    return where;
  }

  host::LaunchOp finish() {
    Schedule schedule;
    schedule.roles =
        launch.makeSoleRole("rows", kPaddedRows, /*registers=*/168);
    return launch.finish(
        countOwnTiles(launch.host, sequences, kPaddedRows, sequences.heads),
        schedule);
  }

  Launch launch;
  ScalarBuilder &b;
  const SequenceOperands &sequences;
  Value offsets, valid;
  OwnTile own;
  /// The first row's indices in a padded tensor.
  SmallVector<Value> padded;
};
} // namespace

static Value loadChunk(RowKernel &kernel, StringRef name, Value view,
                       int64_t channel) {
  ScalarBuilder &b = kernel.b;
  ViewType stored = getViewType(view);
  int64_t width = std::min(kChunk, stored.getShape().back() - channel);
  auto type =
      RankedTensorType::get({kPaddedRows, width}, stored.getElementType());
  TokenRows where = kernel.locate(channel);
  Value chunk =
      LoadOp::create(b, type, (name + Twine(channel)).str(), view,
                     where.indices, where.axis, kernel.valid, /*aligned=*/true);
  if (stored.getElementType().isF32())
    return chunk;
  return ConvertOp::create(b, type.clone(b.getF32Type()), nullptr, chunk);
}

static Value multiplyRows(RowKernel &kernel, Value dout, Value output) {
  ScalarBuilder &b = kernel.b;
  auto type = RankedTensorType::get(kPaddedRows, b.getF32Type());
  Value sum;
  for (int64_t channel = 0; channel < getViewType(dout).getShape().back();
       channel += kChunk) {
    Value lhs = loadChunk(kernel, "dout", dout, channel);
    Value products = arith::MulFOp::create(
        b, lhs, loadChunk(kernel, "out", output, channel));
    Value own = ReduceOp::create(b, type, nullptr, ReduceKind::Add, products);
    sum = sum ? arith::AddFOp::create(b, sum, own) : own;
  }
  return sum;
}

static Value addPadded(RowKernel &kernel, int64_t dim = 0,
                       DqSums layout = DqSums::None) {
  HostBuilder &host = kernel.launch.host;
  const SequenceOperands &sequences = kernel.sequences;
  Value rows = host.createOrFold<arith::MulIOp>(
      sequences.countRowTiles(host, kPaddedRows), host.index(kPaddedRows));
  SmallVector<Size> sizes = {
      {kernel.offsets ? host.index(1) : sequences.batch.value, ""},
      {host.index(sequences.heads), ""},
      {rows, ""}};
  if (layout != DqSums::None)
    sizes.insert(sizes.end() - (layout == DqSums::ByChannel ? 1 : 0),
                 {host.index(dim), ""});
  auto type = RankedTensorType::get(
      SmallVector<int64_t>(sizes.size(), ShapedType::kDynamic),
      host.getF32Type());
  return kernel.launch.addOutput(type, "", sizes);
}

static Value addCoarseFlags(RowKernel &kernel) {
  HostBuilder &host = kernel.launch.host;
  const SequenceOperands &sequences = kernel.sequences;
  Value one = host.index(1);
  Size sizes[] = {{kernel.offsets ? one : sequences.batch.value, ""},
                  {host.index(sequences.heads), ""},
                  {host.createOrFold<arith::AddIOp>(
                       sequences.countRowTiles(host, kPaddedRows), one),
                   ""}};
  auto type = RankedTensorType::get(
      SmallVector<int64_t>(3, ShapedType::kDynamic), host.getF32Type());
  return kernel.launch.addOutput(type, "", sizes);
}

static void flagCoarse(RowKernel &kernel, AttentionBackwardOp op, Value lses,
                       Value view) {
  ScalarBuilder &b = kernel.b;
  Value flags = buildMap(b, kPaddedRows, lses, [&](ArrayRef<Value> x, Value) {
    return b.select(isCoarse(b, op, x[0]), b.f32(1), b.f32(0));
  });
  Value zero = b.i32(0), own = b.add(kernel.own.number, 1);
  StoreMaxOp::create(b, "flag_any", flags, view, ValueRange{zero, zero, zero});
  StoreMaxOp::create(b, "flag_tile", flags, view,
                     ValueRange{kernel.padded[0], kernel.padded[1], own});
}

void fa4::launchPrePass(Backward &backward) {
  AttentionBackwardOp op = backward.op;
  RowKernel kernel(backward, "prepare");
  Launch &launch = kernel.launch;
  ScalarBuilder &b = kernel.b;
  Value dsinks = op.getDsinks();
  bool needsSinks = dsinks && !dsinks.use_empty();
  Value dout = launch.addInput(op.getDout());
  Value output = launch.addInput(op.getOutput());
  Value lses = launch.addInput(op.getLse()),
        dlses = launch.addInput(op.getDlse());
  Value sinks = launch.addInput(needsSinks ? op.getSinks() : nullptr);
  SmallVector<Value> results = {addPadded(kernel), addPadded(kernel)};
  Value coarse = addCoarseFlags(kernel);
  if (sinks)
    results.push_back(addPadded(kernel));
  if (backward.dqSums != DqSums::None)
    addPadded(kernel, backward.function.forward.getDim(), backward.dqSums);

  kernel.findRows(dout);
  const OwnTile &own = kernel.own;
  // Rows in no sequence may hold anything, and their results stay zero.
  kernel.valid = b.select(b.less(own.batch, 0), 0, kernel.valid);
  auto loadRows = [&](StringRef name, Value view) -> Value {
    SmallVector<Value> indices = {own.batch, own.head, own.first};
    if (own.span.start)
      indices = {own.head, b.add(own.span.start, own.first)};
    return LoadOp::create(b, RankedTensorType::get(kPaddedRows, b.getF32Type()),
                          name, view, indices, getViewType(view).getRank() - 1,
                          kernel.valid);
  };
  Value lse = loadRows("lse", lses);
  Value delta = multiplyRows(kernel, dout, output);
  if (dlses)
    delta = arith::SubFOp::create(b, delta, loadRows("dlse", dlses));

  auto store = [&](size_t index,
                   function_ref<Value(Value lse, Value delta)> ofLiveRow,
                   double ofEmptyRow) {
    auto body = [&](ArrayRef<Value> x, Value) {
      Value isEmpty = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x[0],
                                            b.f32(-INFINITY));
      Value value = arith::NegFOp::create(b, ofLiveRow(x[0], x[1]));
      return b.select(isEmpty, b.f32(ofEmptyRow), value);
    };
    StoreOp::create(b, "store" + std::to_string(index),
                    buildMap(b, kPaddedRows, {lse, delta}, body),
                    results[index], kernel.padded, /*axis=*/2, kernel.valid);
  };
  auto rebase = [&](Value lse, Value) {
    return b.createOrFold<arith::MulFOp>(lse, b.f32(llvm::numbers::log2e));
  };
  store(0, rebase, -INFINITY);
  store(1, [](Value, Value delta) { return delta; }, 0);
  auto weighBySink = [&](Value lse, Value delta) -> Value {
    Value sink = LoadScalarOp::create(b, sinks, own.head);
    Value weight = math::ExpOp::create(b, arith::SubFOp::create(b, sink, lse));
    return arith::MulFOp::create(b, weight, delta);
  };
  if (sinks)
    store(2, weighBySink, 0);
  flagCoarse(kernel, op, lse, coarse);

  host::LaunchOp prepared = kernel.finish();
  prepared.setCleared(true);
  backward.lses = prepared.getResult(0);
  backward.deltas = prepared.getResult(1);
  backward.coarse = prepared.getResult(2);
  if (sinks)
    backward.sinkTerms = prepared.getResult(3);
  if (backward.dqSums != DqSums::None)
    backward.sums = prepared.getResults().back();
}

Value fa4::launchPostPass(const Backward &backward) {
  AttentionBackwardOp op = backward.op;
  RowKernel kernel(backward, "round");
  ScalarBuilder &b = kernel.b;
  Value sums = kernel.launch.addInput(backward.sums);
  Value scale =
      loadScale(b, backward, kernel.launch.addInput(backward.function.scale));
  RankedTensorType type = op.getQuery().getType();
  Value dq = kernel.launch.addOutput(type, "dq", backward.sizes.tokens);
  kernel.findRows(dq);

  ArrayRef<Value> at = kernel.padded;
  Value rows = IotaOp::create(
      b, RankedTensorType::get(kPaddedRows, b.getI32Type()), at[2]);
  for (int64_t first = 0; first < type.getShape().back(); first += kChunk) {
    int64_t shape[] = {kPaddedRows,
                       std::min(kChunk, type.getShape().back() - first)};
    std::string suffix = std::to_string(first);
    auto readAcross = [&](ArrayRef<Value> x, Value column) -> Value {
      Value indices[] = {at[0], at[1], b.add(column, first), x[0]};
      return LoadScalarOp::create(b, sums, indices, b.f32(0));
    };
    Value chunk;
    if (backward.dqSums == DqSums::ByChannel)
      chunk = buildMap(b, shape, rows, readAcross, "load" + suffix);
    else
      chunk =
          LoadOp::create(b, type.clone(shape, b.getF32Type()), "load" + suffix,
                         sums, ValueRange{at[0], at[1], at[2], b.i32(first)},
                         /*axis=*/2, /*valid=*/nullptr, /*aligned=*/true);
    chunk = arith::MulFOp::create(
        b, chunk, BroadcastOp::create(b, chunk.getType(), scale));
    chunk = ConvertOp::create(b, type.clone(shape), nullptr, chunk);
    TokenRows where = kernel.locate(first);
    StoreOp::create(b, "store" + suffix, chunk, dq, where.indices, where.axis,
                    kernel.valid,
                    /*aligned=*/true);
  }
  return kernel.finish().getResult(0);
}
