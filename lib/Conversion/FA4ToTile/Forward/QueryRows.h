// The query and the head of each row of a work item, and where those rows lie.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_QUERYROWS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_QUERYROWS_H

#include "Forward/WorkOrder.h"

namespace mlir::fa4 {

class QueryRows {
public:
  /// The rows are whole queries, of one head or of several, so TMA can move
  /// them.
  static std::unique_ptr<QueryRows>
  inWindows(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item);
  /// The rows may start and end within a query, so each has its own address.
  static std::unique_ptr<QueryRows>
  gathered(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item);
  virtual ~QueryRows() = default;

  Value inEachRow(Value scalar);
  /// `start` plus each row's query, counted from the sequence's first.
  Value countQueries(Value start);
  /// Each row's head: a row vector, or a scalar if all have the same.
  Value getHeads();

  /// Reads from a part of Q. Rows past the sequence's end may hold anything, as
  /// none of them is stored.
  virtual Value loadQuery(StringRef anchor, RankedTensorType type, Value view,
                          const OperandViews &query) = 0;
  /// Stores the first `where.count` queries of the sequence. Given a
  /// `where.start`, the view is varlen.
  virtual void storeOutput(StringRef anchor, Value output, Value view,
                           const Span &where, bool isAligned) = 0;
  /// Whether `storeOutput` can take its tile from a slot.
  virtual bool suitsTma() const = 0;

  /// For f32 tensors of the LSE's shape.
  Value loadPerQuery(StringRef anchor, Value view);
  void storePerQuery(StringRef anchor, Value values, Value view,
                     const Span &where);

protected:
  QueryRows(ScalarBuilder &b, const Tiling &tiling, const WorkItem &item)
      : b(b), tiling(tiling), item(item) {}

  RankedTensorType getRowsType(Type element) const;
  Value countRows(Value start);
  Value getFirstQuery();
  /// How many of the item's queries are among those of `where`. It is null if
  /// they end where the view does.
  Value countValid(const Span &where);
  /// Row vectors: each row's index along the tokens, or -1 if it is not to be
  /// stored, and its head.
  Value locateRows(const Span &where);
  Value getEachHead();
  SmallVector<Value> locateEachPerQuery(const Span &where);

  ScalarBuilder &b;
  const Tiling &tiling;
  const WorkItem &item;
};

/// The indices of one query of a head, in a tensor of the LSE's shape.
SmallVector<Value> locatePerQuery(ScalarBuilder &b, const WorkItem &item,
                                  Value head, Value query);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_QUERYROWS_H
