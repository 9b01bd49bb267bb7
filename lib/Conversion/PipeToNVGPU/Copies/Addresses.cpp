#include "Copies/Addresses.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// Interleaving mixes the scales of tokens, which lie along this axis.
constexpr int64_t kTokenAxis = 1;

static Value getStride(Emitter &e, Value view, size_t axis) {
  tile::ViewType type = tile::getViewType(view);
  if (static_cast<int64_t>(axis) + 1 < type.getRank())
    return e.getParam(host::ParamKind::Stride, view, axis);
  return arith::ConstantIntOp::create(
      e, type.getElementType().getIntOrFloatBitWidth() / 8, 64);
}

static Value getLowWord(Emitter &e, Value wide) {
  return arith::TruncIOp::create(e, e.getI32Type(), wide);
}

Value pipe::offsetBy(Emitter &e, Value pointer, LLVM::GEPArg bytes) {
  return LLVM::GEPOp::create(e, pointer.getType(), e.getI8Type(), pointer,
                             ArrayRef<LLVM::GEPArg>{bytes});
}

Value pipe::getByteOffset(Emitter &e, Value view, size_t axis, Value index) {
  Value wide = arith::ExtSIOp::create(e, e.getI64Type(), index);
  return arith::MulIOp::create(e, wide, getStride(e, view, axis));
}

Value pipe::getAddress(Emitter &e, Value view, ArrayRef<Value> indices,
                       bool aligned) {
  Value pointer = e.getParam(
      aligned ? host::ParamKind::Rows : host::ParamKind::Pointer, view);
  for (auto [axis, index] : llvm::enumerate(indices))
    pointer = offsetBy(e, pointer, getByteOffset(e, view, axis, index));
  return pointer;
}

Value pipe::isInView(Emitter &e, Value view, ArrayRef<Value> indices) {
  Value inRange = e.i1(true);
  for (auto [axis, index] : llvm::enumerate(indices))
    inRange = e.bitAnd(e.below(index, e.getExtent(view, axis)), inRange);
  return inRange;
}

Value pipe::loadIf(Emitter &e, Value condition, Value pointer, Type type,
                   Value otherwise) {
  unsigned bits = type.getIntOrFloatBitWidth();
  Type own = e.getIntegerType(bits),
       word = e.getIntegerType(std::max(bits, 32u));
  Value start = otherwise ? e.bitcast(otherwise, own)
                          : arith::ConstantIntOp::create(e, own, 0);
  if (own != word)
    start = e.createOrFold<arith::ExtUIOp>(word, start);
  Value loaded = e.inlineAsm(
      llvm::formatv("@$2 ld.global.nc.u{0} $0, [$1];", bits),
      bits == 64 ? "=l,l,b,0" : "=r,l,b,0", word, {pointer, condition, start},
      /*pinned=*/false)[0];
  if (own != word)
    loaded = arith::TruncIOp::create(e, own, loaded);
  return e.bitcast(loaded, type);
}

Value pipe::lookUpPage(Emitter &e, Value table, Value sequence, Value token,
                       int64_t pageSize) {
  Value entry[] = {sequence, e.div(token, pageSize)};
  Value exists = isInView(e, table, entry);
  Value pointer = getAddress(e, table, entry);
  return loadIf(e, exists, pointer, e.getI32Type(), e.i32(-1));
}

void Bounds::requireBelow(Emitter &e, Value index, Value limit) {
  for (auto &[known, least] : limits) {
    if (isEqualConstantIntOrValue(known, index)) {
      least = e.min(least, limit);
      return;
    }
  }
  limits.emplace_back(index, limit);
}

Value Bounds::check(Emitter &e) const {
  Value all = e.i1(true);
  for (auto [index, limit] : limits)
    all = e.bitAnd(e.below(index, limit), all);
  return all;
}

Registers Window::getStart(Emitter &e, ScalarBuilder::Int piece) const {
  Registers start = indices;
  for (int64_t later : llvm::seq<int64_t>(1, countPieces())) {
    Value isIt = e.equal(piece, later);
    start[0] = e.select(isIt, pieces[2 * later - 2], start[0]);
    start[axis] = e.select(isIt, pieces[2 * later - 1], start[axis]);
  }
  return start;
}

