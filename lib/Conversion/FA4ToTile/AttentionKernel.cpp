#include "AttentionKernel.h"

#include "WorkItem.h"
#include "fa4/Target/Chip.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <limits>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// MMAs work on 32 bytes of a row at a time. Loads fill the rest with zeros.
constexpr int64_t kRowBytesPadding = 32;

/// FP8 probabilities are 2^8 times too large, which keeps their tail above the
/// least code. The maximum may then lag by little, or the largest would pass
/// 448 and saturate.
constexpr double kFp8Boost = 8, kFp8Headroom = 0.75;

namespace {
/// What the online softmax carries from one key tile to the next.
struct Softmax {
  /// Per row, what has been subtracted from the scores, in powers of two.
  Value max;
  /// Partial row sums of the probabilities.
  Value sums;
  /// The unnormalized output.
  Value output;
};

/// The two factors of a global scale.
struct GlobalScale {
  /// A power of two that is applied with the block scales. May be null.
  Value early;
  /// Applied in f32, to the product.
  Value late;
};

/// A factor of a dot. Only codes that the MMA scales itself have `scales`.
struct Factor {
  Value tile, scales;
};

class AttentionBuilder {
public:
  AttentionBuilder(ScalarBuilder &b, AttentionOp op,
                   const AttentionViews &views, const Tiling &tiling)
      : b(b), op(op), views(views), tiling(tiling), rows(tiling.rows),
        keysPerTile(tiling.keys),
        rowsPerQuery(tiling.packsHeads ? op.getHeads() / op.getKvHeads() : 1),
        element(op.getQuery().getType().getElementType()),
        item(findWorkItem(b, op, views, tiling)) {}

  void build() {
    findScales();
    Factor query = loadQuery();

    // A finite first maximum keeps rows without a visible key free of NaN.
    Softmax state{splat(std::numeric_limits<float>::lowest(), f32Rows()),
                  splat(0.0, f32Tile(kColumnGroup)),
                  splat(0.0, f32Tile(padded(op.getDimV(), element)))};
    Value tiles = TripCountOp::create(b, item.tiles);
    Value zero = b.i32(0), one = b.i32(1);
    auto loop = scf::ForOp::create(
        b, zero, tiles, one, ValueRange{state.max, state.sums, state.output});

    // Last keys first, so that the tiles with a mask come first.
    b.setInsertionPointToStart(loop.getBody());
    Value last = b.add(b.sub(tiles, 1), item.firstTile);
    Value firstKey = b.mul(b.sub(last, loop.getInductionVar()), keysPerTile);
    state = update(unpack(loop.getRegionIterArgs()), query, firstKey);
    scf::YieldOp::create(b, ValueRange{state.max, state.sums, state.output});

    b.setInsertionPointAfter(loop);
    finish(unpack(loop.getResults()));
  }

private:
  static int64_t padded(int64_t columns, Type type) {
    return llvm::alignToPowerOf2(columns, kRowBytesPadding * 8 /
                                              type.getIntOrFloatBitWidth());
  }
  static ViewType typeOf(Value view) { return cast<ViewType>(view.getType()); }
  static Softmax unpack(ValueRange values) {
    return {values[0], values[1], values[2]};
  }
  RankedTensorType f32Rows() {
    return RankedTensorType::get({rows}, b.getF32Type());
  }
  RankedTensorType f32Tile(int64_t columns) {
    return RankedTensorType::get({rows, columns}, b.getF32Type());
  }
  Value broadcast(Value value, Type type) {
    return BroadcastOp::create(b, type, value);
  }
  Value splat(double value, Type type) { return broadcast(b.f32(value), type); }
  StringAttr anchor(const Twine &name) { return b.getStringAttr(name); }
  Value inEachRow(ScalarBuilder::Int index) {
    return broadcast(b.i32(index), f32Rows().clone(b.getI32Type()));
  }

