// Loads and stores that threads do themselves, for what TMA cannot move.

#include "Emitter.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static Registers getScalars(Emitter &e, ValueRange values) {
  return llvm::map_to_vector(values, [&](Value v) { return e.scalar(v); });
}

static Value offsetBy(Emitter &e, Value pointer, LLVM::GEPArg bytes) {
  return LLVM::GEPOp::create(e, pointer.getType(), e.getI8Type(), pointer,
                             ArrayRef<LLVM::GEPArg>{bytes});
}

/// With `aligned`, the host refuses a view whose rows are not.
static Value getAddress(Emitter &e, Value view, ArrayRef<Value> indices,
                        bool aligned = false) {
  Value pointer = e.getParam(
      aligned ? host::ParamKind::Rows : host::ParamKind::Pointer, view);
  Type element = cast<tile::ViewType>(view.getType()).getElementType();
  for (size_t axis : llvm::seq(indices.size())) {
    Value stride = axis + 1 < indices.size()
                       ? e.getParam(host::ParamKind::Stride, view, axis)
                       : arith::ConstantIntOp::create(
                             e, element.getIntOrFloatBitWidth() / 8, 64)
                             .getResult();
    // Negative indices are out of range, so the cheaper extension will do.
    Value index = arith::ExtUIOp::create(e, e.getI64Type(), indices[axis]);
    if (axis + 1 == indices.size())
      index = arith::ExtSIOp::create(e, e.getI64Type(), indices[axis]);
    pointer = offsetBy(e, pointer,
                       arith::MulIOp::create(e, index, stride).getResult());
  }
  return pointer;
}

namespace {
/// Where one row of a fragment lies in a view.
class RowAccess {
public:
  /// For a load or a store.
  template <typename Op>
  static RowAccess along(Emitter &e, Op op, const Fragment &fragment,
                         int64_t row, bool aligned) {
    Registers indices = getScalars(e, op.getIndices());
    Value &rowIndex = indices[op.getAxis()];
    rowIndex = e.add(e.add(rowIndex, fragment.getRowOffset(row)),
                     e.getFirstRow(fragment));
    RowAccess access(e, fragment);
    if (fragment.type.getRank() == 1)
      return access.locate(op.getView(), indices, indices.size(), false);

    access.extent = e.getExtent(op.getView(), indices.size() - 1);
    std::optional<int64_t> start = getConstantIntValue(indices.back());
    access.columnsFit = start && *start >= 0 &&
                        *start + fragment.type.getDimSize(1) <=
                            getConstantIntValue(access.extent).value_or(0);
    access.firstColumn = indices.back() =
        e.add(indices.back(), e.getFirstColumn(fragment));
    return access.locate(op.getView(), indices, indices.size() - 1,
                         aligned && start && *start * access.bytes % 16 == 0);
  }

  /// For a gather or a scatter.
  template <typename Op>
  static RowAccess indexed(Emitter &e, Op op, const Fragment &fragment,
                           int64_t row) {
    Registers indices = llvm::map_to_vector(
        op.getIndices(), [&](Value v) { return e.get(v)[row]; });
    indices.back() = e.mul(indices.back(), fragment.columns);
    return RowAccess(e, fragment)
        .locate(op.getView(), indices, indices.size(), op.getAligned());
  }

  /// How many elements one instruction can move, given the alignment.
  int64_t getGroup() const {
    return columnsFit && !fragment.isWgmma
               ? std::gcd(fragment.columns, 128 / fragment.bits)
               : 1;
  }

  Value getPointer(int64_t column) {
    return offsetBy(
        e, pointer,
        static_cast<int32_t>(fragment.getColumnOffset(column) * bytes));
  }

  Value isColumnInRange(int64_t column) {
    if (columnsFit)
      return e.i1(true);
    return isBelow(e.add(firstColumn, fragment.getColumnOffset(column)),
                   extent);
  }

  Value inRange;
  bool columnsFit = true, isAligned = false;

private:
  RowAccess(Emitter &e, const Fragment &fragment)
      : e(e), fragment(fragment), bytes(fragment.bits / 8) {}

  /// The first `checked` indices decide whether the row is in range.
  RowAccess locate(Value view, ArrayRef<Value> indices, size_t checked,
                   bool aligned) {
    isAligned = aligned;
    pointer = getAddress(e, view, indices, aligned);
    inRange = e.i1(true);
    for (size_t axis : llvm::seq(checked))
      inRange = e.createOrFold<arith::AndIOp>(
          isBelow(indices[axis], e.getExtent(view, axis)), inRange);
    return *this;
  }

