// Products whose factors are both in the registers of one warp.

#include "MmaSync/MmaSync.h"
#include "Registers/Widener.h"

#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// Selectors of `Emitter::permute`: both low halves, and both high ones.
constexpr int64_t kHalves[] = {0x5410, 0x7632};
/// The same halves, with their bytes taken in turn.
constexpr int64_t kBytesInTurn[] = {0x5140, 0x7362};

/// So many blocks of 8 keys take turns. More would hide no further latency, and
/// their sums would take registers.
constexpr int64_t kChains = 2;

/// The 16-bit floats that `rhs` holds, or that its codes become.
static Type getWideType(WarpMmaOp op) {
  if (Type stored = getElementTypeOrSelf(op.getRhs());
      stored.getIntOrFloatBitWidth() == 16)
    return stored;
  // E8M0 scales span more than f16 does.
  if (op.getScales() &&
      isa<Float8E8M0FNUType>(getElementTypeOrSelf(op.getScales())))
    return BFloat16Type::get(op.getContext());
  return getElementTypeOrSelf(op.getLhs());
}

namespace {
class WarpProduct {
public:
  WarpProduct(Emitter &e, WarpMmaOp op)
      : e(e), op(op), lhs(op.getLhs()), rhs(op.getRhs()), result(op),
        lhsElement(lhs.type.getElementType()), rhsElement(getWideType(op)),
        lhsWords(e.get(op.getLhs())), rhsWords(e.get(op.getRhs())),
        sums(op.getAcc() ? e.get(op.getAcc())
                         : Registers(result.size(), e.f32(0))),
        widener(e, op.getRhs(), op.getScales(), op.getFactor(), rhsElement) {}

  /// `lhs` is A, and `rhs` is B.
  Registers contractColumns() {
    if (widener.isFp4)
      pairLhsByHalves();
    for (int64_t first = 0; first < rhs.rows; first += kChains)
      contractColumns(first, std::min(first + kChains, rhs.rows));
    return sums;
  }

  /// The transposed product, with `rhs` as A: 8 rows of `lhs` then fill a B,
  /// and waste neither products nor registers.
  Registers contractRows() {
    SmallVector<SmallVector<Mixed>> mixed = mixRows();
    for (int64_t step : llvm::seq(rhs.rows / 4)) {
      Registers early, late;
      size_t column = 0;
      for (auto [first, second] :
           llvm::zip(mixed[2 * step], mixed[2 * step + 1])) {
        llvm::append_range(early, widen(first.codes, first.origin));
        llvm::append_range(late, widen(second.codes, second.origin));
        for (; column + 1 < early.size(); column += 2)
          multiplyColumns({early[column], early[column + 1], late[column],
                           late[column + 1]},
                          step, static_cast<int64_t>(column));
      }
    }
    return sums;
  }

private:
  /// A word with the same columns of two rows.
  struct Mixed {
    Value codes;
    Widener::Origin origin;
  };

  void contractColumns(int64_t firstRow, int64_t endRow) {
    int64_t valuesPerWord = widener.isFp4 ? 8 : 32 / rhs.bits;
    int64_t wordsAtOnce = std::max<int64_t>(4 / valuesPerWord, 1);
    for (int64_t word = 0; word < rhs.registersPerRow; word += wordsAtOnce) {
      for (int64_t row : llvm::seq(firstRow, endRow)) {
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
    lastRowChains.clear();
    // ptxas would start the next chains at once.
    e.fenceScheduler();
  }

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

  /// The words of each pair of rows. Those of a tile that the loop carries are
  /// mixed at its top, which frees their registers for the next tile's loads.
  SmallVector<SmallVector<Mixed>> mixRows() {
    OpBuilder::InsertionGuard guard(e);
    if (isCarried())
      e.setInsertionPointAfterValue(rhsWords.front());
    bool isFp8 = rhs.bits == 8 && !widener.isFp4;
    int64_t perHalf = widener.isFp4 ? 4 : 16 / rhs.bits;
    int64_t halves = std::min<int64_t>(rhs.run * rhs.bits / 16, 2);
    SmallVector<SmallVector<Mixed>> mixed(rhs.rows / 2);
    for (int64_t row = 0; row < rhs.rows; row += 2) {
      for (int64_t i : llvm::seq(rhs.registersPerRow * halves)) {
        Widener::Origin origin{row, row + 1, i * perHalf};
        widener.prepareHalves(origin);
        Value codes = e.permute(rhs.getRow(rhsWords, row)[i / halves],
                                rhs.getRow(rhsWords, row + 1)[i / halves],
                                (isFp8 ? kBytesInTurn : kHalves)[i % halves]);
        mixed[row / 2].push_back({e.pinWord(codes), origin});
      }
    }
    return mixed;
  }

  /// Whether all that `rhs` is made from exists at the top of the loop.
  bool isCarried() {
    auto isAtTop = [&](Value value) {
      return !value || isa<BlockArgument>(value) ||
             value.getParentBlock() != op->getBlock();
    };
    auto carried = dyn_cast<BlockArgument>(Value(op.getRhs()));
    return carried && carried.getOwner() == op->getBlock() &&
           isAtTop(op.getScales()) && isAtTop(op.getFactor());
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
    if (lhsElement == rhsElement)
      return issueMmaSync(e, a, b, c, lhsElement);
    // The f16 factor becomes two of bf16, which lose nothing.
    bool splitsA = lhsElement.isF16() == op.getTransposed();
    std::array<Registers, 2> parts;
    for (Value word : splitsA ? a : b) {
      Registers &split = splits[word];
      if (split.empty())
        split = splitPair(e, unpackPair(e, word, e.getF16Type()));
      for (auto [part, own] : llvm::zip(parts, split))
        part.push_back(own);
    }
    for (ArrayRef<Value> part : parts)
      issueMmaSync(e, splitsA ? part : a, splitsA ? b : part, c,
                   e.getBF16Type());
  }

  Emitter &e;
  WarpMmaOp op;
  Fragment lhs, rhs, result;
  Type lhsElement, rhsElement;
  Registers lhsWords, rhsWords, sums;
  /// The two bf16 parts of each word of f16 that has been split.
  DenseMap<Value, Registers> splits;
  Widener widener;
  /// By column of the result, two accumulators for a row without a partner.
  std::map<int64_t, std::array<std::array<Value, 4>, 2>> lastRowChains;
};
} // namespace

void pipe::lowerWarpMma(Emitter &e, WarpMmaOp op) {
  WarpProduct product(e, op);
  e.set(op, op.getTransposed() ? product.contractColumns()
                               : product.contractRows());
}
