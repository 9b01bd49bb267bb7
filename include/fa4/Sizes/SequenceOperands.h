// The operands that tell an op's sequences apart, and the sizes that follow.

#ifndef FA4_SIZES_SEQUENCEOPERANDS_H
#define FA4_SIZES_SEQUENCEOPERANDS_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Sizes/HostBuilder.h"

namespace mlir::fa4 {

/// Tensors on the host, or a kernel's views of them. Each may be null.
struct IndexOperands {
  Value kvLengths, pageTable, queryOffsets, keyOffsets;
  /// The `kvLengths` of keys that stand as queries.
  Value queryLengths = nullptr;
};

/// Varlen tokens are cut into tiles of `rows` that stay within a sequence. The
/// first of sequence s is number `start / rows + s + 1`, which leaves a few
/// tiles empty but takes no running sum. There are so many more than
/// `total / rows + batch`.
constexpr int64_t kSpareTiles = 2;

struct SequenceOperands {
  /// Builds the sizes before `op`. `query` and `key` are as they lie in memory.
  template <typename Op>
  SequenceOperands(Op op, Value query, Value key)
      : query(query), key(key), index{op.getKvLengths(), op.getPageTable(),
                                      op.getCuSeqlensQ(), op.getCuSeqlensK()},
        heads(op.getHeads()) {
    findSizes(op);
  }

  /// Builds, before `op`, the checks that the index operands agree with those
  /// sizes, and that a mask or a `score_mod` can index them.
  void requireAgreement(Operation *op) const;
  /// The same for a tensor that broadcasts to the scores. It may be null.
  void requireBroadcast(HostBuilder &host, Value tensor, StringRef name) const;
  /// The same for a result of `fa4.classify`.
  void requireTileMap(HostBuilder &host, Value map) const;

  /// With the keys as its queries. There are no pages.
  SequenceOperands transposed() const;

  /// Whether sequences have lengths of their own.
  bool isRagged() const {
    return index.queryOffsets || index.kvLengths || index.keyOffsets ||
           index.queryLengths;
  }

  /// How many tiles of `rows` queries a sequence has or, for varlen queries,
  /// how many all have with the spare ones.
  Value countRowTiles(HostBuilder &host, int64_t rows) const;

  Value query, key;
  IndexOperands index;
  int64_t heads;
  /// For varlen queries, `queries` counts those of all sequences. `capacity` is
  /// the most keys that a sequence can have.
  Size batch, queries, capacity;

private:
  void findSizes(Operation *op);
  /// Masks are solved, and traced from Python, for indices up to a limit.
  void limitTokens(HostBuilder &host) const;
};

} // namespace mlir::fa4

#endif // FA4_SIZES_SEQUENCEOPERANDS_H
