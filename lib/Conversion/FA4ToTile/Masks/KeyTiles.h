// Which tiles of keys a work item visits, and in what order.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_MASKS_KEYTILES_H
#define FA4_LIB_CONVERSION_FA4TOTILE_MASKS_KEYTILES_H

#include "Masks/RowsMask.h"

namespace mlir::fa4 {

/// A list of tiles. Those that need the mask come first, so that the loop can
/// be split once. Within either kind, the last keys come first.
struct KeyTiles {
  Value count;
  /// No tile from this position on needs the mask.
  Value masked;
  /// Builds the number of the tile at a position below `count`.
  std::function<Value(ScalarBuilder &, Value position)> at;
};

/// For a solved mask, and tiles of `size` keys.
KeyTiles solveKeyTiles(ScalarBuilder &b, RowsMask &mask, int64_t size);

/// The tiles among `keys`, from the last to the first, even if some then get a
/// mask that they do not need. `mask` is null if it is not solved.
KeyTiles orderKeyTiles(ScalarBuilder &b, RowsMask *mask, int64_t size,
                       Interval keys);

/// For a mask of one lower bound: the tiles from the last to the first, so
/// that the `masked` ones come last. The end of the keys does not count as a
/// mask.
KeyTiles descendKeyTiles(ScalarBuilder &b, RowsMask &mask, int64_t size);

/// Share number `split` of `splits` nearly equal ones.
KeyTiles takeShare(ScalarBuilder &b, const KeyTiles &tiles, Value split,
                   Value splits);

/// A loop runs at least once. So if there are no tiles, position 0 gets one
/// that needs the mask and lies past all `keys`.
KeyTiles addSpareTile(ScalarBuilder &b, const KeyTiles &tiles, Value keys,
                      int64_t size);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_MASKS_KEYTILES_H
