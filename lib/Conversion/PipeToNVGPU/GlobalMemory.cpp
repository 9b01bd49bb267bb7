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

static Value getStride(Emitter &e, Value view, size_t axis) {
  auto type = cast<tile::ViewType>(view.getType());
  if (static_cast<int64_t>(axis) + 1 < type.getRank())
    return e.getParam(host::ParamKind::Stride, view, axis);
  return arith::ConstantIntOp::create(
      e, type.getElementType().getIntOrFloatBitWidth() / 8, 64);
}

static Value advance(Emitter &e, Value pointer, Value view, size_t axis,
                     Value index) {
  Value wide = arith::ExtSIOp::create(e, e.getI64Type(), index);
  return offsetBy(
      e, pointer,
      arith::MulIOp::create(e, wide, getStride(e, view, axis)).getResult());
}

/// With `aligned`, the host refuses a view whose rows are not.
static Value getAddress(Emitter &e, Value view, ArrayRef<Value> indices,
                        bool aligned = false) {
  Value pointer = e.getParam(
      aligned ? host::ParamKind::Rows : host::ParamKind::Pointer, view);
  for (auto [axis, index] : llvm::enumerate(indices))
    pointer = advance(e, pointer, view, axis, index);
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
    RowAccess access(e, op.getView(), fragment);
    bool hasColumns = fragment.type.getRank() == 2;
    if (hasColumns) {
      access.extent = e.getExtent(op.getView(), indices.size() - 1);
      std::optional<int64_t> start = getConstantIntValue(indices.back());
      access.columnsFit = start && *start >= 0 &&
                          *start + fragment.type.getDimSize(1) <=
                              getConstantIntValue(access.extent).value_or(0);
      access.isAligned = aligned && start && *start * access.bytes % 16 == 0;
      indices.back() = e.add(indices.back(), e.getFirstColumn(fragment));
    }
    access.firstColumn = indices.back();

    // Summed apart, what changes in a loop is left with one multiplication, and
    // that the same in every thread.
    Value own = e.add(e.getFirstRow(fragment), fragment.getRowOffset(row));
    Value firstRow = std::exchange(indices[op.getAxis()], own);
    access.pointer =
        advance(e, getAddress(e, op.getView(), indices, access.isAligned),
                op.getView(), op.getAxis(), firstRow);
    indices[op.getAxis()] = e.add(own, firstRow);
    access.checkRange(ArrayRef(indices).drop_back(hasColumns));
    return access;
  }

  /// For a gather or a scatter.
  template <typename Op>
  static RowAccess indexed(Emitter &e, Op op, const Fragment &fragment,
                           int64_t row) {
    Registers indices = llvm::map_to_vector(
        op.getIndices(), [&](Value v) { return e.get(v)[row]; });
    indices.back() = e.mul(indices.back(), fragment.columns);
    RowAccess access(e, op.getView(), fragment);
    access.isAligned = op.getAligned();
    access.firstColumn = indices.back();
    access.pointer = getAddress(e, op.getView(), indices, access.isAligned);
    access.checkRange(indices);
    return access;
  }

  /// Whether, in every row of the view, these columns start on a multiple of
  /// `alignment` bytes.
  Value isEveryRowAligned(int64_t alignment) {
    Value bits = LLVM::PtrToIntOp::create(
        e, e.getI32Type(), e.getParam(host::ParamKind::Pointer, view));
    for (int64_t axis :
         llvm::seq(cast<tile::ViewType>(view.getType()).getRank() - 1))
      bits = e.bitOr(bits, arith::TruncIOp::create(e, e.getI32Type(),
                                                   getStride(e, view, axis))
                               .getResult());
    return e.equal(e.rem(e.bitOr(bits, e.mul(firstColumn, bytes)), alignment),
                   0);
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
  RowAccess(Emitter &e, Value view, const Fragment &fragment)
      : e(e), view(view), fragment(fragment), bytes(fragment.bits / 8) {}

  void checkRange(ArrayRef<Value> indices) {
    inRange = e.i1(true);
    for (auto [axis, index] : llvm::enumerate(indices))
      inRange = e.createOrFold<arith::AndIOp>(
          isBelow(index, e.getExtent(view, axis)), inRange);
  }

  Value isBelow(Value index, Value limit) {
    return e.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                                         limit);
  }
  Emitter &e;
  Value view;
  const Fragment &fragment;
  int64_t bytes;
  Value pointer, firstColumn, extent;
};
} // namespace

/// Loads an integer of `bits` element by element. As straight code, ptxas would
/// predicate it, and the rows that are aligned would pay for it too.
static Value loadInLoop(Emitter &e, Value pointer, int64_t bits,
                        int64_t elementBits) {
  Type type = e.getIntegerType(bits);
  auto constant = [&](int64_t n) {
    return arith::ConstantIntOp::create(e, type, n).getResult();
  };
  Value end = e.i32(bits / 8);
  Value start = e.i32(0), step = e.i32(elementBits / 8);
  auto loop = scf::ForOp::create(e, start, end, step, constant(0));
  auto rolled = LLVM::LoopUnrollAttr::get(e.getContext(), e.getBoolAttr(true),
                                          {}, {}, {}, {}, {}, {});
  loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                       e.getContext(), {}, {}, {}, rolled, {},
                                       {}, {}, {}, {}, {}, {}, {}, {}, {}, {}));
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(loop.getBody());
  Value element =
      LLVM::LoadOp::create(e, e.getIntegerType(elementBits),
                           offsetBy(e, pointer, loop.getInductionVar()));
  element = arith::ExtUIOp::create(e, type, element);
  element = arith::ShLIOp::create(e, element, constant(bits - elementBits));
  Value earlier = arith::ShRUIOp::create(e, loop.getRegionIterArg(0),
                                         constant(elementBits));
  scf::YieldOp::create(e,
                       arith::OrIOp::create(e, earlier, element).getResult());
  return loop.getResult(0);
}

/// Loads a row as i32 words, a group of elements at a time.
static Registers loadRow(Emitter &e, RowAccess &access,
                         const Fragment &fragment, bool isAligned) {
  int64_t group = access.getGroup();
  Registers words(fragment.registersPerRow, e.i32(0));
  int64_t bits = group * fragment.bits;
  for (int64_t column = 0; column < fragment.columns; column += group) {
    auto load = [&]() -> Registers {
      Type type = e.getIntegerType(bits);
      if (bits > 32)
        type = VectorType::get(bits / 32, e.getI32Type());
      Value pointer = access.getPointer(column);
      Value loaded =
          isAligned
              ? LLVM::LoadOp::create(e, type, pointer, bits / 8)
              : e.bitcast(loadInLoop(e, pointer, bits, fragment.bits), type);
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
  auto loadOrZeros = [&](bool isAligned) {
    return e.buildIfElse(
        access.inRange, [&] { return loadRow(e, access, fragment, isAligned); },
        [&] { return Registers(fragment.registersPerRow, e.i32(0)); });
  };
  // Where nothing is promised about alignment, rows still usually have it.
  Registers words = e.buildIfElse(
      access.isAligned || group == 1
          ? e.i1(true)
          : access.isEveryRowAligned(group * fragment.bits / 8),
      [&] { return loadOrZeros(true); }, [&] { return loadOrZeros(false); });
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
  Value isFirst = e.equal(e.thread, e.role.getFirstWarp() * kWarpThreads);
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
