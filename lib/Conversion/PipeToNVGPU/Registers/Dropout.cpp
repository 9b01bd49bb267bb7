// Dropout in registers. One call of the generator serves two rows and two
// columns, and no part of its result is thrown away.

#include "Emitter/Emitter.h"

#include "fa4/Support/Dropout.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kPair = DropoutStream::kPairBit, kBlock = 2 * kPair;

namespace {
class Dropper {
public:
  Dropper(Emitter &e, tile::DropoutOp op)
      : e(e), op(op), fragment(op),
        stream{e.scalar(op.getKey()), e.scalar(op.getSalt())},
        rows(e.get(op.getRows())),
        firstColumn(e.add(e.scalar(op.getFirst()), e.getFirstColumn(fragment))),
        weights(e.get(op.getSource())) {}

  void run() {
    for (int64_t block : llvm::seq(fragment.getWarpColumns() / kBlock))
      fragment.isSpread() ? dropInAccumulator(block) : dropInRows(block);
    // LLVM would look through the change of sign, and keep both tiles.
    e.set(op, op.getNegates() ? e.pin(weights) : weights);
  }

private:
  /// A word for each query of a pair, with a half for each key.
  std::array<Value, 2> draw(Value row, Value column) {
    return op.getTransposed() ? stream.draw(e, column, row)
                              : stream.draw(e, row, column);
  }

  /// The draw is the high half of `word`, or else the low one.
  void drop(int64_t row, int64_t column, Value word, bool isHigh) {
    Value drops = e.below(isHigh ? word : e.mul(word, 1 << 16),
                          int64_t{op.getThreshold()} << 16);
    Value &weight = weights[row * fragment.columns + column];
    Value dropped =
        op.getNegates() ? arith::NegFOp::create(e, weight) : e.f32(0);
    weight = e.select(drops, dropped, weight);
  }

  /// A thread has both rows of each pair, and two columns of each half block.
  void dropInAccumulator(int64_t block) {
    for (int64_t row = 0; row < fragment.rows; row += 2) {
      for (int64_t step : {0, 1}) {
        std::array<Value, 2> words =
            draw(rows[row], e.add(firstColumn, block * kBlock + step));
        for (int64_t down : {0, 1})
          for (int64_t across : {0, 1})
            drop(row + down, 4 * block + 2 * across + step,
                 words[op.getTransposed() ? across : down],
                 op.getTransposed() ? down : across);
      }
    }
  }

  /// The two lanes of a pair of rows take turns to draw for both.
  void dropInRows(int64_t block) {
    Value isSecond = e.differ(e.bitAnd(e.lane, kPair), 0);
    Value ownFirst = e.add(firstColumn, e.select(isSecond, 1, 0));
    for (int64_t row : llvm::seq(fragment.rows)) {
      for (int64_t column = block * kBlock; column % kBlock < kPair;
           column += 2) {
        auto [x, y] =
            draw(e.bitAnd(rows[row], ~kPair), e.add(ownFirst, column));
        // Each row's two draws come together in one word.
        auto gather = [&, x = x, y = y](Value ofSecond) {
          return op.getTransposed()
                     ? e.permute(x, y, e.select(ofSecond, 0x7632, 0x5410))
                     : e.select(ofSecond, y, x);
        };
        Value own = gather(isSecond);
        Value other = e.shuffle(gather(e.bitXor(isSecond, e.i1(true))), kPair,
                                NVVM::ShflKind::bfly);
        Value words[] = {e.select(isSecond, other, own),
                         e.select(isSecond, own, other)};
        for (int64_t step : {0, 1})
          for (int64_t across : {0, 1})
            drop(row, column + step + across * kPair, words[step], across);
      }
    }
  }

  Emitter &e;
  tile::DropoutOp op;
  Fragment fragment;
  DropoutStream stream;
  Registers rows;
  Value firstColumn;
  Registers weights;
};
} // namespace

static LogicalResult lowerDropout(Emitter &e, tile::DropoutOp op) {
  LayoutKind kind = Fragment(op).layout.getKind();
  if (kind != LayoutKind::Accumulator && kind != LayoutKind::Rows)
    return op.emitOpError("cannot run in the layout ")
           << stringifyLayoutKind(kind);
  Dropper(e, op).run();
  return success();
}

void pipe::populateDropoutPatterns(Patterns &patterns) {
  patterns.add(lowerDropout);
}
