// Reads one element of a tensor symbolically, back to the op that computes it.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_ELEMENTS_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_ELEMENTS_H

#include "Digits.h"
#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fa4::raising {

/// One iteration of a linalg op or, if that is null, of a `tensor.generate`.
struct Frame {
  linalg::LinalgOp op;
  Block *body;
  SmallVector<Index> loops;
};

/// It has a tensor, a scalar or both.
struct Element {
  /// Where it is first stored. Each index runs over the whole of its axis.
  Value tensor;
  SmallVector<Index> at;
  /// What it is, in the body of `frame`, or outside any if that is null.
  Value scalar;
  Frame *frame = nullptr;

  Type getType() const {
    return getElementTypeOrSelf(tensor ? tensor : scalar);
  }
  Operation *getOp() const { return scalar ? scalar.getDefiningOp() : nullptr; }
  /// Null unless it is a counter of `frame`.
  const Index *getCounter() const;
  template <typename... Ops>
  bool is() const {
    return isa_and_nonnull<Ops...>(getOp());
  }
};

struct Reduction {
  Operation *combiner;
  Element start, term;
  Index over;
};

class Reader {
public:
  explicit Reader(SymbolicSizes &sizes) : sizes(sizes) {}

  Element read(Value tensor, SmallVector<Index> at);
  Element getOperand(const Element &x, unsigned number);

  /// What `x` is before any conversions between floats.
  Element skipCasts(Element x);

  /// If `x` is reduced from terms, gives that at `over`, or at a new index.
  std::optional<Reduction> getReduction(const Element &x,
                                        const Index *over = nullptr);
  /// The same for a sum from zero.
  std::optional<Reduction> getSum(const Element &x,
                                  const Index *over = nullptr);

  /// Null unless it is the same everywhere, and known.
  TypedAttr getConstant(const Element &x);
  std::optional<double> getFloat(const Element &x);

  /// Whether it is zero, or has a factor that is.
  bool isZero(const Element &x);

  /// These err towards no and yes.
  bool isEqual(const Element &x, const Element &y);
  bool dependsOn(const Element &x, const Index &index);

  /// Whether it has looked so far that it now takes all as unknown.
  bool isExhausted() const { return steps > kMaxSteps; }

  Digits digits;
  SymbolicSizes &sizes;
  /// The pairs of dynamic axes that were taken to be equally long, where the
  /// first would be broadcast to the second if it had one element.
  SmallVector<std::pair<TensorAxis, TensorAxis>> assumed;

private:
  std::optional<SmallVector<Index>> undoReshape(Value result, Value source,
                                                ArrayRef<Index> at);
  std::optional<Element> followCopy(const Element &x, OpResult result);
  Element follow(Value scalar, Frame *frame);
  Frame *enter(OpResult result, ArrayRef<Index> at);

  /// Operands are read anew at each use, which could take exponential time.
  static constexpr int kMaxSteps = 2000;
  int steps = 0;
  std::deque<Frame> frames;
};

/// What `op` gives for these operands, or null.
TypedAttr fold(Operation *op, ArrayRef<Attribute> operands);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_ELEMENTS_H
