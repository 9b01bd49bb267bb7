#include "fa4/Sizes/SequenceOperands.h"

#include "fa4/Dialect/FA4/Analysis/Ranges.h"

using namespace mlir;
using namespace mlir::fa4;

static Size countSequences(HostBuilder &host, Value offsets, StringRef name) {
  Value entries = host.size(offsets, 0, "").value;
  return {host.createOrFold<arith::SubIOp>(entries, host.index(1)),
          (name + "'s batch").str()};
}

void SequenceOperands::findSizes(Operation *op) {
  HostBuilder host(op);
  batch = index.queryOffsets
              ? countSequences(host, index.queryOffsets, "cu_seqlens_q")
              : host.size(query, 0, "q's batch");
  queries = host.size(query, index.queryOffsets ? 0 : 1, "q's length");
  capacity = host.size(key, index.keyOffsets ? 0 : 1, "k's length");
  if (index.pageTable)
    capacity.value = host.createOrFold<arith::MulIOp>(
        host.size(index.pageTable, 1, "").value, capacity.value);
}

void SequenceOperands::requireAgreement(Operation *op) const {
  HostBuilder host(op);
  auto requireEntries = [&](Value offsets, StringRef name) {
    Size size = host.size(offsets, 0, "the length of " + name);
    host.require(size, {host.atLeastOne(size.value), "at least the minimum"});
  };
  if (index.queryOffsets)
    requireEntries(index.queryOffsets, "cu_seqlens_q");
  if (index.keyOffsets) {
    requireEntries(index.keyOffsets, "cu_seqlens_k");
    host.require(countSequences(host, index.keyOffsets, "cu_seqlens_k"), batch);
  }
  if (index.kvLengths)
    host.require(host.size(index.kvLengths, 0, "kv_lengths's batch"), batch);
  if (index.pageTable)
    host.require(host.size(index.pageTable, 0, "page_table's batch"), batch);
  auto attention = dyn_cast<AttentionOp>(op);
  if (op->getNumRegions() > 0 || (attention && attention.hasWindow()))
    limitTokens(host);
}

void SequenceOperands::limitTokens(HostBuilder &host) const {
  Size keys = capacity;
  if (index.pageTable)
    keys.name = "the room in page_table";
  for (const Size &size : {queries, keys})
    host.require(size, {host.createOrFold<arith::MinUIOp>(
                            size.value, host.index(kMaxTokens)),
                        "at most the limit of a mask or a score_mod"});
}

void SequenceOperands::requireBroadcast(HostBuilder &host, Value tensor,
                                        StringRef name) const {
  if (!tensor)
    return;
  // Only the device knows how long a packed or a paged sequence is.
  Size sizes[] = {batch,
                  {host.index(heads), "the heads"},
                  index.queryOffsets ? Size() : queries,
                  index.keyOffsets || index.pageTable ? Size() : capacity};
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  for (auto [axis, size] :
       llvm::enumerate(ArrayRef(sizes).take_back(shape.size())))
    if (size.value && shape[axis] != 1)
      host.require(host.size(tensor, static_cast<int64_t>(axis),
                             "axis " + Twine(axis) + " of " + name),
                   size);
}

SequenceOperands SequenceOperands::transposed() const {
  SequenceOperands other = *this;
  std::swap(other.query, other.key);
  std::swap(other.index.queryOffsets, other.index.keyOffsets);
  std::swap(other.index.kvLengths, other.index.queryLengths);
  std::swap(other.queries, other.capacity);
  return other;
}

Value SequenceOperands::countRowTiles(HostBuilder &host, int64_t rows) const {
  if (!index.queryOffsets)
    return host.createOrFold<arith::CeilDivUIOp>(queries.value,
                                                 host.index(rows));
  Value whole =
      host.createOrFold<arith::DivUIOp>(queries.value, host.index(rows));
  return host.createOrFold<arith::AddIOp>(
      whole,
      host.createOrFold<arith::AddIOp>(batch.value, host.index(kSpareTiles)));
}

void SequenceOperands::requireTileMap(HostBuilder &host, Value map) const {
  constexpr int64_t kBlock = ClassifyOp::kBlock;
  Size expected[] = {
      batch,
      {host.index(heads), "the heads"},
      {countRowTiles(host, kBlock), "the blocks of queries"},
      {host.ceilDiv(capacity.value, kBlock), "the blocks of keys"}};
  for (int64_t axis : {0, 1}) {
    Value own = host.size(map, axis, "").value, &size = expected[axis].value;
    Value isShared = host.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq,
                                                      own, host.index(1));
    size = host.createOrFold<arith::SelectOp>(isShared, own, size);
  }
  host.require(map, "tile_map", expected);
}