RowPlace Window::locateRow(Emitter &e, function_ref<Value()> getRow) const {
  Value row = getRow();
  RowPlace place{indices, e.i1(true)};
  if (table) {
    int64_t pageSize = tile::getViewType(view).getShape()[axis];
    place.indices[axis] = e.rem(e.add(indices[axis], row), pageSize);
    OpBuilder::InsertionGuard guard(e);
    e.moveUpTo({indices[0], indices[axis], e.warpInRole, e.rowWarp, e.lane});
    place.indices[0] = lookUpPage(e, table, indices[0],
                                  e.add(indices[axis], getRow()), pageSize);
  } else if (isPacked) {
    place.indices[axis + 1] = e.add(indices[axis + 1], e.rem(row, heads));
    row = e.div(row, heads);
    place.indices[axis] = e.add(indices[axis], row);
    place.isValid = e.less(row, pieceRows);
  } else {
    place.indices = getStart(e, e.div(row, pieceRows));
    place.indices[axis] = e.add(place.indices[axis], e.rem(row, pieceRows));
  }
  if (valid)
    place.isValid = e.bitAnd(e.less(row, valid), place.isValid);
  return place;
}

Window Window::getHalf(Emitter &e, int64_t piece,
                       ScalarBuilder::Int half) const {
  Window part = *this;
  part.pieceRows /= 2;
  part.pieces.clear();
  part.indices = getStart(e, piece);
  Value skipped = e.mul(half, part.pieceRows);
  part.indices[axis] = e.add(part.indices[axis], skipped);
  if (valid)
    part.valid = e.sub(e.sub(valid, piece * pieceRows), skipped);
  return part;
}

Value Window::countRows(Emitter &e, int64_t piece) const {
  Registers start = getStart(e, piece);
  Value rows = e.min(e.sub(e.getExtent(view, axis), start[axis]), pieceRows);
  if (valid)
    rows = e.max(e.min(rows, e.sub(valid, piece * pieceRows)), 0);
  return e.select(isInView(e, view, ArrayRef(start).drop_back()), rows, 0);
}

void Window::requireWhole(Emitter &e, Bounds &bounds) const {
  if (valid)
    bounds.requireBelow(e, e.i32(countPieces() * pieceRows - 1),
                        e.max(valid, 0));
  Value starts = e.max(e.sub(e.getExtent(view, axis), pieceRows - 1), 0);
  for (int64_t piece : llvm::seq(countPieces())) {
    Registers start = getStart(e, piece);
    for (int64_t i : llvm::seq<int64_t>(start.size() - 1))
      bounds.requireBelow(e, start[i],
                          i == axis ? starts : e.getExtent(view, i));
  }
}

Value Window::hasShortStride(Emitter &e) const {
  Value limit = arith::ConstantIntOp::create(e, int64_t{1} << 32, 64);
  return e.below(getStride(e, view, axis), limit);
}

RowAccess::RowAccess(Emitter &e, Value view, const Fragment &fragment,
                     Arrangement arrangement)
    : inRange(e.i1(true)), e(e), view(view), fragment(fragment),
      arrangement(arrangement), bytes(fragment.bits / 8) {}

void RowAccess::findColumns(Registers &indices) {
  startColumn = firstColumn = indices.back();
  if (fragment.type.getRank() == 1)
    return;
  firstColumn = indices.back() = e.add(startColumn, e.getFirstColumn(fragment));

  int64_t extent = tile::getViewType(view).getShape().back();
  int64_t start = getConstantIntValue(startColumn).value_or(-1);
  columnsFit = start >= 0 && ShapedType::isStatic(extent) &&
               start + fragment.type.getDimSize(1) <= extent;
  if (start < 0 || ShapedType::isDynamic(extent) || arrangement.isInterleaved)
    return;
  isAligned = arrangement.isAligned && start * bytes % 16 == 0;
  group = std::gcd(fragment.run, 16 / bytes);
  // Each group is wholly in range or wholly out.
  if (!columnsFit)
    group = std::gcd(group, extent - start);
}

void RowAccess::deferInterleaved(Registers &indices, Value row) {
  token = row;
  indices[kTokenAxis] = e.bitAnd(row, -kInterleavedTokens);
  indices.back() = e.i32(0);
}

