// Unrolls a `fa4_tile.map`. Each op runs as seldom as its operands allow: once,
// for each row, for each column or for each element.

#include "Copies/Addresses.h"

#include "Registers/Division.h"
#include "fa4/Dialect/Tile/IR/MapHints.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kMaxUnrolledOps = 32;

namespace {
/// What a value depends on.
enum Level : uint8_t { kOnce = 0, kRow = 1, kColumn = 2, kElement = 3 };

/// An i32 as a sum. A thread's rows and columns differ only in the constant, so
/// they can share what is computed of the base.
struct Offset {
  Offset(Emitter &e, Value value) : base(value) {
    while (true) {
      auto add = base.getDefiningOp<arith::AddIOp>();
      std::optional<int64_t> more =
          getConstantIntValue(add ? Value(add.getRhs()) : base);
      if (!more || std::abs(constant + *more) > tile::kMaxAddend)
        return;
      constant += *more;
      base = add ? Value(add.getLhs()) : e.i32(0);
      if (!add)
        return;
    }
  }

  Value base;
  int64_t constant = 0;
};

class Unroller {
public:
  Unroller(Emitter &e, tile::MapOp op)
      : e(e), op(op), body(op.getRegion().front()), zero(e.i32(0)) {
    if (tile::isTile(op))
      fragment.emplace(op);
    findLevels();
  }

  /// The elements, row by row.
  Registers run() {
    int64_t rows = fragment ? fragment->rows : 1;
    int64_t columns = fragment ? fragment->columns : 1;
    Value column = body.getArgument(0), firstColumn = runRows(rows);
    Registers results(rows * columns);
    for (int64_t i : llvm::seq(columns)) {
      values[{column, 0}] =
          e.add(firstColumn, fragment ? fragment->getColumnOffset(i) : 0);
      runLevel(kColumn, 0, i);
      for (int64_t row : llvm::seq(rows)) {
        runLevel(kElement, row, i);
        results[row * columns + i] = get(body.back().getOperand(0), row);
      }
    }
    return results;
  }

  /// Whether it is a mask that would take long to compile if it were unrolled.
  bool isLargeMask() {
    auto isPerColumn = [&](Operation &inner) {
      return levels[inner.getResult(0)] & kColumn;
    };
    return fragment && fragment->isPacked && fragment->bits == 1 &&
           llvm::count_if(body.without_terminator(), isPerColumn) >
               kMaxUnrolledOps &&
           llvm::none_of(getArguments(),
                         [&](Value x) { return levels[x] == kElement; });
  }

  /// The words of such a mask, from a loop over their bits.
  Registers runInLoop() {
    Value firstColumn = runRows(fragment->rows);
    int64_t perRow = fragment->registersPerRow, run = fragment->run;
    auto step = [&](OpBuilder &, Location, Value bit, ValueRange carried) {
      Registers words(carried);
      for (int64_t word : llvm::seq(perRow)) {
        Value column = e.add(bit, 32 * word);
        Value offset =
            e.mul(e.div(column, run), fragment->getColumnOffset(run));
        values[{body.getArgument(0), 0}] =
            e.add(firstColumn, e.add(offset, e.rem(column, run)));
        runLevel(kColumn, 0, 0);
        for (int64_t row : llvm::seq(fragment->rows)) {
          runLevel(kElement, row, 0);
          Value &bits = words[row * perRow + word];
          bits = e.bitOr(
              e.select(get(body.back().getOperand(0), row), e.shl(1, bit), 0),
              bits);
        }
      }
      scf::YieldOp::create(e, words);
    };
    Value end = e.i32(std::min<int64_t>(fragment->columns, 32)), one = e.i32(1);
    auto loop = scf::ForOp::create(e, zero, end, one,
                                   Registers(fragment->size(), zero), step);
    auto never = LLVM::LoopUnrollAttr::get(e.getContext(),
                                           /*disable=*/e.getBoolAttr(true), {},
                                           {}, {}, {}, {}, {});
    loop->setAttr("loop_annotation",
                  LLVM::LoopAnnotationAttr::get(e.getContext(), {}, {}, {},
                                                never, {}, {}, {}, {}, {}, {},
                                                {}, {}, {}, {}, {}));
    return Registers(loop.getResults());
  }

private:
  /// Computes what does not depend on the column, and gives the first column.
  Value runRows(int64_t rows) {
    Value column = body.getArgument(0), firstColumn = zero;
    if (levels[column] != kOnce)
      firstColumn = e.getFirstColumn(*fragment);
    values[{column, 0}] = zero;
    runLevel(kOnce, 0, 0);
    for (int64_t row : llvm::seq(rows))
      runLevel(kRow, row, 0);
    return firstColumn;
  }

  ValueRange getArguments() { return body.getArguments().drop_front(); }

