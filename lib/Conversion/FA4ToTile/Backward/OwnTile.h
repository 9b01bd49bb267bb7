// The tile of queries, or of keys, that a work item of the backward pass keeps.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_OWNTILE_H
#define FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_OWNTILE_H

#include "Sequences/Sequences.h"

namespace mlir::fa4 {

struct OwnTile {
  /// -1 for packed rows that are in no sequence.
  Value batch;
  Value head, first;
  Span span;
  /// Which tile of its sequence it is or, if they are packed, of all.
  Value number;
  /// Which of how many shares of the tile's work the item has, if that is
  /// split.
  Value split = nullptr, splits = nullptr;
  /// Whether it visits its tiles without a mask from the first to the last.
  /// Null stands for false.
  Value ascends = nullptr;
};

/// Which of a head's tiles are likely to take longest.
enum class Longest : uint8_t { None, First, Last };

/// Work items go by tile, then by head, and then by sequence. So many adjacent
/// ones get the same tile `together`.
OwnTile findOwnTile(ScalarBuilder &b, Value tokens, Value offsets, int64_t rows,
                    ScalarBuilder::Int heads, Longest longest = Longest::None,
                    int64_t together = 1);
/// The tile of this number among packed tokens.
OwnTile findOwnPackedTile(ScalarBuilder &b, Value tokens, Value offsets,
                          int64_t rows, Value number, Value head);
Value countOwnTiles(HostBuilder &host, const SequenceOperands &side,
                    int64_t rows, int64_t heads);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_OWNTILE_H