RowAccess RowAccess::along(Emitter &e, const Window &window,
                           const Fragment &fragment, int64_t row,
                           Arrangement arrangement) {
  RowAccess access(e, window.view, fragment, arrangement);
  int64_t offset = fragment.getRowOffset(row);
  auto getRow = [&] { return e.add(e.getFirstRow(fragment), offset); };
  if (!window.isStrided()) {
    auto [indices, isValid] = window.locateRow(e, getRow);
    access.findColumns(indices);
    access.inRange = e.bitAnd(
        isInView(e, window.view, ArrayRef(indices).drop_back()), isValid);
    if (arrangement.isInterleaved)
      access.deferInterleaved(indices, indices[window.axis]);
    access.pointer = getAddress(e, window.view, indices, access.isAligned);
    return access;
  }
  Value own = getRow();
  if (window.valid)
    access.inRange = e.less(own, window.valid);
  Value piece = window.countPieces() == 1 || fragment.isInWarp()
                    ? e.i32(offset / window.pieceRows)
                    : e.div(own, window.pieceRows);
  own = e.sub(own, e.mul(piece, window.pieceRows));
  Registers indices = window.getStart(e, piece);
  access.findColumns(indices);

  Value firstRow = indices[window.axis];
  indices[window.axis] = e.add(own, firstRow);
  bool hasColumns = fragment.type.getRank() == 2;
  access.inRange = e.bitAnd(
      isInView(e, window.view, ArrayRef(indices).drop_back(hasColumns)),
      access.inRange);
  if (arrangement.isInterleaved) {
    access.deferInterleaved(indices, indices[window.axis]);
    access.pointer = getAddress(e, window.view, indices);
    return access;
  }
  // Summed apart, what changes in a loop is left with one multiplication, and
  // that the same in every thread.
  indices[window.axis] = own;
  access.pointer =
      offsetBy(e, getAddress(e, window.view, indices, access.isAligned),
               getByteOffset(e, window.view, window.axis, firstRow));
  return access;
}

Value Window::getRowStride(Emitter &e) const {
  return getLowWord(e, getStride(e, view, axis));
}

std::optional<int64_t> Window::getDenseRowStride() const {
  tile::ViewType type = tile::getViewType(view);
  ArrayRef<int64_t> inner = type.getShape().drop_front(axis + 1);
  if (ShapedType::isDynamicShape(inner) ||
      !llvm::isUInt<16>(ShapedType::getNumElements(inner)))
    return std::nullopt;
  return ShapedType::getNumElements(inner) *
         type.getElementType().getIntOrFloatBitWidth() / 8;
}

static Value stepRows(Emitter &e, Value pointer, Value stride,
                      ScalarBuilder::Int rows) {
  Value operands[] = {stride, e.i32(rows), pointer};
  if (isZeroInteger(operands[1]))
    return pointer;
  if (getConstantIntValue(stride) && getConstantIntValue(operands[1]))
    return offsetBy(e, pointer, e.mul(stride, operands[1]));
  // Written out, LLVM would keep each row's product in registers throughout.
  return e
      .inlineAsm("mad.wide.u32 $0, $1, $2, $3;", "=l,r,r,l", pointer.getType(),
                 operands, /*pinned=*/false)
      .front();
}

