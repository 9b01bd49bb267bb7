// Leaves each CTA of a pair half of a right factor, and half of the work that
// makes it.

#ifndef FA4_LIB_DIALECT_PIPE_TRANSFORMS_HALVING_H
#define FA4_LIB_DIALECT_PIPE_TRANSFORMS_HALVING_H

#include "fa4/Dialect/Pipe/IR/Pipe.h"

namespace mlir::fa4::pipe {

/// How a channel is filled: by copies, or by widening codes that are copied.
class Source {
public:
  /// Nothing if it is filled in another way.
  static std::optional<Source> of(Channel channel);

  /// The copies and loads that read device memory for it.
  SmallVector<Operation *> getReads() const;

  /// Whether all that it is made from can be cut in two along `axis`.
  bool canHalve(unsigned axis) const;
  /// `getRank` gives the CTA's rank, as the role of an op has it.
  void halve(unsigned axis, function_ref<Value(Operation *)> getRank) const;

private:
  Source(Channel channel, Channel copied) : channel(channel), copied(copied) {}

  /// These are the same unless there is `widening`.
  Channel channel, copied;
  tile::DequantizeOp widening = nullptr;
  /// Null if there are no block scales.
  tile::LoadOp scales = nullptr;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_DIALECT_PIPE_TRANSFORMS_HALVING_H
