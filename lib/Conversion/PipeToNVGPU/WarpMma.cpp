// Matrix products of a single warp, by mma.sync of 16 x 8 x 16.
//
// Each register of a factor holds two elements that are neighbours in the
// contraction. Lane 4g + t gives rows g and g + 8 of A, and column g of B.

#include "Widener.h"

#include <map>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// Selectors of `Emitter::permute`: both low halves, and both high ones.
constexpr int64_t kHalves[] = {0x5410, 0x7632};
/// The same halves, with their bytes taken in turn.
constexpr int64_t kBytesInTurn[] = {0x5140, 0x7362};

namespace {
class WarpProduct {
public:
  WarpProduct(Emitter &e, WarpMmaOp op)
      : e(e), op(op), lhs(op.getLhs()), rhs(op.getRhs()), result(op),
        element(lhs.type.getElementType()), lhsWords(e.get(op.getLhs())),
        rhsWords(e.get(op.getRhs())),
        sums(op.getAcc() ? e.get(op.getAcc())
                         : Registers(result.size(), e.f32(0))),
        widener(e, op.getRhs(), op.getScales(), op.getFactor(), element) {}

  /// `lhs` is A, and `rhs` is B.
  Registers contractColumns() {
    if (widener.isFp4)
      pairLhsByHalves();
    int64_t valuesPerWord = widener.isFp4 ? 8 : 32 / rhs.bits;
    // Each block of 8 keys is a chain of its own, so they take turns.
    int64_t wordsAtOnce = std::max<int64_t>(4 / valuesPerWord, 1);
    for (int64_t word = 0; word < rhs.registersPerRow; word += wordsAtOnce) {
      for (int64_t row : llvm::seq(rhs.rows)) {
        Registers pairs;
        for (int64_t i : llvm::seq(word, word + wordsAtOnce))
          llvm::append_range(pairs, widen(rhs.getRow(rhsWords, row)[i],
                                          {row, row, i * valuesPerWord}));
        for (size_t pair = 0; pair < pairs.size(); pair += 2)
          multiplyRows(word * valuesPerWord / 2 + static_cast<int64_t>(pair),
                       ArrayRef(pairs).slice(pair, 2), 2 * row);
      }
    }
    for (auto &[column, chains] : lastRowChains)
      for (int64_t i : llvm::seq(2))
        getSum(lhs.rows - 1, column + i) =
            arith::AddFOp::create(e, chains[0][i], chains[1][2 + i]);
    return sums;
  }

  /// The transposed product, with `rhs` as A: 8 rows of `lhs` then fill a B,
  /// and waste neither products nor registers.
  Registers contractRows() {
    for (int64_t step : llvm::seq(rhs.rows / 4)) {
      for (int64_t word : llvm::seq(rhs.registersPerRow)) {
        auto [column, early] = pairRows(4 * step, word);
        Registers late = pairRows(4 * step + 2, word).second;
        for (size_t i = 0; i < early.size(); i += 2, column += 2)
          multiplyColumns({early[i], early[i + 1], late[i], late[i + 1]}, step,
                          column);
      }
    }
    return sums;
  }

private:
  Registers widen(Value word, Widener::Origin origin) {
    if (rhs.bits == 16)
      return {word};
    return widener.isFp4 ? widener.widenHalves(word, origin)
                         : widener.widen(word, origin);
  }

  /// Pairs each 8 columns as `Widener::widenHalves` does. That happens where
  /// `lhs` is made, which is usually outside the loop.
  void pairLhsByHalves() {
    OpBuilder::InsertionGuard guard(e);
    Registers old = lhsWords;
    for (size_t i = 0; i < old.size(); ++i) {
      size_t low = i / 4 * 4 + i % 4 / 2;
      if (op.getLhs().getDefiningOp<tile::GatherOp>() ||
          op.getLhs().getDefiningOp<tile::DequantizeOp>())
        e.setInsertionPointAfterValue(old[low + 2]);
      lhsWords[i] = e.permute(old[low], old[low + 2], kHalves[i % 2]);
    }
  }