std::vector<RowAccess> RowAccess::inWhole(Emitter &e, const Window &window,
                                          const Fragment &fragment,
                                          Arrangement arrangement,
                                          Value stride) {
  // Rows are a fixed step from the first of their piece or, if interleaved,
  // from the first with the same place in its group.
  int64_t period = arrangement.isInterleaved ? kInterleavedTokens : 1;
  DenseMap<std::pair<int64_t, int64_t>, int64_t> firsts;
  std::vector<RowAccess> accesses;
  for (int64_t row : llvm::seq(fragment.rows)) {
    int64_t offset = fragment.getRowOffset(row);
    int64_t piece = offset / window.pieceRows;
    int64_t first =
        firsts.try_emplace({piece, offset % period}, row).first->second;
    if (first != row) {
      RowAccess access = accesses[first];
      access.pointer = stepRows(e, access.pointer, stride,
                                offset - fragment.getRowOffset(first));
      accesses.push_back(access);
      continue;
    }

    RowAccess access(e, window.view, fragment, arrangement);
    Registers indices = window.getStart(e, piece);
    access.findColumns(indices);
    Value own = e.add(e.getFirstRow(fragment), offset % window.pieceRows);
    Value firstRow = std::exchange(indices[window.axis], own);
    // Whole groups of interleaved rows can be stepped over like any others.
    if (arrangement.isInterleaved) {
      access.deferInterleaved(indices, e.add(own, e.rem(firstRow, period)));
      firstRow = e.bitAnd(firstRow, -period);
    }
    // What may change in a loop is added last.
    Value outer =
        window.axis == 0 ? e.i32(0) : std::exchange(indices[0], e.i32(0));
    Value start = getAddress(e, window.view, indices, access.isAligned);
    Value bytes = arith::MulIOp::create(
        e, arith::ExtUIOp::create(e, e.getI64Type(), outer),
        getStride(e, window.view, 0));
    start = offsetBy(e, start, bytes);
    e.toHoist.push_back(start);
    access.pointer = stepRows(e, start, stride, firstRow);
    accesses.push_back(access);
  }
  return accesses;
}

RowAccess RowAccess::indexed(Emitter &e, Value view, ValueRange vectors,
                             const Fragment &fragment, int64_t row,
                             Arrangement arrangement) {
  RowAccess access(e, view, fragment, arrangement);
  Registers indices = llvm::map_to_vector(
      vectors, [&](Value v) { return e.getRowValues(v, fragment)[row]; });
  int64_t width =
      fragment.type.getRank() == 2 ? fragment.type.getDimSize(1) : 1;
  Value start = e.i32(0);
  if (!indices.empty())
    start = indices.back() = e.mul(indices.back(), width);
  access.inRange = isInView(e, view, indices);
  access.startColumn = access.firstColumn = start;
  if (fragment.type.getRank() == 2)
    access.firstColumn = indices.back() =
        e.add(start, e.getFirstColumn(fragment));
  if (arrangement.isInterleaved) {
    access.deferInterleaved(indices, indices[kTokenAxis]);
  } else {
    access.isAligned = arrangement.isAligned;
    access.group = std::gcd(fragment.run, 16 / access.bytes);
  }
  if (ArrayRef<int64_t> shape = tile::getViewType(view).getShape();
      fragment.type.getRank() == 2 && shape.back() < width) {
    access.columnsFit = false;
    access.group = std::gcd(access.group, shape.back());
  }
  access.pointer = getAddress(e, view, indices, access.isAligned);
  return access;
}

Value RowAccess::isEveryGroupAligned() {
  if (isAligned || group == 1)
    return e.i1(true);
  Value bits = LLVM::PtrToIntOp::create(
      e, e.getI32Type(), e.getParam(host::ParamKind::Pointer, view));
  for (int64_t axis : llvm::seq(tile::getViewType(view).getRank() - 1))
    bits = e.bitOr(bits, getLowWord(e, getStride(e, view, axis)));
  return e.equal(e.rem(e.bitOr(bits, e.mul(startColumn, bytes)), group * bytes),
                 0);
}

Value RowAccess::getPointer(int64_t column) {
  int64_t offset = fragment.getColumnOffset(column);
  if (!token)
    return offsetBy(e, pointer, static_cast<int32_t>(offset * bytes));
  int64_t perToken = tile::getViewType(view).getShape().back();
  Value place = e.add(e.mul(e.add(firstColumn, offset), kInterleavedTokens),
                      e.rem(token, kInterleavedTokens));
  Value inGroup = arith::AddIOp::create(
      e, getByteOffset(e, view, kTokenAxis, e.div(place, perToken)),
      getByteOffset(e, view, tile::getViewType(view).getRank() - 1,
                    e.rem(place, perToken)));
  return offsetBy(e, pointer, inGroup);
}

Value RowAccess::isColumnInRange(int64_t column) {
  if (columnsFit)
    return e.i1(true);
  return e.below(e.add(firstColumn, fragment.getColumnOffset(column)),
                 e.getExtent(view, tile::getViewType(view).getRank() - 1));
}
