// Decides how attention multiplies its operands, and launches its kernel.

#include "AttentionKernel.h"
#include "Launch.h"
#include "Tilings.h"
#include "fa4/Schedules/ScheduleTable.h"

using namespace mlir;
using namespace mlir::fa4;

/// A wider O leaves no registers for the second accumulator that a chip with
/// short FP8 sums needs.
constexpr int64_t kMaxTwiceAccumulatedDim = 128;

namespace {
/// Q, K or V as it lies in memory.
struct Stored {
  explicit Stored(Value operand) : data(operand) {
    if (auto dequantize = operand.getDefiningOp<DequantizeOp>()) {
      format = &getInfo(dequantize.getFormat());
      data = dequantize.getCodes();
      scales = dequantize.getScales();
      globalScale = dequantize.getGlobalScale();
    }
  }

  bool isFp8() const { return format && format->format == QuantFormat::FP8; }

  const FormatInfo *format = nullptr;
  Value data, scales, globalScale;
  /// Whether the kernel makes 16-bit floats of its codes.
  bool isWidened = false;
};
} // namespace

static AttentionProblem chooseProducts(AttentionOp op, const Chip &chip,
                                       Stored &q, Stored &k, Stored &v) {
  bool nativeQk =
      q.format && q.format == k.format && (q.isFp8() || chip.hasScaledMma);
  bool fp8Pv = q.format && k.format && v.isFp8() && !op.getWideP() &&
               (chip.sumsFp8InF32 || op.getDimV() <= kMaxTwiceAccumulatedDim);
  q.isWidened = q.format && !nativeQk;
  k.isWidened = k.format && !nativeQk;
  v.isWidened = v.format && !fp8Pv;

  AttentionProblem problem{};
  problem.dim = op.getDim();
  problem.dimV = op.getDimV();
  problem.causal = op.getCausal();
  for (const Stored *operand : {&q, &k, &v}) {
    problem.widens |= operand->isWidened;
    problem.widensFp8 |= operand->isWidened && operand->format->codeBits == 8;
  }
  problem.fp8Qk = nativeQk && q.isFp8();
  problem.scaledQk = nativeQk && !q.isFp8();
  problem.fp8Pv = fp8Pv;
  problem.keyTerm = static_cast<bool>(op.getKeyTerm());
  return problem;
}

static OperandViews addOperand(Launch &launch, const Stored &operand,
                               StringRef name, const Size &batch,
                               const Size &tokens, const Size &heads) {
  auto add = [&](Value tensor, const Twine &label) {
    HostBuilder &host = launch.host;
    for (auto [axis, size, what] :
         {std::tuple(AttentionOp::kBatchAxis, &batch, "'s batch"),
          {AttentionOp::kTokenAxis, &tokens, "'s length"},
          {AttentionOp::kHeadAxis, &heads, "'s heads"}}) {
      std::string own = (label + what).str();
      if (own != size->name)
        host.require(host.size(tensor, axis, own), *size);
    }
    return launch.addInput(tensor);
  };
  OperandViews views;
  views.isWidened = operand.isWidened;
  views.data = add(operand.data, name);
  if (operand.scales)
    views.scales = add(operand.scales, name + ".scales");
  if (operand.globalScale && tile::getTileType(operand.globalScale).getRank())
    launch.host.require(operand.globalScale, (name + ".global_scale").str(),
                        {batch, heads});
  views.globalScale = launch.addInput(operand.globalScale);
  return views;
}

LogicalResult fa4::tileAttention(AttentionOp op, const Chip &chip,
                                 SymbolTable &kernels) {
  if (op.getQkFormat())
    return op.emitOpError("has a qk_format; run fa4-calibrate first");
  Stored q(op.getQuery()), k(op.getKey()), v(op.getValue());
  tile::Schedule schedule = lookupAttentionSchedule(
      op.getContext(), chip, chooseProducts(op, chip, q, k, v));
  if (failed(amendSchedule(op, schedule)))
    return failure();
  int64_t rows = *std::exchange(schedule.rows, std::nullopt);
  int64_t keysPerTile = *std::exchange(schedule.keys, std::nullopt);

  Launch launch(op, "attention", kernels);
  HostBuilder &host = launch.host;
  Size batch = host.size(q.data, AttentionOp::kBatchAxis, "q's batch");
  Size queries = host.size(q.data, AttentionOp::kTokenAxis, "q's length");
  Size keys = host.size(k.data, AttentionOp::kTokenAxis, "k's length");
  Size heads{host.index(op.getHeads()), "the heads"};
  Size kvHeads{host.index(op.getKvHeads()), "the kv_heads"};

  AttentionViews views;
  views.query = addOperand(launch, q, "q", batch, queries, heads);
  views.key = addOperand(launch, k, "k", batch, keys, kvHeads);
  views.value = addOperand(launch, v, "v", batch, keys, kvHeads);
  if (op.getKeyTerm()) {
    host.require(op.getKeyTerm(), "key_term", {batch, heads, keys});
    views.keyTerm = launch.addInput(op.getKeyTerm());
  }
  // What a whole row shares shows only in its LSE.
  bool needsLse = op.getLse() && !op.getLse().use_empty();
  if (op.getQueryTerm() && needsLse) {
    host.require(op.getQueryTerm(), "query_term", {batch, heads, queries});
    views.queryTerm = launch.addInput(op.getQueryTerm());
  }
  views.output = launch.addOutput(op.getOutput().getType(), "the output",
                                  {batch, queries});
  if (needsLse)
    views.lse =
        launch.addOutput(op.getLse().getType(), "lse", {batch, heads, queries});
  buildAttentionKernel(launch.b, op, views, rows, keysPerTile);

  Value tiles =
      host.createOrFold<arith::CeilDivUIOp>(queries.value, host.index(rows));
  Value allHeads = host.createOrFold<arith::MulIOp>(batch.value, heads.value);
  host::LaunchOp launched = launch.finish(
      host.createOrFold<arith::MulIOp>(allHeads, tiles), schedule);
  for (auto [from, to] : llvm::zip(op.getResults(), launched.getResults()))
    from.replaceAllUsesWith(to);
  op.erase();
  return success();
}