  /// `start` plus the query, or the head, that each row counts from the
  /// sequence's first and from `item.head`.
  template <typename DivideOrRemainder>
  Value countRows(Value start) {
    Value row =
        IotaOp::create(b, f32Rows().clone(b.getI32Type()), item.firstRow);
    Value own = DivideOrRemainder::create(b, row, inEachRow(rowsPerQuery));
    return arith::AddIOp::create(b, inEachRow(start), own);
  }
  Value countQueries(Value start) { return countRows<arith::DivUIOp>(start); }
  Value countHeads() { return countRows<arith::RemUIOp>(item.head); }

  /// Q and K that are both quantized need not share the narrow range of f16.
  Type getWidenedType(const OperandViews &operand) {
    bool isFree = &operand != &views.value && views.query.isWidened &&
                  views.key.isWidened;
    return isFree ? b.getBF16Type() : element;
  }

  GlobalScale loadGlobalScale(const OperandViews &operand, Value ownHead) {
    if (!operand.globalScale)
      return {nullptr, b.f32(1.0)};
    Value scale =
        typeOf(operand.globalScale).getRank() == 0
            ? LoadScalarOp::create(b, operand.globalScale, ValueRange())
            : LoadScalarOp::create(b, operand.globalScale,
                                   ValueRange{item.batch, ownHead}, b.f32(1));
    return factorize(operand, scale);
  }

  GlobalScale factorize(const OperandViews &operand, Value scale) {
    if (!operand.isWidened || !operand.scales)
      return {nullptr, scale};
    bool isE8M0 =
        isa<Float8E8M0FNUType>(typeOf(operand.scales).getElementType());
    // Smaller scales let the widening fold its own power of two into them.
    if (!isE8M0 && (getWidenedType(operand).isBF16() || tiling.packsHeads))
      return {b.f32(0x1p-7), arith::MulFOp::create(b, scale, b.f32(0x1p7))};
    if (!isE8M0 || getWidenedType(operand).isBF16())
      return {nullptr, scale};

    // E8M0 scales span more than f16 does. With all but one or two of the
    // global scale's powers of two, they stay in range whenever the values do.
    constexpr int64_t kExponentOne = 1 << 23;
    Value bits = arith::BitcastOp::create(b, b.getI32Type(), scale);
    Value exponent = b.max(
        b.sub(b.bitAnd(bits, 255 * kExponentOne), kExponentOne), kExponentOne);
    auto asFloat = [&](Value x) {
      return arith::BitcastOp::create(b, b.getF32Type(), x);
    };
    Value inverse = asFloat(b.sub(254 * kExponentOne, exponent));
    return {asFloat(exponent), arith::MulFOp::create(b, scale, inverse)};
  }

  void findScales() {
    // Packed heads each have their own scale, which then joins last.
    bool differsByRow = tiling.packsHeads && views.query.globalScale &&
                        typeOf(views.query.globalScale).getRank() != 0;
    queryScale = differsByRow ? factorize(views.query, b.f32(1))
                              : loadGlobalScale(views.query, item.head);
    keyScale = loadGlobalScale(views.key, item.kvHead);
    valueScale = loadGlobalScale(views.value, item.kvHead);
    dotScale = b.createOrFold<arith::MulFOp>(queryScale.late, keyScale.late);
    // The scale can join the exponent's FMA only if it keeps the scores' order.
    double scale = op.getSoftmaxScale() > 0 ? op.getSoftmaxScale() : 1.0;
    toLog2 = b.f32(scale * llvm::numbers::log2e);
    if (views.keyTerm)
      return;
    toLog2 = b.createOrFold<arith::MulFOp>(dotScale, toLog2);
    // If this underflowed to zero, hidden scores would become NaN.
    Value least = b.f32(std::numeric_limits<float>::min());
    if (differsByRow) {
      Value scales =
          GatherOp::create(b, f32Rows(), "q_global", views.query.globalScale,
                           ValueRange{inEachRow(item.batch), countHeads()});
      toLog2 = arith::MulFOp::create(b, scales, broadcast(toLog2, f32Rows()));
      least = broadcast(least, f32Rows());
    }
    toLog2 = b.createOrFold<arith::MaximumFOp>(toLog2, least);
  }

