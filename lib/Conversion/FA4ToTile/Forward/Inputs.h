// What the tile program of forward attention is given.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_INPUTS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_INPUTS_H

#include "Masks/RowTileKernel.h"
#include "Streaming/ValueGroups.h"

namespace mlir::fa4 {

/// Q, K or V as it lies in memory. Only quantized operands have scales.
struct OperandViews {
  Value data, scales, globalScale;
  /// The 16-bit floats that codes, or a narrowed Q, become. Null if the data go
  /// to the MMA as they are.
  Type wideType = nullptr;
  bool isInterleaved = false;
  bool hasScalePerToken = false;
  /// A further scale for each sequence and KV head, or null.
  Value descale = nullptr;
  /// Whether widening applies the whole global scale.
  bool widensWithGlobalScale = false;
};

/// An attention, with the kernel's views of its operands.
struct AttentionInputs {
  int64_t heads, kvHeads;
  double scale;
  /// May be null.
  ScalarFunction scoreMod;
  const Mask *mask;

  OperandViews query = {}, key = {}, value = {};
  /// The last channels of K. Its data may be null.
  OperandViews keyTail = {};
  /// Whether V is taken from the tiles of K.
  bool isValueInKey = false;
  /// If there are any, they stand for the data of `value`.
  ValueGroups valueGroups = {};
  bool isSoftmaxFast = false;
  IndexOperands index = {};
  /// Each may be null.
  Value queryTerm = {}, keyTerm = {}, keyIndices = {};
  Value seed = {};
  FloatAttr dropoutP = {};
  Captures captures = Captures();
  /// The result of `launchLister`, or null. Without it, a mask that is not
  /// solved has every tile visited.
  Value tileLists = {};
  /// Whether a split is a fixed chunk, whose tiles go from the last to the
  /// first.
  bool isInvariant = false;
  /// Whether only the tiles that the lists mark go through `scoreMod`.
  bool masksByScore = false;
  /// The reads of the two regions that arrive in tiles. Either may be null.
  Operation *biasRead = nullptr, *maskRead = nullptr;

  /// Whether the kernel computes true scores. Otherwise it leaves out the scale
  /// for as long as it can.
  bool modifiesScores() const {
    return (scoreMod && !masksByScore) || queryTerm;
  }
};

/// The shape of a work item.
struct Tiling {
  /// An item has so many rows, and takes so many keys at a time.
  int64_t rows, keys;
  /// So many adjacent rows are heads of one query.
  int64_t rowsPerQuery = 1;
  /// So many adjacent items have adjacent rows, and visit the same keys.
  int64_t together = 1;
  /// The same for items with adjacent heads. At most one of the two exceeds 1.
  int64_t headsTogether = 1;
  /// It is 1, unless each warp has its own item.
  int64_t itemsPerCta = 1;
  /// The rows will be split into so many `parts`. Each ends in so many
  /// `spareRows`, too few for the heads of another query.
  int64_t parts = 1, spareRows = 0;
  /// The channels to which the tiles of K and V are padded, so that warps can
  /// share them. With 0, they are padded only as an MMA needs.
  int64_t keyColumns = 0, valueColumns = 0;

  /// Whether its rows are anything but adjacent queries of one head.
  bool isPacked() const { return rowsPerQuery > 1 || spareRows > 0; }
  /// How many rows of its sequence an item takes.
  int64_t getUsedRows() const { return rows - parts * spareRows; }

  /// The rows that share a list of key tiles. No item has rows of two such.
  RowTiling getListTiling() const;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_INPUTS_H
