// Which tokens belong to which sequence, in the reference.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_SEQUENCES_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_SEQUENCES_H

#include "ReferenceBuilder.h"

namespace mlir::fa4 {

/// The i32 operands that say where tokens are. Any may be null.
struct IndexOperands {
  Value lengths, offsets, pageTable;
  /// Whether each offset counts as at least those before it.
  bool isOrdered = false;
};

/// The sequences in a dense, packed or paged tensor of tokens. Positions count
/// from a sequence's start.
class Sequences {
public:
  Sequences(ReferenceBuilder &b, Value tokens, const IndexOperands &operands);

  /// Whether the tensor is dense and all its tokens count.
  bool isPlain() const { return !counts; }

  /// These build scalars.
  Value getCount(Value sequence);
  Value isPresent(Value sequence, Value position);

  /// `tensor` as a batch, with zeros for the tokens that are not present. Its
  /// tokens lie along `axis` once it has a batch axis first.
  Value pad(Value tensor, unsigned axis);
  /// The reverse for a packed tensor, with `fill` for tokens in no sequence.
  Value pack(Value padded, unsigned axis, float fill);

private:
  /// For each packed token, its sequence or -1.
  Value getOwners();
  Value getPage(Value sequence, Value position);
  /// Each element's largest `body` over the sequences, and at least -1.
  Value maximize(ArrayRef<OpFoldResult> shape,
                 function_ref<Value(Value sequence, Value count)> body);

  ReferenceBuilder &b;
  IndexOperands operands;
  SmallVector<OpFoldResult> sizes;
  OpFoldResult batch;
  /// Tensors of indices, with one for each sequence.
  Value starts, counts;
};

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_SEQUENCES_H
