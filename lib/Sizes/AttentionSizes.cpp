#include "fa4/Sizes/AttentionSizes.h"

#include "fa4/Dialect/FA4/Analysis/Stored.h"

using namespace mlir;
using namespace mlir::fa4;

/// The sizes of the axes before the last, named for errors.
static SmallVector<Size> getSizes(HostBuilder &host, Value tensor,
                                  const Twine &name, bool isPaged) {
  SmallVector<StringRef> axes = {"'s batch", "'s length", "'s heads"};
  if (isPaged)
    axes = {"'s pages", "'s page size", "'s heads"};
  else if (cast<ShapedType>(tensor.getType()).getRank() == 3)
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
    host.require(
        operand.globalScale, (name + ".global_scale").str(),
        llvm::map_to_vector(getScaledAxes(operand.globalScale, operand.data),
                            [&](unsigned axis) { return expected[axis]; }));
}

AttentionSizes::AttentionSizes(AttentionOp op)
    : sequences(op, Stored::behind(op.getQuery()).data,
                Stored::behind(op.getKey()).data) {
  Stored q = Stored::behind(op.getQuery()), k = Stored::behind(op.getKey()),
         v = Stored::behind(op.getValue());
  sequences.requireAgreement(op);
  HostBuilder host(op);
  sequences.requireBroadcast(host, op.getBias(), "bias");
  sequences.requireBroadcast(host, op.getMask(), "mask");
  const Size &batch = sequences.batch;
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
  if (Value tail = op.getKeyTail())
    check(host, Stored(tail, /*isInterleaved=*/false), "key_tail", cache,
          isPaged);
  if (Value indices = op.getKeyIndices())
    host.require(indices, "key_indices", tokens);

  for (auto [name, descale] : {std::pair("q_descale", op.getQDescale()),
                               {"k_descale", op.getKDescale()},
                               {"v_descale", op.getVDescale()}})
    if (descale)
      host.require(descale, name, batch);
  if (op.getKeyTerm())
    host.require(op.getKeyTerm(), "key_term",
                 {batch, heads, sequences.capacity});
  if (op.getQueryTerm())
    host.require(op.getQueryTerm(), "query_term", rows);
}
