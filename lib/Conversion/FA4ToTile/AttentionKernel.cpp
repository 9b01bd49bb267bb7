#include "AttentionKernel.h"

#include "fa4/Dialect/Tile/IR/Tile.h"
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

/// Concurrent CTAs should share about this much K and V, so that it stays in
/// L2.
constexpr int64_t kSharedKeyValueBytes = 32 << 20;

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
                   const AttentionViews &views, int64_t rows,
                   int64_t keysPerTile)
      : b(b), op(op), views(views), rows(rows), keysPerTile(keysPerTile),
        element(op.getQuery().getType().getElementType()) {}

  void build() {
    findWorkItem();
    findScales();
    Factor query = load("q", views.query, queryScale, rows, firstQuery, head);

    // A finite first maximum keeps rows without a visible key free of NaN.
    Softmax state{splat(std::numeric_limits<float>::lowest(), f32Rows()),
                  splat(0.0, f32Tile(kColumnGroup)),
                  splat(0.0, f32Tile(padded(op.getDimV(), element)))};
    Value tiles = TripCountOp::create(b, b.ceilDiv(visibleKeys(), keysPerTile));
    Value zero = b.i32(0), one = b.i32(1);
    auto loop = scf::ForOp::create(
        b, zero, tiles, one, ValueRange{state.max, state.sums, state.output});

    // Last keys first, so that the tiles with a mask come first.
    b.setInsertionPointToStart(loop.getBody());
    Value firstKey =
        b.mul(b.sub(b.sub(tiles, 1), loop.getInductionVar()), keysPerTile);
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
  Value extent(Value view, int64_t axis) {
    return ExtentOp::create(b, view, axis);
  }

  /// Q and K that are both quantized need not share the narrow range of f16.
  Type getWidenedType(const OperandViews &operand) {
    bool isFree = &operand != &views.value && views.query.isWidened &&
                  views.key.isWidened;
    return isFree ? b.getBF16Type() : element;
  }

  GlobalScale loadGlobalScale(const OperandViews &operand, Value ownHead) {
    if (!operand.globalScale)
      return {nullptr, b.f32(1.0)};
    Value indices[] = {batch, ownHead};
    Value scale = LoadScalarOp::create(
        b, operand.globalScale,
        ArrayRef(indices).take_front(typeOf(operand.globalScale).getRank()));
    if (!operand.isWidened || !operand.scales)
      return {nullptr, scale};
    bool isE8M0 =
        isa<Float8E8M0FNUType>(typeOf(operand.scales).getElementType());
    // Smaller scales let the widening fold its own power of two into them.
    if (!isE8M0 && getWidenedType(operand).isBF16())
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

  void findWorkItem() {
    queries = extent(views.query.data, AttentionOp::kTokenAxis);
    keys = extent(views.key.data, AttentionOp::kTokenAxis);
    int64_t groupSize = op.getHeads() / op.getKvHeads();
    Value item = WorkItemOp::create(b);
    Value queryTiles = b.ceilDiv(queries, rows);

    Value flatHead, queryTile;
    if (!op.getCausal()) {
      flatHead = b.div(item, queryTiles);
      queryTile = b.rem(item, queryTiles);
    } else {
      // Longest first, within sections of as many heads as share L2.
      int64_t bytesPerKey = 2 * (op.getDim() + op.getDimV());
      Value allKvHeads = b.mul(
          extent(views.query.data, AttentionOp::kBatchAxis), op.getKvHeads());
      Value fitting = b.div(kSharedKeyValueBytes / bytesPerKey, b.max(keys, 1));
      Value perSection = b.mul(b.min(b.max(fitting, 1), allKvHeads), groupSize);
      Value sectionItems = b.mul(perSection, queryTiles);
      Value firstHead = b.mul(b.div(item, sectionItems), perSection);
      Value heads =
          b.min(perSection, b.sub(b.mul(allKvHeads, groupSize), firstHead));
      Value index = b.rem(item, sectionItems);
      flatHead = b.add(firstHead, b.rem(index, heads));
      queryTile = b.sub(b.sub(queryTiles, 1), b.div(index, heads));
    }
    batch = b.div(flatHead, op.getHeads());
    head = b.rem(flatHead, op.getHeads());
    kvHead = b.div(head, groupSize);
    firstQuery = b.mul(queryTile, rows);
  }

  void findScales() {
    queryScale = loadGlobalScale(views.query, head);
    keyScale = loadGlobalScale(views.key, kvHead);
    valueScale = loadGlobalScale(views.value, kvHead);
    dotScale = b.createOrFold<arith::MulFOp>(queryScale.late, keyScale.late);
    // The scale can join the exponent's FMA only if it keeps the scores' order.
    double scale = op.getSoftmaxScale() > 0 ? op.getSoftmaxScale() : 1.0;
    toLog2 = b.f32(scale * llvm::numbers::log2e);
    if (views.keyTerm)
      return;
    // If this underflowed to zero, hidden scores would become NaN.
    toLog2 = b.createOrFold<arith::MaximumFOp>(
        b.createOrFold<arith::MulFOp>(dotScale, toLog2),
        b.f32(std::numeric_limits<float>::min()));
  }

  /// How many keys the work item's last query sees.
  Value visibleKeys() {
    if (!op.getCausal())
      return keys;
    Value laterQueries = b.max(b.sub(queries, b.add(firstQuery, rows)), 0);
    return b.max(b.sub(keys, laterQueries), 0);
  }

  Factor load(StringRef name, const OperandViews &operand,
              const GlobalScale &scale, int64_t tokens, Value firstToken,
              Value ownHead) {
    auto loadPart = [&](StringRef suffix, Value view, int64_t columns) {
      return LoadOp::create(
          b,
          RankedTensorType::get({tokens, columns},
                                typeOf(view).getElementType()),
          (name + suffix).str(), view,
          ValueRange{batch, firstToken, ownHead, b.i32(0)},
          AttentionOp::kTokenAxis, /*aligned=*/suffix == "_codes");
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

  /// `count` values of this work item's head, from `first` on.
  Value loadTerms(StringRef name, Value view, Value first, int64_t count) {
    return LoadOp::create(b, RankedTensorType::get({count}, b.getF32Type()),
                          name, view, ValueRange{batch, head, first},
                          /*axis=*/2, /*aligned=*/false);
  }

  /// The scores of one key tile, short of a factor `toLog2` and of the query's
  /// term. Hidden ones are minus infinity.
  Value computeScores(const Factor &query, Value firstKey) {
    RankedTensorType type = f32Tile(keysPerTile);
    Factor key = load("k", views.key, keyScale, keysPerTile, firstKey, kvHead);
    SmallVector<Value> scales;
    if (key.scales)
      scales = {query.scales, key.scales};
    Value scores = DotOp::create(b, type, "qk", query.tile, key.tile,
                                 /*transposed=*/true, /*acc=*/Value(), scales);
    if (views.keyTerm) {
      // Padded, so that a warp can load them.
      Value terms = loadTerms("key_term", views.keyTerm, firstKey,
                              llvm::alignToPowerOf2(keysPerTile, kWarpThreads));
      scores = AddColumnsOp::create(b, "add_term", scores, dotScale, terms);
    }
    if (!(op.getSoftmaxScale() > 0))
      scores =
          arith::MulFOp::create(b, scores, splat(op.getSoftmaxScale(), type));

    Type lengthsType = f32Rows().clone(b.getI32Type());
    Value lengths;
    if (op.getCausal()) {
      Value firstRowSees = b.add(b.sub(keys, queries), b.add(firstQuery, 1));
      lengths = IotaOp::create(b, lengthsType, b.sub(firstRowSees, firstKey));
    } else {
      lengths = broadcast(b.sub(keys, firstKey), lengthsType);
    }
    Value visible = PrefixMaskOp::create(b, type.clone(b.getI1Type()), lengths);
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
    Factor value =
        load("v", views.value, valueScale, keysPerTile, firstKey, kvHead);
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

    // Shared memory has no room to stage f32.
    Type outputElement = op.getOutput().getType().getElementType();
    if (!outputElement.isF32())
      output = ConvertOp::create(b, getTileType(output).clone(outputElement),
                                 anchor("o"), output);
    StoreOp::create(b, outputElement.isF32() ? "store_direct" : "store", output,
                    views.output, ValueRange{batch, firstQuery, head, b.i32(0)},
                    AttentionOp::kTokenAxis);

    if (!views.lse)
      return;
    Value log2Sum =
        arith::AddFOp::create(b, state.max, math::Log2Op::create(b, total));
    Value lse =
        arith::MulFOp::create(b, log2Sum, splat(llvm::numbers::ln2, f32Rows()));
    if (views.queryTerm) {
      Value terms = loadTerms("query_term", views.queryTerm, firstQuery, rows);
      lse = math::FmaOp::create(b, terms,
                                splat(op.getSoftmaxScale(), f32Rows()), lse);
    }
    StoreOp::create(b, "lse", lse, views.lse,
                    ValueRange{batch, head, firstQuery}, /*axis=*/2);
  }

  ScalarBuilder &b;
  AttentionOp op;
  const AttentionViews &views;
  int64_t rows, keysPerTile;
  Type element;

  Value queries, keys, batch, head, kvHead, firstQuery;
  /// From a dot of stored values to one of the operands; from a score to powers
  /// of two.
  Value dotScale, toLog2;
  GlobalScale queryScale, keyScale, valueScale;
};
} // namespace

void fa4::buildAttentionKernel(ScalarBuilder &b, AttentionOp op,
                               const AttentionViews &views, int64_t rows,
                               int64_t keys) {
  AttentionBuilder(b, op, views, rows, keys).build();
}
