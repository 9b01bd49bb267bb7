#include "AttentionOperands.h"

using namespace mlir;
using namespace mlir::fa4;

Stored::Stored(Value operand) : data(operand) {
  if (auto dequantize = operand.getDefiningOp<DequantizeOp>()) {
    format = &getInfo(dequantize.getFormat());
    data = dequantize.getCodes();
    scales = dequantize.getScales();
    globalScale = dequantize.getGlobalScale();
    isInterleaved = dequantize.isInterleaved();
  }
}

int64_t Stored::countRowBytes() const {
  int64_t bits = 0;
  for (Value part : {data, scales})
    if (part)
      bits += tile::getTileType(part).getShape().back() *
              tile::getTileType(part).getElementTypeBitWidth();
  return bits / 8;
}

/// The sizes of the axes before the last, named for errors.
static SmallVector<Size> getSizes(HostBuilder &host, Value tensor,
                                  const Twine &name, bool isPaged) {
  SmallVector<StringRef> axes = {"'s batch", "'s length", "'s heads"};
  if (isPaged)
    axes = {"'s pages", "'s page size", "'s heads"};
  else if (tile::getTileType(tensor).getRank() == 3)
    axes = {"'s tokens", "'s heads"};
  SmallVector<Size> sizes;
  for (auto [axis, what] : llvm::enumerate(axes))
    sizes.push_back(host.size(tensor, static_cast<int64_t>(axis), name + what));
  return sizes;
}

static void check(HostBuilder &host, const Stored &operand, StringRef name,
                  ArrayRef<Size> expected, bool isPaged) {
  auto checkPart = [&](Value tensor, const Twine &label) {
    for (auto [own, size] :
         llvm::zip(getSizes(host, tensor, label, isPaged), expected))
      if (own.name != size.name)
        host.require(own, size);
  };
  checkPart(operand.data, name);
  if (operand.scales)
    checkPart(operand.scales, name + ".scales");
  if (operand.hasScalePerHead())
    host.require(operand.globalScale, (name + ".global_scale").str(),
                 {expected.front(), expected.back()});
}

void AttentionOperands::findBatch(HostBuilder &host) {
  auto countSequences = [&](Value offsets, StringRef name) {
    Size size = host.size(offsets, 0, "the length of " + name);
    Value one = host.index(1);
    host.require(size, {host.createOrFold<arith::MaxUIOp>(size.value, one),
                        "at least the minimum"});
    return Size{host.createOrFold<arith::SubIOp>(size.value, one),
                (name + "'s batch").str()};
  };
  batch = op.getCuSeqlensQ()
              ? countSequences(op.getCuSeqlensQ(), "cu_seqlens_q")
              : host.size(q.data, AttentionOp::kBatchAxis, "q's batch");
  if (op.getCuSeqlensK())
    host.require(countSequences(op.getCuSeqlensK(), "cu_seqlens_k"), batch);
  if (op.getKvLengths())
    host.require(host.size(op.getKvLengths(), 0, "kv_lengths's batch"), batch);
  if (op.getPageTable())
    host.require(host.size(op.getPageTable(), 0, "page_table's batch"), batch);
}

AttentionOperands::AttentionOperands(AttentionOp op)
    : op(op), q(op.getQuery()), k(op.getKey()), v(op.getValue()) {
  HostBuilder host(op);
  findBatch(host);
  Size heads{host.index(op.getHeads()), "the heads"};
  tokens = getSizes(host, q.data, "q", /*isPaged=*/false);
  tokens.back() = heads;
  check(host, q, "q", tokens, /*isPaged=*/false);
  tokens.pop_back();
  rows = tokens;
  rows.insert(rows.end() - 1, heads);

  bool isPaged = static_cast<bool>(op.getPageTable());
  SmallVector<Size> cache = getSizes(host, k.data, "k", isPaged);
  cache.back() = {host.index(op.getKvHeads()), "the kv_heads"};
  if (!isPaged && !op.getCuSeqlensK())
    cache.front() = batch;
  check(host, k, "k", cache, isPaged);
  check(host, v, "v", cache, isPaged);
  const Size &keys = cache.end()[-2];
  capacity = keys.value;
  if (isPaged)
    capacity = host.createOrFold<arith::MulIOp>(
        host.size(op.getPageTable(), 1, "").value, capacity);

  if (op.getKeyTerm())
    host.require(op.getKeyTerm(), "key_term", {batch, heads, keys});
  if (op.getQueryTerm() && op.getLse() && !op.getLse().use_empty())
    host.require(op.getQueryTerm(), "query_term", rows);
}

AttentionViews AttentionOperands::addInputs(Launch &launch, Widening widening) {
  auto add = [&](const Stored &operand, bool isWidened) {
    return OperandViews{
        launch.addInput(operand.data), launch.addInput(operand.scales),
        launch.addInput(operand.globalScale), isWidened, operand.isInterleaved};
  };
  AttentionViews views;
  views.query = add(q, widening.query);
  views.key = add(k, widening.key);
  views.value = add(v, widening.value);
  views.index = {
      launch.addInput(op.getKvLengths()), launch.addInput(op.getPageTable()),
      launch.addInput(op.getCuSeqlensQ()), launch.addInput(op.getCuSeqlensK())};
  views.keyTerm = launch.addInput(op.getKeyTerm());
  return views;
}
