// Loads and stores that threads do themselves, for what TMA cannot move.

#include "Emitter.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

namespace {
/// Where one row of a fragment lies in a view.
class RowAccess {
public:
  template <typename Op>
  RowAccess(Emitter &e, Op op, const Fragment &fragment, int64_t row)
      : e(e), fragment(fragment), bytes(fragment.bits / 8) {
    Value view = op.getView();
    Registers indices = llvm::map_to_vector(
        op.getIndices(), [&](Value v) { return e.scalar(v); });
    Value &rowIndex = indices[op.getAxis()];
    rowIndex = e.add(e.add(rowIndex, fragment.getRowOffset(row)),
                     e.getFirstRow(fragment));

    auto last = static_cast<int64_t>(indices.size()) - 1;
    bool hasColumns = fragment.type.getRank() == 2;
    if (hasColumns) {
      extent = e.getExtent(view, last);
      std::optional<int64_t> start = getConstantIntValue(indices[last]);
      columnsFit = start && *start >= 0 &&
                   *start + fragment.type.getDimSize(1) <=
                       getConstantIntValue(extent).value_or(0);
      firstColumn = indices[last] =
          e.add(indices[last], e.getFirstColumn(fragment));
    }

    pointer = e.getParam(host::ParamKind::Pointer, view);
    inRange = e.i1(true);
    for (int64_t axis : llvm::seq(last + 1)) {
      if (axis < last || !hasColumns)
        inRange = e.createOrFold<arith::AndIOp>(
            isBelow(indices[axis], e.getExtent(view, axis)), inRange);
      Value stride =
          axis < last ? e.getParam(host::ParamKind::Stride, view, axis)
                      : arith::ConstantIntOp::create(e, bytes, 64).getResult();
      Value index = arith::ExtSIOp::create(e, e.getI64Type(), indices[axis]);
      pointer = offsetBy(arith::MulIOp::create(e, index, stride).getResult());
    }
  }

  Value getPointer(int64_t column) {
    return offsetBy(
        static_cast<int32_t>(fragment.getColumnOffset(column) * bytes));
  }

  Value isColumnInRange(int64_t column) {
    if (columnsFit)
      return e.i1(true);
    return isBelow(e.add(firstColumn, fragment.getColumnOffset(column)),
                   extent);
  }

  Value inRange;
  bool columnsFit = true;

private:
  Value isBelow(Value index, Value limit) {
    return e.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                                         limit);
  }
  Value offsetBy(LLVM::GEPArg offset) {
    return LLVM::GEPOp::create(e, pointer.getType(), e.getI8Type(), pointer,
                               ArrayRef<LLVM::GEPArg>{offset});
  }

  Emitter &e;
  const Fragment &fragment;
  int64_t bytes;
  Value pointer, firstColumn, extent;
};
} // namespace

/// Loads a row as i32 words, `group` elements at a time.
static Registers loadRow(Emitter &e, RowAccess &access,
                         const Fragment &fragment, int64_t group) {
  Registers words(fragment.registersPerRow, e.i32(0));
  int64_t bits = group * fragment.bits;
  for (int64_t column = 0; column < fragment.columns; column += group) {
    auto load = [&]() -> Registers {
      Type type = e.getIntegerType(bits);
      if (bits > 32)
        type = VectorType::get(bits / 32, e.getI32Type());
      Value loaded =
          LLVM::LoadOp::create(e, type, access.getPointer(column), bits / 8);
      if (bits > 32)
        return e.splitVector(loaded);
      return {bits < 32 ? arith::ExtUIOp::create(e, e.getI32Type(), loaded)
                        : loaded};
    };
    Registers loaded = e.buildIfElse(access.isColumnInRange(column), load,
                                     [&] { return Registers{e.i32(0)}; });
    int64_t bit = column * fragment.bits;
    for (auto [word, part] :
         llvm::zip(llvm::drop_begin(words, bit / 32), loaded))
      word = e.bitOr(e.shl(part, bit % 32), word);
  }
  return words;
}

static void lowerLoad(Emitter &e, tile::LoadOp op) {
  Fragment fragment(op);
  Registers results;
  for (int64_t row : llvm::seq(fragment.rows)) {
    RowAccess access(e, op, fragment, row);
    // Nothing is promised about alignment, but rows usually have it.
    int64_t group = access.columnsFit && !fragment.isWgmma
                        ? std::gcd(fragment.columns, 128 / fragment.bits)
                        : 1;
    auto load = [&] {
      Value address =
          LLVM::PtrToIntOp::create(e, e.getI32Type(), access.getPointer(0));
      Value isAligned =
          group == 1 ? e.i1(true)
                     : e.equal(e.rem(address, group * fragment.bits / 8), 0);
      return e.buildIfElse(
          isAligned, [&] { return loadRow(e, access, fragment, group); },
          [&] { return loadRow(e, access, fragment, 1); });
    };
    auto zeros = [&] { return Registers(fragment.registersPerRow, e.i32(0)); };
    for (Value word : e.buildIfElse(access.inRange, load, zeros))
      results.push_back(fragment.isPacked
                            ? word
                            : e.bitcast(word, fragment.type.getElementType()));
  }
  e.set(op, results);
}

static void lowerStore(Emitter &e, tile::StoreOp op) {
  Fragment fragment(op.getValue());
  Registers registers = e.get(op.getValue());
  for (int64_t row : llvm::seq(fragment.rows)) {
    RowAccess access(e, op, fragment, row);
    Value stores = access.inRange;
    // Each thread of a row has a copy of a row vector.
    if (fragment.type.getRank() == 1)
      stores = e.createOrFold<arith::AndIOp>(
          stores, e.equal(e.getFirstColumn(fragment), 0));
    e.buildIf(stores, [&] {
      for (int64_t column : llvm::seq(fragment.columns)) {
        int64_t bit = column * fragment.bits;
        Value value = fragment.getRow(registers, row)[bit / 32];
        if (fragment.isPacked)
          value = arith::TruncIOp::create(e, e.getIntegerType(fragment.bits),
                                          e.shr(value, bit % 32));
        e.buildIf(access.isColumnInRange(column), [&] {
          LLVM::StoreOp::create(e, value, access.getPointer(column));
        });
      }
    });
  }
}

static void lowerLoadScalar(Emitter &e, tile::LoadScalarOp op) {
  Value pointer = e.getParam(host::ParamKind::Pointer, op.getView());
  auto load = LLVM::LoadOp::create(e, e.getF32Type(), pointer);
  load.setInvariant(true);
  e.set(op, {load});
}

static void lowerExtent(Emitter &e, tile::ExtentOp op) {
  e.set(op, {e.getExtent(op.getView(), static_cast<int64_t>(op.getAxis()))});
}

void pipe::populateGlobalMemoryPatterns(Patterns &patterns) {
  patterns.add(lowerLoad);
  patterns.add(lowerStore);
  patterns.add(lowerLoadScalar);
  patterns.add(lowerExtent);
}