  /// Reads a tile of the operand's codes or of its scales.
  using Reader = function_ref<Value(StringRef anchor, RankedTensorType type,
                                    Value view, bool isScales)>;

  Factor load(StringRef name, const OperandViews &operand,
              const GlobalScale &scale, int64_t tokens, Reader read) {
    auto loadPart = [&](StringRef suffix, Value view, int64_t columns) {
      auto type = RankedTensorType::get({tokens, columns},
                                        typeOf(view).getElementType());
      return read((name + suffix).str(), type, view, view == operand.scales);
    };
    int64_t stored = typeOf(operand.data).getShape().back();
    int64_t blocks =
        operand.scales ? typeOf(operand.scales).getShape().back() : 0;
    if (!operand.isWidened) {
      int64_t columns = padded(stored, typeOf(operand.data).getElementType());
      return {loadPart("", operand.data, columns),
              blocks ? loadPart("_mma_scales", operand.scales,
                                blocks * columns / stored)
                     : Value()};
    }
    Value codes = loadPart("_codes", operand.data, stored);
    Value scales =
        blocks ? loadPart("_scales", operand.scales, blocks) : Value();
    auto type = RankedTensorType::get({tokens, countValues(getTileType(codes))},
                                      getWidenedType(operand));
    return {tile::DequantizeOp::create(b, type, anchor(name + "_wide"), codes,
                                       scales, scale.early),
            nullptr};
  }

  /// `valid` may be null.
  Factor loadTokens(StringRef name, const OperandViews &operand,
                    const GlobalScale &scale, int64_t tokens,
                    const TokenRows &where, Value valid) {
    auto read = [&](StringRef anchor, RankedTensorType type, Value view,
                    bool isScales) -> Value {
      return LoadOp::create(b, type, anchor, view, where.indices, where.pieces,
                            valid, where.axis, /*evict=*/nullptr,
                            /*aligned=*/!isScales,
                            isScales && operand.isInterleaved);
    };
    return load(name, operand, scale, tokens, read);
  }

  TokenRows locateQueries() {
    return locateTokens(b, item.queries, item.batch, item.firstRow, item.head);
  }

  TokenRows locateKeys(Value first) {
    if (!views.index.pageTable)
      return locateTokens(b, item.keys, item.batch, first, item.kvHead);
    return locatePages(b, views.index.pageTable, views.key.data, item.batch,
                       first, keysPerTile, item.kvHead);
  }

  /// Rows past the sequence's end may hold anything, as none of them is stored.
  Factor loadQuery() {
    if (!tiling.packsHeads)
      return loadTokens("q", views.query, queryScale, rows, locateQueries(),
                        /*valid=*/nullptr);
    Value start = item.queries.start;
    SmallVector<Value> indices = {countQueries(start ? start : b.i32(0)),
                                  countHeads(), inEachRow(0)};
    if (!start)
      indices.insert(indices.begin(), inEachRow(item.batch));
    auto read = [&](StringRef anchor, RankedTensorType type, Value view,
                    bool isScales) -> Value {
      return GatherOp::create(b, type, anchor, view, indices,
                              /*aligned=*/!isScales,
                              isScales && views.query.isInterleaved);
    };
    return load("q", views.query, queryScale, rows, read);
  }

  /// Where the item's rows are in a tensor that is shaped like the LSE.
  SmallVector<Value> locateRowValues() {
    if (item.queries.start)
      return {item.head, b.add(item.queries.start, item.firstRow)};
    return {item.batch, item.head, item.firstRow};
  }

  Value loadTerms(StringRef name, Value view, ArrayRef<Value> indices,
                  int64_t count) {
    return LoadOp::create(b, RankedTensorType::get({count}, b.getF32Type()),
                          name, view, indices, /*axis=*/indices.size() - 1);
  }

