// How a kernel finds a sequence's tokens from the index tensors. Whatever those
// hold, it finds only tokens that exist.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_SEQUENCES_SEQUENCES_H
#define FA4_LIB_CONVERSION_FA4TOTILE_SEQUENCES_SEQUENCES_H

#include "Kernel/Launch.h"
#include "fa4/Sizes/SequenceOperands.h"

namespace mlir::fa4 {

/// Gives the kernel's views of the index operands.
IndexOperands addIndexInputs(Launch &launch, const IndexOperands &tensors);

/// The queries or the keys of one sequence.
struct Span {
  /// Null unless they are packed.
  Value start;
  Value count;
};

/// Sequence `batch` of `total` packed tokens. Those before the first sequence
/// count as sequence -1, and those after the last as one more.
Span findPacked(ScalarBuilder &b, Value offsets, Value total, Value batch);

/// Whether `batch` is a sequence of the caller's, and not one of those two.
Value isSequence(ScalarBuilder &b, Value offsets, Value batch);

/// A tile of varlen tokens, numbered as `kSpareTiles` explains. The offsets
/// must not decrease.
struct PackedTile {
  Value batch;
  Span span;
  /// Within the sequence.
  Value index;
};
PackedTile findPackedTile(ScalarBuilder &b, Value offsets, Value total,
                          Value tile, int64_t rows);

/// The number of the tile of `rows` that holds a query of the sequence `batch`:
/// as above if `span` is packed, and otherwise within the sequence.
Value numberRowTile(ScalarBuilder &b, const Span &span, Value batch,
                    Value query, int64_t rows);

/// The most keys that any sequence can have in `keys`.
Value getCapacity(ScalarBuilder &b, const IndexOperands &views, Value keys);

/// The keys of sequence `batch`, which must be one of the caller's or -1.
Span findKeys(ScalarBuilder &b, const IndexOperands &views, Value keys,
              Value batch);

/// What `lengths`, which may be null, leave of the span of sequence `batch`.
Span cutShort(ScalarBuilder &b, Span span, Value lengths, Value batch);

/// Where adjacent tokens of one head lie, as `fa4_tile.load` takes it.
struct TokenRows {
  SmallVector<Value> indices, pieces;
  int64_t axis;
  /// For each piece in a page, whether there is no such page.
  SmallVector<Value> missing;
  /// The page table if each row is looked up in it, and otherwise null.
  Value table = nullptr;
  /// If the tokens are not adjacent, each one's number in its sequence, or -1.
  /// `indices` are then row vectors too.
  Value gathered = nullptr;
};

TokenRows locateTokens(ScalarBuilder &b, const Span &span, Value batch,
                       Value first, Value head);

/// `first` is a multiple of `count`.
TokenRows locatePages(ScalarBuilder &b, Value table, Value cache, Value batch,
                      Value first, int64_t count, Value head);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_SEQUENCES_SEQUENCES_H