  Value isBelow(Value index, Value limit) {
    return e.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                                         limit);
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

/// A whole row, or zeros if it is out of range.
static Registers load(Emitter &e, RowAccess access, const Fragment &fragment) {
  int64_t group = access.getGroup();
  auto inGroups = [&] { return loadRow(e, access, fragment, group); };
  auto inRange = [&] {
    if (access.isAligned || group == 1)
      return inGroups();
    // Nothing is promised about alignment, but rows usually have it.
    Value address =
        LLVM::PtrToIntOp::create(e, e.getI32Type(), access.getPointer(0));
    return e.buildIfElse(e.equal(e.rem(address, group * fragment.bits / 8), 0),
                         inGroups,
                         [&] { return loadRow(e, access, fragment, 1); });
  };
  auto zeros = [&] { return Registers(fragment.registersPerRow, e.i32(0)); };
  Registers words = e.buildIfElse(access.inRange, inRange, zeros);
  if (!fragment.isPacked)
    for (Value &word : words)
      word = e.bitcast(word, fragment.type.getElementType());
  return words;
}

static void store(Emitter &e, RowAccess access, const Fragment &fragment,
                  ArrayRef<Value> row) {
  Value stores = access.inRange;
  // Each thread of a row has a copy of a row vector.
  if (fragment.type.getRank() == 1)
    stores = e.createOrFold<arith::AndIOp>(
        stores, e.equal(e.getFirstColumn(fragment), 0));
  int64_t group = access.isAligned ? access.getGroup() : 1;
  int64_t bits = group * fragment.bits;
  e.buildIf(stores, [&] {
    for (int64_t column = 0; column < fragment.columns; column += group) {
      int64_t bit = column * fragment.bits;
      Value value = row[bit / 32];
      if (bits > 32)
        value = e.makeVector(row.slice(bit / 32, bits / 32));
      else if (bits < 32)
        value = arith::TruncIOp::create(e, e.getIntegerType(bits),
                                        e.shr(value, bit % 32));
      e.buildIf(access.isColumnInRange(column), [&] {
        LLVM::StoreOp::create(e, value, access.getPointer(column), bits / 8);
      });
    }
  });
}

static void lowerLoad(Emitter &e, tile::LoadOp op) {
  Fragment fragment(op);
  Registers results;
  for (int64_t row : llvm::seq(fragment.rows))
    llvm::append_range(
        results,
        load(e, RowAccess::along(e, op, fragment, row, op.getAligned()),
             fragment));
  e.set(op, results);
}

static void lowerGather(Emitter &e, tile::GatherOp op) {
  Fragment fragment(op);
  Registers results;
  for (int64_t row : llvm::seq(fragment.rows))
    llvm::append_range(
        results, load(e, RowAccess::indexed(e, op, fragment, row), fragment));
  e.set(op, results);
}

static void lowerStore(Emitter &e, tile::StoreOp op) {
  Fragment fragment(op.getValue());
  for (int64_t row : llvm::seq(fragment.rows))
    store(e, RowAccess::along(e, op, fragment, row, /*aligned=*/false),
          fragment, fragment.getRow(e.get(op.getValue()), row));
}

static void lowerScatter(Emitter &e, tile::ScatterOp op) {
  Fragment fragment(op.getValue());
  for (int64_t row : llvm::seq(fragment.rows))
    store(e, RowAccess::indexed(e, op, fragment, row), fragment,
          fragment.getRow(e.get(op.getValue()), row));
}

template <typename Op>
static Value getElementAddress(Emitter &e, Op op) {
  return getAddress(e, op.getView(), getScalars(e, op.getIndices()));
}

static void lowerLoadScalar(Emitter &e, tile::LoadScalarOp op) {
  auto load = LLVM::LoadOp::create(e, e.getF32Type(), getElementAddress(e, op));
  load.setInvariant(true);
  e.set(op, {load});
}

static void lowerStoreScalar(Emitter &e, tile::StoreScalarOp op) {
  Value isFirst = e.equal(e.thread, 0);
  e.buildIf(arith::AndIOp::create(e, isFirst, e.scalar(op.getCondition())),
            [&] {
              LLVM::StoreOp::create(e, e.scalar(op.getValue()),
                                    getElementAddress(e, op));
            });
}

/// Floats without a sign compare as their bits do.
static void lowerStoreMax(Emitter &e, tile::StoreMaxOp op) {
  Value own = e.i32(0);
  for (Value value : e.get(op.getValues()))
    own = e.max(e.bitcast(value, e.getI32Type()), own);
  Value largest = NVVM::ReduxOp::create(e, e.getI32Type(), own,
                                        NVVM::ReduxKind::MAX, e.i32(-1));
  e.buildIf(e.equal(e.lane, 0), [&] {
    LLVM::AtomicRMWOp::create(e, LLVM::AtomicBinOp::max,
                              getElementAddress(e, op), largest,
                              LLVM::AtomicOrdering::monotonic, "device");
  });
}

static void lowerExtent(Emitter &e, tile::ExtentOp op) {
  e.set(op, {e.getExtent(op.getView(), static_cast<int64_t>(op.getAxis()))});
}

void pipe::populateGlobalMemoryPatterns(Patterns &patterns) {
  patterns.add(lowerLoad);
  patterns.add(lowerStore);
  patterns.add(lowerGather);
  patterns.add(lowerScatter);
  patterns.add(lowerLoadScalar);
  patterns.add(lowerStoreScalar);
  patterns.add(lowerStoreMax);
  patterns.add(lowerExtent);
}