  /// How many keys from `firstKey` on each row sees.
  Value countVisible(Value firstKey) {
    if (!op.getCausal())
      return inEachRow(b.sub(item.keys.count, firstKey));
    Value lead = b.sub(item.keys.count, item.queries.count);
    if (tiling.packsHeads)
      return countQueries(b.sub(b.add(lead, 1), firstKey));
    Value firstRowSees = b.add(lead, b.add(item.firstRow, 1));
    return IotaOp::create(b, f32Rows().clone(b.getI32Type()),
                          b.sub(firstRowSees, firstKey));
  }

  /// The scores of one key tile, short of a factor `toLog2` and of the query's
  /// term. Hidden ones are minus infinity.
  Value computeScores(const Factor &query, Value firstKey) {
    RankedTensorType type = f32Tile(keysPerTile);
    TokenRows where = locateKeys(firstKey);
    Factor key = loadTokens("k", views.key, keyScale, keysPerTile, where,
                            /*valid=*/nullptr);
    SmallVector<Value> scales;
    if (key.scales)
      scales = {query.scales, key.scales};
    Value scores = DotOp::create(b, type, "qk", query.tile, key.tile,
                                 /*transposed=*/true, /*acc=*/Value(), scales);
    if (views.keyTerm) {
      // Padded, so that a warp can load them.
      Value terms = loadTerms("key_term", views.keyTerm,
                              {item.batch, item.head, firstKey},
                              llvm::alignToPowerOf2(keysPerTile, kWarpThreads));
      scores = AddColumnsOp::create(b, "add_term", scores, dotScale, terms);
    }
    if (!(op.getSoftmaxScale() > 0))
      scores =
          arith::MulFOp::create(b, scores, splat(op.getSoftmaxScale(), type));
    if (!where.missing.empty())
      scores = HidePiecesOp::create(b, scores, where.missing);

    Value visible = PrefixMaskOp::create(b, type.clone(b.getI1Type()),
                                         countVisible(firstKey));
    return arith::SelectOp::create(
        b, visible, scores,
        splat(-std::numeric_limits<double>::infinity(), type));
  }

  /// One step of the online softmax.
  Softmax update(const Softmax &old, const Factor &query, Value firstKey) {
    Value scores = computeScores(query, firstKey);
    RankedTensorType type = getTileType(scores);

    Value tileMax =
        ReduceOp::create(b, f32Rows(), anchor("max"), ReduceKind::Max, scores);
    tileMax = arith::MulFOp::create(b, tileMax, broadcast(toLog2, f32Rows()));
    bool isFp8 = views.value.globalScale && !views.value.isWidened;
    if (isFp8)
      tileMax = arith::SubFOp::create(b, tileMax, splat(kFp8Boost, f32Rows()));
    Value max = RunningMaxOp::create(
        b, old.max, tileMax, isFp8 ? b.getF32FloatAttr(kFp8Headroom) : nullptr);
    Value decay =
        math::Exp2Op::create(b, arith::SubFOp::create(b, old.max, max));

    Value factor = broadcast(toLog2, type);
    Value shift = broadcast(arith::NegFOp::create(b, max), type);
    Value weights =
        math::Exp2Op::create(b, math::FmaOp::create(b, scores, factor, shift));

    Type sumsType = old.sums.getType();
    Value tileSums =
        ReduceOp::create(b, sumsType, anchor("sum"), ReduceKind::Add, weights);
    Value sums =
        math::FmaOp::create(b, old.sums, broadcast(decay, sumsType), tileSums);

    Value narrow = ConvertOp::create(
        b, type.clone(isFp8 ? b.getType<Float8E4M3FNType>() : element),
        anchor("p"), weights);
    Value rescaled =
        ScaleRowsOp::create(b, anchor("rescale"), old.output, decay);
    // A weight of zero would not hide a NaN past the sequence's end.
    Value valid = views.index.kvLengths || views.index.keyOffsets
                      ? b.sub(item.keys.count, firstKey)
                      : nullptr;
    Factor value = loadTokens("v", views.value, valueScale, keysPerTile,
                              locateKeys(firstKey), valid);
    Value output =
        DotOp::create(b, rescaled.getType(), "pv", narrow, value.tile,
                      /*transposed=*/false, rescaled, ValueRange());
    return {max, sums, output};
  }

