// The keys that one query lists in `key_indices`. Whatever the list holds, only
// keys that exist are found.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_SEQUENCES_CHOSENKEYS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_SEQUENCES_CHOSENKEYS_H

#include "Sequences/Sequences.h"

namespace mlir::fa4 {

/// The last of the `offsets`, which must not decrease, that is at most `token`.
Value findSequence(ScalarBuilder &b, Value offsets, Value token);

/// One query, and the sequence that it is in.
struct OneQuery {
  /// The one with this number among all of `queries`, a view of Q. Packed
  /// `offsets` must not decrease.
  static OneQuery find(ScalarBuilder &b, const IndexOperands &index,
                       Value queries, Value keys, Value number);

  /// Its indices in a tensor whose first axes are those of Q.
  SmallVector<Value> locate(ScalarBuilder &b) const;

  /// -1 for a packed query that is in no sequence, and so has no keys.
  Value batch;
  Span queries, keys;
  /// Counted from the sequence's first.
  Value query;
};

class ChosenKeys {
public:
  /// The three are views. `table` is null unless `cache` is paged.
  ChosenKeys(ScalarBuilder &b, Value indices, Value table, Value cache,
             const OneQuery &own)
      : b(b), indices(indices), table(table), cache(cache), own(own) {}

  /// The length of the list.
  Value count() const;
  /// Inside a map: the key that an entry of the list names, or -1 if there is
  /// none. Its page may be missing.
  Value findKey(Value entry) const;
  /// Where the keys of `count` entries lie, as `fa4_tile.gather` takes it. The
  /// step "list" finds that out.
  TokenRows locate(Value firstEntry, int64_t count, Value head) const;

private:
  Value findPage(Value key) const;

  ScalarBuilder &b;
  Value indices, table, cache;
  OneQuery own;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_SEQUENCES_CHOSENKEYS_H
