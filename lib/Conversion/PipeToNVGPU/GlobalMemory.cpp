// Loads and stores that threads do themselves, for what TMA cannot move.

#include "Addresses.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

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
  int64_t group = access.group;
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
    Registers loaded = e.buildIfElse(access.isColumnInRange(column), load, [&] {
      return Registers(llvm::divideCeil(bits, 32), e.i32(0));
    });
    int64_t bit = fragment.getBit(column);
    for (auto [word, part] :
         llvm::zip(llvm::drop_begin(words, bit / 32), loaded))
      word = e.bitOr(e.shl(part, bit % 32), word);
  }
  if (!fragment.isPacked)
    for (Value &word : words)
      word = e.bitcast(word, fragment.type.getElementType());
  return words;
}

/// A whole row, or zeros if it is out of range.
static Registers load(Emitter &e, RowAccess access, const Fragment &fragment) {
  auto zeros = [&] {
    Value zero = e.i32(0);
    if (!fragment.isPacked)
      zero = e.bitcast(zero, fragment.type.getElementType());
    return Registers(fragment.registersPerRow, zero);
  };
  auto loadOrZeros = [&](bool isAligned) {
    return e.buildIfElse(
        access.inRange, [&] { return loadRow(e, access, fragment, isAligned); },
        zeros);
  };
  // Where nothing is promised about alignment, rows still usually have it.
  return e.buildIfElse(
      access.isEveryGroupAligned(), [&] { return loadOrZeros(true); },
      [&] { return loadOrZeros(false); });
}

static void store(Emitter &e, RowAccess access, const Fragment &fragment,
                  ArrayRef<Value> row) {
  Value stores = access.inRange;
  // Each thread of a row has a copy of a row vector.
  if (fragment.type.getRank() == 1)
    stores = e.createOrFold<arith::AndIOp>(
        stores, e.equal(e.getFirstColumn(fragment), 0));
  int64_t group = access.isAligned ? access.group : 1;
  int64_t bits = group * fragment.bits;
  e.buildIf(stores, [&] {
    for (int64_t column = 0; column < fragment.columns; column += group) {
      int64_t bit = fragment.getBit(column);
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
  Window window(e, op, fragment.type);
  Arrangement arrangement{op.getAligned(), op.getInterleaved()};
  auto locate = [&](int64_t row) {
    return RowAccess::along(e, window, fragment, row, arrangement);
  };
  auto loadChecked = [&] {
    Registers results;
    for (int64_t row : llvm::seq(fragment.rows))
      llvm::append_range(results, load(e, locate(row), fragment));
    return results;
  };
  if (!fragment.isInWarp() || fragment.type.getRank() == 1)
    return e.set(op, loadChecked());

  // Each thread has many short rows, so one check serves them all.
  auto loadWhole = [&] {
    Registers results;
    for (RowAccess &access :
         RowAccess::inWhole(e, window, fragment, arrangement))
      llvm::append_range(results,
                         loadRow(e, access, fragment, /*isAligned=*/true));
    return results;
  };
  Value isAligned = locate(0).isEveryGroupAligned();
  e.set(op, e.buildIfElse(
                e.createOrFold<arith::AndIOp>(window.isWhole(e), isAligned),
                loadWhole, loadChecked));
}

template <typename Op>
static RowAccess locateIndexed(Emitter &e, Op op, const Fragment &fragment,
                               int64_t row) {
  return RowAccess::indexed(e, op.getView(), op.getIndices(), fragment, row,
                            {op.getAligned(), op.getInterleaved()});
}

static void lowerGather(Emitter &e, tile::GatherOp op) {
  Fragment fragment(op);
  Registers results;
  for (int64_t row : llvm::seq(fragment.rows))
    llvm::append_range(results,
                       load(e, locateIndexed(e, op, fragment, row), fragment));
  e.set(op, results);
}

static void lowerStore(Emitter &e, tile::StoreOp op) {
  Fragment fragment(op.getValue());
  Window window(e, op, fragment.type);
  for (int64_t row : llvm::seq(fragment.rows))
    store(e,
          RowAccess::along(e, window, fragment, row,
                           {op.getAligned(), /*isInterleaved=*/false}),
          fragment, fragment.getRow(e.get(op.getValue()), row));
}

static void lowerScatter(Emitter &e, tile::ScatterOp op) {
  Fragment fragment(op.getValue());
  for (int64_t row : llvm::seq(fragment.rows))
    store(e, locateIndexed(e, op, fragment, row), fragment,
          fragment.getRow(e.get(op.getValue()), row));
}

void pipe::populateGlobalMemoryPatterns(Patterns &patterns) {
  patterns.add(lowerLoad);
  patterns.add(lowerStore);
  patterns.add(lowerGather);
  patterns.add(lowerScatter);
}