  void finish(const Softmax &state) {
    Value total = ReduceOp::create(b, f32Rows(), anchor("total"),
                                   ReduceKind::Add, state.sums);
    Value zeros = splat(0.0, f32Rows());
    Value isEmpty =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, total, zeros);
    Value inverse =
        arith::DivFOp::create(b, broadcast(valueScale.late, f32Rows()), total);
    Value factors = arith::SelectOp::create(b, isEmpty, zeros, inverse);
    Value output =
        ScaleRowsOp::create(b, anchor("normalize"), state.output, factors);

    Value lse;
    if (views.lse) {
      Value log2Sum =
          arith::AddFOp::create(b, state.max, math::Log2Op::create(b, total));
      lse = arith::MulFOp::create(b, log2Sum,
                                  splat(llvm::numbers::ln2, f32Rows()));
    }
    if (tiling.splitsKeys)
      storePartial(output, lse);
    else
      storeFinal(output, lse);
  }

  /// How many rows belong to the sequence, or null if a view's end shows that.
  Value countValidRows() {
    if (!item.queries.start)
      return nullptr;
    return b.sub(b.mul(item.queries.count, rowsPerQuery), item.firstRow);
  }

  void store(StringRef name, Value tile, Value view, ArrayRef<Value> indices,
             int64_t axis, bool aligned = false) {
    StoreOp::create(b, name, tile, view, indices, /*pieces=*/{},
                    countValidRows(), axis, /*evict=*/nullptr, aligned);
  }

  void storePartial(Value output, Value lse) {
    Value indices[] = {item.place[0], item.place[1],
                       tiling.packsHeads ? item.kvHead : item.head,
                       item.firstRow, b.i32(0)};
    store("store_direct", output, views.output, indices, /*axis=*/3,
          /*aligned=*/true);
    store("lse", lse, views.lse, ArrayRef(indices).drop_back(), /*axis=*/3);
  }

  void storeFinal(Value output, Value lse) {
    // Shared memory has no room to stage f32.
    Type outputElement = op.getOutput().getType().getElementType();
    if (!outputElement.isF32())
      output = ConvertOp::create(b, getTileType(output).clone(outputElement),
                                 anchor("o"), output);
    TokenRows where = locateQueries();
    store(outputElement.isF32() ? "store_direct" : "store", output,
          views.output, where.indices, where.axis);
    if (!lse)
      return;

    SmallVector<Value> indices = locateRowValues();
    if (views.queryTerm) {
      Value terms = loadTerms("query_term", views.queryTerm, indices, rows);
      // Rows in no sequence may have any term.
      if (item.queries.start)
        terms = arith::SelectOp::create(
            b,
            arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                  inEachRow(item.batch), inEachRow(0)),
            splat(0.0, f32Rows()), terms);
      lse = math::FmaOp::create(b, terms,
                                splat(op.getSoftmaxScale(), f32Rows()), lse);
    }
    store("lse", lse, views.lse, indices,
          /*axis=*/static_cast<int64_t>(indices.size()) - 1);
  }

  ScalarBuilder &b;
  AttentionOp op;
  const AttentionViews &views;
  const Tiling &tiling;
  int64_t rows, keysPerTile, rowsPerQuery;
  Type element;
  WorkItem item;

  /// From a dot of stored values to one of the operands; from a score to powers
  /// of two, which may differ by row.
  Value dotScale, toLog2;
  GlobalScale queryScale, keyScale, valueScale;
};
} // namespace

void fa4::buildAttentionKernel(ScalarBuilder &b, AttentionOp op,
                               const AttentionViews &views,
                               const Tiling &tiling) {
  AttentionBuilder(b, op, views, tiling).build();
}