  /// For each column in one word of `row`, its values in that row and the next.
  /// Also gives the first of those columns.
  std::pair<int64_t, Registers> pairRows(int64_t row, int64_t word) {
    int64_t perElement = widener.isFp4 ? 2 : 1;
    int64_t perHalf = 16 / rhs.bits * perElement;
    int64_t halves = std::min<int64_t>(rhs.run * rhs.bits / 16, 2);
    int64_t first = word * halves * perHalf;
    Registers pairs;
    for (int64_t half : llvm::seq(halves)) {
      bool isFp8 = rhs.bits == 8 && !widener.isFp4;
      Value mixed = e.permute(rhs.getRow(rhsWords, row)[word],
                              rhs.getRow(rhsWords, row + 1)[word],
                              (isFp8 ? kBytesInTurn : kHalves)[half]);
      llvm::append_range(pairs,
                         widen(mixed, {row, row + 1, first + half * perHalf}));
    }
    return {first, pairs};
  }

  Value &getSum(int64_t row, int64_t column) {
    return sums[row * result.columns + column];
  }

  void multiplyRows(int64_t pair, ArrayRef<Value> b, int64_t column) {
    for (int64_t top = 0; top + 1 < lhs.rows; top += 2) {
      ArrayRef<Value> upper = lhs.getRow(lhsWords, top).slice(pair),
                      lower = lhs.getRow(lhsWords, top + 1).slice(pair);
      multiply({upper[0], lower[0], upper[1], lower[1]}, b,
               {&getSum(top, column), &getSum(top, column + 1),
                &getSum(top + 1, column), &getSum(top + 1, column + 1)});
    }
    if (lhs.rows % 2 != 0)
      multiplyLastRow(pair, b, column);
  }

  /// Eight rows fill half of A, and zeros in the other would cost registers.
  /// So that half holds the next 16 columns, and two products share one A. Each
  /// has its own sums, of which one half means something.
  void multiplyLastRow(int64_t pair, ArrayRef<Value> b, int64_t column) {
    auto [entry, isNew] = lastRowChains.try_emplace(column);
    auto &chains = entry->second;
    if (isNew) {
      for (auto &chain : chains)
        chain.fill(e.f32(0));
      for (int64_t i : llvm::seq(2))
        chains[0][i] = getSum(lhs.rows - 1, column + i);
    }
    ArrayRef<Value> a = lhs.getRow(lhsWords, lhs.rows - 1).slice(pair / 4 * 4);
    ArrayRef<Value> next = a.size() > 2 ? a.drop_front(2) : a;
    multiply({a[0], next[0], a[1], next[1]}, b,
             llvm::to_vector(llvm::make_pointer_range(chains[pair / 2 % 2])));
  }

  void multiplyColumns(ArrayRef<Value> a, int64_t step, int64_t column) {
    for (int64_t row : llvm::seq(lhs.rows))
      multiply(a, lhs.getRow(lhsWords, row).slice(2 * step, 2),
               {&getSum(2 * row, column), &getSum(2 * row + 1, column),
                &getSum(2 * row, column + 1),
                &getSum(2 * row + 1, column + 1)});
  }

  void multiply(ArrayRef<Value> a, ArrayRef<Value> b, ArrayRef<Value *> c) {
    // The op takes f16 as vectors, and bf16 as plain words.
    Type pairType = e.getI32Type();
    if (element.isF16())
      pairType = VectorType::get(2, element);
    auto typed = [&](ArrayRef<Value> words) {
      return llvm::map_to_vector(
          words, [&](Value word) { return e.bitcast(word, pairType); });
    };
    Registers left = typed(a), right = typed(b);
    auto type = element.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
    Value product = NVVM::MmaOp::create(
        e,
        LLVM::LLVMStructType::getLiteral(e.getContext(),
                                         SmallVector<Type>(4, e.getF32Type())),
        left, right, llvm::to_vector_of<Value>(llvm::make_pointee_range(c)),
        {16, 8, 16}, /*b1Op=*/std::nullopt, /*intOverflow=*/std::nullopt,
        std::array{type, type},
        std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
    for (auto [index, sum] : llvm::enumerate(c))
      *sum =
          LLVM::ExtractValueOp::create(e, product, static_cast<int64_t>(index));
  }

  Emitter &e;
  WarpMmaOp op;
  Fragment lhs, rhs, result;
  Type element;
  Registers lhsWords, rhsWords, sums;
  Widener widener;
  /// By column of the result, two accumulators for a row without a partner.
  std::map<int64_t, std::array<std::array<Value, 4>, 2>> lastRowChains;
};
} // namespace

static void lowerWarpMma(Emitter &e, WarpMmaOp op) {
  WarpProduct product(e, op);
  e.set(op, op.getTransposed() ? product.contractColumns()
                               : product.contractRows());
}

void pipe::populateWarpMmaPatterns(Patterns &patterns) {
  patterns.add(lowerWarpMma);
}