  /// Such a tile is exact, as its elements are if they are read one by one.
  static bool isLoaded(Value tile) {
    auto read = tile.getDefiningOp<ReadOp>();
    return read && !Channel::ofSlot(read.getSlot()).getOps<CopyInOp>().empty();
  }

  void findLevels() {
    bool hasColumns = fragment && fragment->type.getRank() == 2;
    levels[body.getArgument(0)] = hasColumns ? kColumn : kOnce;
    for (auto [argument, input] : llvm::zip(getArguments(), op.getInputs())) {
      int64_t rank =
          tile::isTile(input) ? tile::getTileType(input).getRank() : 0;
      levels[argument] = std::array{kOnce, kRow, kElement}[rank];
      if (rank == 2 && !isLoaded(input))
        inexact.insert(argument);
    }
    for (Operation &inner : body.without_terminator()) {
      unsigned level = kOnce;
      for (Value operand : inner.getOperands()) {
        level |= levels[operand];
        if (inexact.contains(operand))
          inexact.insert(inner.getResult(0));
      }
      levels[inner.getResult(0)] = static_cast<Level>(level);
    }
  }

  /// The value in this row and the current column.
  Value &get(Value value, int64_t row) {
    return values[{value, levels[value] & kRow ? row : 0}];
  }

  Value getElement(Value tile, int64_t row, int64_t column) {
    Fragment own(tile);
    int64_t bit = own.getBit(column);
    Value word = e.get(tile)[row * own.registersPerRow + bit / 32];
    if (!own.isPacked)
      return word;
    return e.bitcast(arith::TruncIOp::create(e, e.getIntegerType(own.bits),
                                             e.shr(word, bit % 32)),
                     own.type.getElementType());
  }

  void runLevel(Level level, int64_t row, int64_t column) {
    for (auto [argument, input] : llvm::zip(getArguments(), op.getInputs())) {
      if (levels[argument] != level)
        continue;
      if (isa<tile::ViewType>(input.getType()))
        get(argument, row) = input;
      else if (level == kOnce)
        get(argument, row) = e.get(input).front();
      else
        get(argument, row) =
            getElement(input, row, level == kElement ? column : 0);
    }
    for (Operation &inner : body.without_terminator()) {
      if (levels[inner.getResult(0)] != level)
        continue;
      e.setLoc(inner.getLoc());
      Registers operands = llvm::map_to_vector(
          inner.getOperands(), [&](Value x) { return get(x, row); });
      Value result = compute(&inner, operands);
      get(inner.getResult(0), row) = result;
      if (!(level & kColumn))
        e.toHoist.push_back(result);
    }
    e.setLoc(op.getLoc());
  }

  /// Builds the same op on the same operands only once.
  template <typename Op, typename... Values>
  Value share(Type type, Values... operands) {
    Value pair[2] = {operands...};
    Value &known = shared[{TypeID::get<Op>(), pair[0], pair[1]}];
    return known ? known : known = e.createOrFold<Op>(type, operands...);
  }

  template <typename Op>
  Value addOrSubtract(Value x, Value y) {
    Offset lhs(e, x), rhs(e, y);
    auto orZero = [&](Value base) { return isZeroInteger(base) ? zero : base; };
    Value base = share<Op>(x.getType(), orZero(lhs.base), orZero(rhs.base));
    int64_t sign = std::is_same_v<Op, arith::AddIOp> ? 1 : -1;
    return e.add(base, lhs.constant + sign * rhs.constant);
  }

  Value compute(Operation *inner, const Registers &x) {
    Type type = inner->getResult(0).getType();
    if (auto extent = dyn_cast<tile::ExtentOp>(inner))
      return e.getExtent(x[0], static_cast<int64_t>(extent.getAxis()));
    if (auto load = dyn_cast<tile::LoadScalarOp>(inner))
      return loadElement(load, x);
    if (isa<arith::AddIOp>(inner) && type.isInteger(32))
      return addOrSubtract<arith::AddIOp>(x[0], x[1]);
    if (isa<arith::SubIOp>(inner) && type.isInteger(32))
      return addOrSubtract<arith::SubIOp>(x[0], x[1]);
    // Adding is faster than converting, and the same up to 2^24.
    if (isa<arith::SIToFPOp>(inner) && type.isF32() &&
        x[0].getType().isInteger(32) &&
        inner->hasAttr(tile::kConvertsInPartsAttrName)) {
      Offset sum(e, x[0]);
      Value base = share<arith::SIToFPOp>(type, sum.base);
      auto constant = static_cast<double>(sum.constant);
      return constant == 0 ? base
                           : arith::AddFOp::create(e, base, e.f32(constant));
    }
    if (isa<arith::FloorDivSIOp>(inner))
      if (Value quotient = divideDown(e, x[0], x[1]))
        return quotient;
    if (isa<arith::RemFOp>(inner))
      return takeRemainder(e, x[0], x[1]);
    if (Value result = approximate(e, inner, x))
      return result;
    bool isInexact = type.isF32() && inexact.contains(inner->getResult(0));
    if (isInexact && isa<arith::DivFOp>(inner))
      return divide(x[0], x[1]);

    Operation *copy = e.clone(*inner);
    copy->setOperands(x);
    if (isInexact && isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(inner))
      copy->setAttr("fastmath", e.getAttr<arith::FastMathFlagsAttr>(
                                    arith::FastMathFlags::contract));
    return copy->getResult(0);
  }

