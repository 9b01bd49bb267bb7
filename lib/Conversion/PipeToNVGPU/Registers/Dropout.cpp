// Draws dropout's mask. One call of the generator serves two rows and two
// columns, and no part of its result is thrown away.

#include "Emitter/Emitter.h"

#include "fa4/Support/Dropout.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kPair = DropoutStream::kPairBit, kBlock = 2 * kPair;

namespace {
class MaskDrawer {
public:
  MaskDrawer(Emitter &e, tile::DropoutMaskOp op)
      : e(e), op(op), fragment(op),
        stream{e.scalar(op.getKey()), e.scalar(op.getSalt())},
        firstColumn(
            e.add(e.scalar(op.getFirst()), e.getFirstColumn(fragment))) {}

  /// A thread has both rows of each pair.
  Registers drawForAccumulator() {
    Registers rows = e.get(op.getRows()), words;
    for (size_t row = 0; row < rows.size(); row += 2)
      for (const Registers &own :
           drawRows(rows[row], firstColumn, /*run=*/2, /*pairStep=*/2))
        words.append(own);
    return words;
  }

  /// The two lanes of a pair each draw half of the columns for both.
  Registers drawForRows() {
    constexpr int64_t kRun = kPair / 2;
    Value isSecond = e.differ(e.bitAnd(e.lane, kPair), 0);
    Value shift = e.select(isSecond, kRun, 0);
    Registers words;
    for (Value row : e.get(op.getRows())) {
      auto [upper, lower] = drawRows(e.bitAnd(row, ~kPair),
                                     e.add(firstColumn, shift), kRun, kPair);
      for (auto [first, second] : llvm::zip(upper, lower)) {
        Value own = e.shl(e.select(isSecond, second, first), shift);
        Value other = e.shl(e.select(isSecond, first, second), shift);
        words.push_back(
            e.bitOr(own, e.shuffle(other, kPair, NVVM::ShflKind::bfly)));
      }
    }
    return words;
  }

private:
  /// The bits of `row` and of its pair, for a `run` of columns from `first` in
  /// each block and for their pairs, which lie `pairStep` bits further on.
  std::array<Registers, 2> drawRows(Value row, Value first, int64_t run,
                                    int64_t pairStep) {
    std::array<Registers, 2> words;
    words.fill(Registers(fragment.registersPerRow, e.i32(0)));
    for (int64_t block : llvm::seq(fragment.getWarpColumns() / kBlock)) {
      for (int64_t step : llvm::seq(run)) {
        Value column = e.add(first, block * kBlock + step);
        std::array<Value, 2> draws = op.getTransposed()
                                         ? stream.draw(e, column, row)
                                         : stream.draw(e, row, column);
        for (int64_t query : {0, 1}) {
          for (int64_t key : {0, 1}) {
            int64_t bit =
                (2 * block + (op.getTransposed() ? query : key)) * pairStep +
                step;
            Value &word = words[op.getTransposed() ? key : query][bit / 32];
            word = setIfKept(word, bit % 32, e.shl(draws[query], key ? 0 : 16));
          }
        }
      }
    }
    return words;
  }

  /// The draw is the high half of `bits`. LLVM would select and then combine.
  Value setIfKept(Value word, int64_t bit, Value bits) {
    Value drops = e.below(bits, int64_t{op.getThreshold()} << 16);
    return e.inlineAsm("@!$1 or.b32 $0, $0, $2;", "=r,b,n,0", e.getI32Type(),
                       {drops, e.i32(int64_t{1} << bit), word},
                       /*pinned=*/false)[0];
  }

  Emitter &e;
  tile::DropoutMaskOp op;
  Fragment fragment;
  DropoutStream stream;
  Value firstColumn;
};
} // namespace

static LogicalResult lowerDropoutMask(Emitter &e, tile::DropoutMaskOp op) {
  LayoutKind kind = Fragment(op).layout.getKind();
  if (kind != LayoutKind::Accumulator && kind != LayoutKind::Rows)
    return op.emitOpError("cannot be drawn in the layout ")
           << stringifyLayoutKind(kind);
  MaskDrawer drawer(e, op);
  Registers words = kind == LayoutKind::Rows ? drawer.drawForRows()
                                             : drawer.drawForAccumulator();
  // Pinned, so that the mask is drawn before the wait for the scores.
  for (Value &word : words)
    word = e.pinWord(word);
  e.set(op, words);
  return success();
}

void pipe::populateDropoutPatterns(Patterns &patterns) {
  patterns.add(lowerDropoutMask);
}
