// A work item's tiles of Q, K and V, widened if need be, with their scales.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_OPERANDS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_OPERANDS_H

#include "Forward/QueryRows.h"
#include "Sequences/ChosenKeys.h"

namespace mlir::fa4 {

/// A factor of a dot. Only codes that the MMA scales itself have `scales`.
struct Factor {
  Value tile, scales;
  /// A factor of each row's dots, or null.
  Value rowScales = nullptr;
};

/// So many 16-bit channels fill the widest panel of a slot.
constexpr int64_t kPanelColumns = 64;

/// MMAs work on 32 bytes of a row at a time. Loads fill the rest with zeros.
inline int64_t padColumns(int64_t columns, Type element) {
  return llvm::alignToPowerOf2(columns,
                               32 * 8 / element.getIntOrFloatBitWidth());
}

/// Some columns of `tile`.
Value takeColumns(ScalarBuilder &b, Value tile, int64_t first, int64_t count);

class OperandLoader {
public:
  /// Loads the global scales.
  OperandLoader(ScalarBuilder &b, const AttentionInputs &inputs,
                const Tiling &tiling, const WorkItem &item, QueryRows &rows);

  /// What turns a product of loaded tiles into one of the operands, times
  /// `scale`.
  Value getDotScale(double scale);
  Value getValueScale() const { return valueScale.late; }
  /// What the dots of K lack beside those of its tail, or null.
  Value getScaleBeforeTail() const { return keyScale.beforeTail; }
  /// A further factor of each row's dots, or null.
  Value loadRowScales();

  Factor loadQuery();
  TokenRows locateKeys(Value first);
  Factor loadKey(const TokenRows &where, Value firstKey);
  Value loadKeyTail(const TokenRows &where);
  Factor loadValue(Value firstKey);
  /// A value for each key of the tile. Either may be null.
  Value loadKeyTerms(Value firstKey);
  Value loadKeyScales(Value firstKey);

  /// With `key_indices`, a tile has the keys of adjacent entries of this list.
  const std::optional<ChosenKeys> chosen;

private:
  /// The factors of a global scale.
  struct GlobalScale {
    /// Applied with the block scales. It is a power of two unless those are
    /// f32. May be null.
    Value early;
    /// Applied in f32, to the product.
    Value late;
    /// The same, but before the product of a tail is added. May be null.
    Value beforeTail;
  };

  /// Reads a tile of the operand's codes, or of its scales, from `view`.
  using Reader =
      function_ref<Value(StringRef anchor, RankedTensorType type, Value view)>;

  bool hasRowScales() const;
  Factor loadNarrowedQuery();
  GlobalScale loadGlobalScale(const OperandViews &operand, Value ownHead);
  GlobalScale factorize(const OperandViews &operand, Value scale);

  Value loadPerKey(StringRef anchor, Value view, Value head, Value firstKey);
  int64_t widenToPanels(int64_t columns, const OperandViews &operand) const;
  /// `padded` is as `Tiling::keyColumns`.
  Factor load(StringRef name, const OperandViews &operand,
              const GlobalScale &scale, int64_t tokens, int64_t padded,
              Reader read);
  Value countValid(Value firstKey);
  /// `valid` may be null.
  Factor loadKeyTile(StringRef name, const OperandViews &operand,
                     const GlobalScale &scale, const TokenRows &where,
                     int64_t padded, Value valid);

  ScalarBuilder &b;
  const AttentionInputs &inputs;
  const Tiling &tiling;
  const WorkItem &item;
  QueryRows &rows;
  GlobalScale queryScale, keyScale, valueScale;
  /// The latest tile of K, and where it came from.
  Value keyTile;
  TokenRows keyRows;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_OPERANDS_H