  Value divide(Value x, Value y) {
    APFloat divisor(0.0F);
    if (matchPattern(y, m_ConstantFloat(&divisor)))
      if (APFloat inverse = APFloat(1.0F) / divisor; inverse.isNormal())
        return arith::MulFOp::create(e, x, e.f32(inverse.convertToDouble()));
    return e.callIntrinsic("llvm.nvvm.div.full", e.getF32Type(), {x, y});
  }

  /// The indices that change least are applied first, so that elements share
  /// most of their address.
  Value loadElement(tile::LoadScalarOp load, const Registers &x) {
    Value view = x.front();
    auto axes = llvm::to_vector(llvm::seq(load.getIndices().size()));
    auto getLevel = [&](size_t axis) {
      return levels[load.getIndices()[axis]];
    };
    llvm::stable_sort(
        axes, [&](size_t a, size_t b) { return getLevel(a) < getLevel(b); });
    Value pointer = getAddress(e, view, {}), inRange;
    int64_t bits = load.getType().getIntOrFloatBitWidth();
    for (size_t axis : axes) {
      Value index = x[1 + axis];
      Value &isBelow = checks[{view, axis, index}];
      if (!isBelow)
        isBelow = e.below(index, e.getExtent(view, static_cast<int64_t>(axis)));
      inRange = inRange
                    ? share<arith::AndIOp>(isBelow.getType(), inRange, isBelow)
                    : isBelow;
      Offset sum(e, index);
      bool isDense = axis + 1 == axes.size();
      Value &next = pointers[{pointer, axis, isDense ? sum.base : index}];
      if (!next) {
        next =
            offsetBy(e, pointer,
                     getByteOffset(e, view, axis, isDense ? sum.base : index));
        if (!(getLevel(axis) & kColumn))
          e.toHoist.append({next, inRange});
      }
      pointer = next;
      if (isDense)
        pointer =
            offsetBy(e, next, static_cast<int32_t>(sum.constant * bits / 8));
    }
    return loadIf(e, inRange ? inRange : e.i1(true), pointer, load.getType(),
                  load.getOtherwise() ? x.back() : nullptr);
  }

  Emitter &e;
  tile::MapOp op;
  Block &body;
  Value zero;
  /// None for a scalar.
  std::optional<Fragment> fragment;
  DenseMap<Value, Level> levels;
  /// What depends on an element of a tile.
  DenseSet<Value> inexact;
  DenseMap<std::pair<Value, int64_t>, Value> values;
  DenseMap<std::tuple<TypeID, Value, Value>, Value> shared;
  DenseMap<std::tuple<Value, size_t, Value>, Value> checks, pointers;
};
} // namespace

static Registers packFlags(Emitter &e, const Fragment &fragment,
                           ArrayRef<Value> flags) {
  Registers words(fragment.size(), e.i32(0));
  for (int64_t i : llvm::seq<int64_t>(flags.size())) {
    int64_t row = i / fragment.columns, column = i % fragment.columns;
    Value &word = words[row * fragment.registersPerRow + column / 32];
    word = e.bitOr(e.select(flags[i], int64_t{1} << column % 32, 0), word);
  }
  // Pinned, so that the mask is built before the wait for the scores.
  if (!fragment.isInWarp())
    for (Value &word : words)
      word = e.pinWord(word);
  return words;
}

static LogicalResult lowerMap(Emitter &e, tile::MapOp op) {
  for (Value input : llvm::make_filter_range(op.getInputs(), tile::isTile))
    if (Fragment own(input); own.isPacked && own.bits == 1)
      return op.emitOpError("cannot take a tile of i1, got ")
             << input.getType();
  Unroller unroller(e, op);
  if (unroller.isLargeMask())
    return e.set(op, unroller.runInLoop()), success();
  Registers results = unroller.run();
  if (tile::isTile(op) && Fragment(op).isPacked) {
    Fragment fragment(op);
    if (fragment.bits == 1)
      results = packFlags(e, fragment, results);
    else if (fragment.type.getRank() == 1)
      for (Value &result : results)
        result = arith::ExtUIOp::create(
            e, e.getI32Type(),
            e.bitcast(result, e.getIntegerType(fragment.bits)));
    else
      return op.emitOpError("cannot give ") << op.getType();
  }
  e.set(op, results);
  return success();
}

void pipe::populateMapPatterns(Patterns &patterns) { patterns.add(lowerMap); }
