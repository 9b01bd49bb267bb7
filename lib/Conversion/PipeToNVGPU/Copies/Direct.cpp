// Loads and stores that threads do themselves, for what TMA cannot move.

#include "Copies/Addresses.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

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

/// A warp's rows are often narrower than a line of L2, whose rest the next warp
/// wants. Fetching it at once halves the requests between L2's partitions.
static Registers loadWithLine(Emitter &e, Value pointer, int64_t bits) {
  int64_t words = llvm::divideCeilSigned(bits, 32);
  std::string form = words == 1
                         ? llvm::formatv("u{0} $0", bits).str()
                         : llvm::formatv("v{0}.u32 {1}", words,
                                         "{" + listOperands(0, words) + "}")
                               .str();
  return e.inlineAsm(
      "ld.global.L2::128B." + form + ", [" + listOperands(words, 1) + "];",
      llvm::join(SmallVector<StringRef>(words, "=r"), ",") + ",l",
      SmallVector<Type>(words, e.getI32Type()), pointer, /*pinned=*/true);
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
      if (isAligned && fragment.isInWarp() && fragment.type.getRank() == 2)
        return loadWithLine(e, pointer, bits);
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

namespace {
class TileLoad {
public:
  TileLoad(Emitter &e, tile::LoadOp op)
      : op(op), fragment(op), window(e, op, fragment.type),
        arrangement{op.getAligned(), op.getInterleaved()} {}

  RowAccess locate(Emitter &e, int64_t row) const {
    return RowAccess::along(e, window, fragment, row, arrangement);
  }

  void loadChecked(Emitter &e, Registers &results) const {
    for (int64_t row : llvm::seq(fragment.rows))
      llvm::append_range(results, load(e, locate(e, row), fragment));
  }

  void loadWhole(Emitter &e, Value stride, Registers &results) const {
    for (RowAccess &access :
         RowAccess::inWhole(e, window, fragment, arrangement, stride))
      llvm::append_range(results,
                         loadRow(e, access, fragment, /*isAligned=*/true));
  }

  tile::LoadOp op;
  Fragment fragment;
  Window window;
  Arrangement arrangement;
};
} // namespace

static bool isStridedMatrix(tile::LoadOp op) {
  return op.getType().getRank() == 2 && !op.getTable() && !op.getPacked();
}

/// The load into a warp's layout that is `step` from `op`, scalars aside.
static tile::LoadOp findNeighbour(Operation *op,
                                  function_ref<Operation *(Operation *)> step) {
  do
    op = step(op);
  while (op && !tile::touchesTiles(op) && isMemoryEffectFree(op));
  auto load = dyn_cast_if_present<tile::LoadOp>(op);
  return load && isStridedMatrix(load) ? load : nullptr;
}

/// Each thread has many short rows, and most tiles have all of theirs. So one
/// check serves all the rows of adjacent loads.
static void loadTogether(Emitter &e, ArrayRef<TileLoad> loads) {
  Bounds bounds;
  Value isWhole = e.i1(true), isDense = isWhole;
  auto require = [&](Value &all, Value condition) {
    all = e.createOrFold<arith::AndIOp>(condition, all);
  };
  for (const TileLoad &load : loads) {
    load.window.requireWhole(e, bounds);
    require(isWhole, load.locate(e, 0).isEveryGroupAligned());
    require(isWhole, load.window.hasShortStride(e));
    // That stride is worth its own code, in which addresses are immediates.
    std::optional<int64_t> dense = load.window.getDenseRowStride();
    require(isDense,
            dense ? e.equal(load.window.getRowStride(e), *dense) : e.i1(false));
  }
  require(isDense, isWhole);
  Value isInside = bounds.check(e);
  require(isWhole, isInside);
  require(isDense, isInside);

  auto loadAll = [&](function_ref<void(const TileLoad &, Registers &)> one) {
    Registers results;
    for (const TileLoad &load : loads)
      one(load, results);
    return results;
  };
  auto dense = [&] {
    return loadAll([&](const TileLoad &load, Registers &results) {
      load.loadWhole(e, e.i32(*load.window.getDenseRowStride()), results);
    });
  };
  auto strided = [&] {
    return loadAll([&](const TileLoad &load, Registers &results) {
      load.loadWhole(e, load.window.getRowStride(e), results);
    });
  };
  auto checked = [&] {
    // Otherwise ptxas keeps this rare side's addresses in registers throughout.
    llvm::SaveAndRestore opaque(e.lane,
                                e.shuffle(e.lane, e.lane, NVVM::ShflKind::idx));
    return loadAll([&](const TileLoad &load, Registers &results) {
      load.loadChecked(e, results);
    });
  };
  Registers results = e.buildIfElse(
      isDense, dense, [&] { return e.buildIfElse(isWhole, strided, checked); });
  ArrayRef<Value> rest = results;
  for (const TileLoad &load : loads) {
    e.set(tile::LoadOp(load.op),
          Registers(rest.take_front(load.fragment.size())));
    rest = rest.drop_front(load.fragment.size());
  }
}

/// Rows that are known to be out of range load a constant. LLVM may give that
/// the register of a value that changes while a wgmma still reads it.
static void setLoaded(Emitter &e, Value tile, Registers words) {
  if (e.role.getMma() == tile::MmaKind::Wgmma &&
      tile::getTileType(tile).getElementTypeBitWidth() < 32)
    for (Value &word : words)
      word = e.pinWord(word);
  e.set(tile, words);
}

static void lowerLoad(Emitter &e, tile::LoadOp op) {
  if (!Fragment(op).isInWarp() || !isStridedMatrix(op)) {
    Registers results;
    TileLoad(e, op).loadChecked(e, results);
    return setLoaded(e, op, results);
  }
  if (findNeighbour(op, [](Operation *x) { return x->getNextNode(); }))
    return;
  SmallVector<TileLoad, 0> loads;
  for (; op;
       op = findNeighbour(op, [](Operation *x) { return x->getPrevNode(); }))
    loads.insert(loads.begin(), TileLoad(e, op));
  loadTogether(e, loads);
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
  setLoaded(e, op, results);
}

static LogicalResult lowerStore(Emitter &e, tile::StoreOp op) {
  if (op.getAccumulates())
    return op.emitOpError("accumulates, which only a copy from a slot can");
  Fragment fragment(op.getValue());
  Window window(e, op, fragment.type);
  for (int64_t row : llvm::seq(fragment.rows))
    store(e,
          RowAccess::along(e, window, fragment, row,
                           {op.getAligned(), /*isInterleaved=*/false}),
          fragment, fragment.getRow(e.get(op.getValue()), row));
  return success();
}

static void lowerStoreTransposed(Emitter &e, tile::StoreTransposedOp op) {
  Fragment fragment(op.getValue());
  Registers words = e.get(op.getValue()), start = e.scalars(op.getIndices());
  start.back() = e.add(start.back(), e.getFirstRow(fragment));
  Value first = getAddress(e, op.getView(), start);
  for (int64_t column : llvm::seq(fragment.columns)) {
    e.buildIf(e.less(column, e.scalar(op.getValid())), [&] {
      Value pointer =
          offsetBy(e, first,
                   getByteOffset(e, op.getView(), op.getAxis(), e.i32(column)));
      int64_t bit = fragment.getBit(column);
      for (int64_t row : llvm::seq(fragment.rows)) {
        Value word = e.shr(fragment.getRow(words, row)[bit / 32], bit % 32);
        LLVM::StoreOp::create(
            e, arith::TruncIOp::create(e, e.getI16Type(), word),
            offsetBy(e, pointer,
                     static_cast<int32_t>(2 * fragment.getRowOffset(row))));
      }
    });
  }
}

static void lowerScatter(Emitter &e, tile::ScatterOp op) {
  Fragment fragment(op.getValue());
  for (int64_t row : llvm::seq(fragment.rows))
    store(e, locateIndexed(e, op, fragment, row), fragment,
          fragment.getRow(e.get(op.getValue()), row));
}

void pipe::populateDirectPatterns(Patterns &patterns) {
  patterns.add(lowerLoad);
  patterns.add(lowerStore);
  patterns.add(lowerStoreTransposed);
  patterns.add(lowerGather);
  patterns.add(lowerScatter);
}
