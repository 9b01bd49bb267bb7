// The query and the head of each row of a work item, and where those rows lie.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_QUERYROWS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_QUERYROWS_H

#include "Forward/WorkOrder.h"

namespace mlir::fa4 {

class QueryRows {
public:
  /// The rows are adjacent queries of one head, so TMA can move them.
  static std::unique_ptr<QueryRows>
  ofOneHead(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item);
  /// The rows are packed heads, so they are gathered and scattered.
  static std::unique_ptr<QueryRows>
  ofPackedHeads(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item);
  virtual ~QueryRows() = default;

  Value inEachRow(Value scalar);
  /// `start` plus each row's query, counted from the sequence's first.
  Value countQueries(Value start);
  /// Each row's head: a row vector, or a scalar if all have the same.
  virtual Value getHeads() = 0;

  /// How many of the rows are in a varlen sequence. It is null for other
  /// sequences, which end where their views do.
  Value countValid();

  /// Reads from a part of Q. Rows past the sequence's end may hold anything, as
  /// none of them is stored.
  virtual Value loadQuery(StringRef anchor, RankedTensorType type, Value view,
                          const OperandViews &query) = 0;
  virtual void storeOutput(Value output, Value view) = 0;

  /// For f32 tensors of the LSE's shape.
  virtual Value loadPerQuery(StringRef anchor, Value view) = 0;
  virtual void storePerQuery(StringRef anchor, Value values, Value view) = 0;

protected:
  QueryRows(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item)
      : b(b), tiling(tiling), item(item) {}

  RankedTensorType getRowsType(Type element) const;
  Value countRows(Value start);

  ScalarBuilder &b;
  const Tiling &tiling;
  const WorkItem &item;
};

/// The indices of one query of a head, in a tensor of the LSE's shape.
SmallVector<Value> locatePerQuery(ScalarBuilder &b, const WorkItem &item,
                                  Value head, Value query);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_QUERYROWS_H
