#include "Foreign.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

bool raising::isForeignAttention(Operation *op) {
  OperationName name = op->getName();
  return name.stripDialect().contains("attention") &&
         !name.getDialectNamespace().starts_with("fa4");
}

namespace {
using Loops = SmallVector<unsigned>;

/// A tensor, and the loop that each of its axes follows.
struct Indexed {
  Value tensor;
  Loops loops;
};

struct Foreign {
  Indexed query, key, value, mask, output;
  /// Null for one over the root of the dim.
  Value scale;
  /// What changes a score before the mask does, or null.
  Block *body = nullptr;
};
} // namespace

template <typename... Args>
static llvm::Error refuse(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

static NamedAttrList getAttributes(Operation *op) {
  NamedAttrList attributes(op->getAttrs());
  if (auto properties =
          dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
    for (NamedAttribute property : properties)
      attributes.set(property.getName(), property.getValue());
  return attributes;
}

static llvm::Expected<Foreign> readTmTensor(Operation *op) {
  OperandRange x = op->getOperands();
  auto type = x.empty() ? nullptr : dyn_cast<RankedTensorType>(x[0].getType());
  if ((x.size() != 4 && x.size() != 5) || !type || type.getRank() < 2)
    return refuse(
        "expected a query, a key, a value, perhaps a mask, and an output");
  auto batch = static_cast<unsigned>(type.getRank() - 2);
  enum : uint8_t { kQuery, kKey, kDim, kDimV };
  auto index = [&](Value tensor, unsigned row, unsigned column) {
    Indexed indexed{tensor, llvm::to_vector(llvm::seq(batch))};
    indexed.loops.append({batch + row, batch + column});
    return indexed;
  };
  return Foreign{index(x[0], kQuery, kDim),
                 index(x[1], kKey, kDim),
                 index(x[2], kKey, kDimV),
                 x.size() == 5 ? index(x[3], kQuery, kKey) : Indexed(),
                 index(x.back(), kQuery, kDimV),
                 /*scale=*/nullptr};
}

static llvm::Expected<Foreign> readIree(Operation *op) {
  OperandRange x = op->getOperands();
  auto maps =
      dyn_cast_if_present<ArrayAttr>(getAttributes(op).get("indexing_maps"));
  auto isPlain = [](Attribute map) {
    return isa<AffineMapAttr>(map) &&
           cast<AffineMapAttr>(map).getValue().isProjectedPermutation();
  };
  if ((x.size() != 5 && x.size() != 6) || !isa<FloatType>(x[3].getType()) ||
      !maps || maps.size() != x.size() || !llvm::all_of(maps, isPlain))
    return refuse("expected a query, a key, a value, a scale, perhaps a mask, "
                  "and an output, each with an indexing map of whole loops");
  auto index = [&](size_t number) {
    AffineMap map = cast<AffineMapAttr>(maps[number]).getValue();
    return Indexed{
        x[number],
        llvm::map_to_vector(llvm::seq(map.getNumResults()), [&](unsigned axis) {
          return map.getDimPosition(axis);
        })};
  };
  Foreign found{index(0),
                index(1),
                index(2),
                x.size() == 6 ? index(4) : Indexed(),
                index(x.size() - 1),
                x[3]};
  if (op->getNumRegions() == 0 || op->getRegion(0).empty())
    return found;

  Block &body = op->getRegion(0).front();
  auto isF32 = [](TypeRange types) {
    return types.size() == 1 && types[0].isF32();
  };
  if (body.empty() || !isF32(body.getArgumentTypes()) ||
      !isF32(body.back().getOperandTypes()))
    return refuse("expected its region to take and to yield one 'f32'");
  for (Operation &inner : llvm::drop_end(body))
    if (!inner.isRegistered() || inner.getDialect() == op->getDialect())
      return refuse("'{0}' cannot be in a score_mod", inner.getName());
  found.body = &body;
  return found;
}

static Loops without(const Loops &loops, const Loops &others) {
  return llvm::filter_to_vector(
      loops, [&](unsigned x) { return !llvm::is_contained(others, x); });
}

static Loops unite(Loops loops, const Loops &others) {
  loops.append(without(others, loops));
  return loops;
}

namespace {
class Expander {
public:
  Expander(Operation *op, Foreign foreign)
      : b(op->getLoc(), op), op(op), x(std::move(foreign)) {}

  llvm::Error check() {
    for (const Indexed &own : {x.query, x.key, x.value, x.output, x.mask}) {
      auto type = own.tensor ? dyn_cast<RankedTensorType>(own.tensor.getType())
                             : nullptr;
      if (own.tensor &&
          (!type || type.getRank() != static_cast<int64_t>(own.loops.size()) ||
           !type.getElementType().isIntOrFloat() ||
           (own.tensor != x.mask.tensor &&
            !isa<FloatType>(type.getElementType()))))
        return refuse("expected a tensor of {0} axes, but got '{1}'",
                      own.loops.size(), own.tensor.getType());
      for (auto [axis, loop] : llvm::enumerate(own.loops)) {
        int64_t size = type.getDimSize(axis),
                &known = sizes.try_emplace(loop, size).first->second;
        if (size == 0 || failed(verifyCompatibleDims({size, known})))
          return refuse("expected axis {0} of '{1}' to agree with the other "
                        "operands, and not to be empty",
                        axis, own.tensor.getType());
        known = std::max(known, size);
      }
    }
    channel = without(x.query.loops, x.output.loops);
    column = without(x.value.loops, x.output.loops);
    scores = without(unite(x.query.loops, x.key.loops), channel);
    if (op->getNumResults() != 1 ||
        op->getResult(0).getType() != x.output.tensor.getType() ||
        channel.empty() || column.empty() ||
        !without(unite(column, x.mask.loops), scores).empty() ||
        !without(x.output.loops, unite(scores, x.value.loops)).empty() ||
        !without(without(scores, column), x.output.loops).empty())
      return refuse("expected one result, and the loops of two products");
    if (!x.scale && ShapedType::isDynamic(sizes[channel.front()]))
      return refuse("expected a static dim");
    return llvm::Error::success();
  }

  Expansion run() {
    auto multiply = [&](ValueRange a) {
      return arith::MulFOp::create(b, widen(a[0]), widen(a[1]));
    };
    Indexed dots = sum({x.query, x.key}, scores, multiply);
    SmallVector<Indexed> inputs = {dots};
    if (x.mask.tensor)
      inputs.push_back(x.mask);
    Indexed powers = map(inputs, makeEmpty(scores), [&](ValueRange a) {
      return math::ExpOp::create(b,
                                 modify(a[0], x.mask.tensor ? a[1] : Value()));
    });
    Indexed totals =
        sum(powers, without(scores, column), [](ValueRange a) { return a[0]; });
    Indexed sums = sum({powers, x.value}, x.output.loops, multiply);
    Indexed result = map({sums, totals}, x.output, [&](ValueRange a) {
      return convert(arith::DivFOp::create(b, a[0], a[1]), a[2].getType());
    });
    return {sums.tensor.getDefiningOp(), result.tensor};
  }

private:
  using Body = function_ref<Value(ValueRange)>;

  Value convert(Value scalar, Type type) {
    return convertScalarToDtype(b, b.getLoc(), scalar, type,
                                /*isUnsignedCast=*/false);
  }
  Value widen(Value scalar) { return convert(scalar, b.getF32Type()); }
  Value constant(double value) {
    return arith::ConstantOp::create(b, b.getFloatAttr(b.getF32Type(), value));
  }

  Value modify(Value dot, Value mask) {
    Value scale = x.scale ? widen(x.scale)
                          : constant(1 / std::sqrt(sizes[channel.front()]));
    Value score = arith::MulFOp::create(b, dot, scale);
    if (x.body) {
      IRMapping values;
      values.map(x.body->getArgument(0), score);
      for (Operation &inner : llvm::drop_end(*x.body))
        b.clone(inner, values);
      score = values.lookupOrDefault(x.body->back().getOperand(0));
    }
    if (!mask || isa<FloatType>(mask.getType()))
      return mask ? arith::AddFOp::create(b, score, widen(mask)) : score;
    return arith::SelectOp::create(b, convert(mask, b.getI1Type()), score,
                                   constant(-INFINITY));
  }

  Indexed makeEmpty(const Loops &loops) {
    auto getSize = [&](unsigned loop) -> OpFoldResult {
      for (const Indexed &own : {x.query, x.key, x.value})
        if (const unsigned *axis = llvm::find(own.loops, loop);
            axis != own.loops.end())
          return tensor::getMixedSize(b, b.getLoc(), own.tensor,
                                      axis - own.loops.begin());
      return nullptr;
    };
    return {tensor::EmptyOp::create(b, llvm::map_to_vector(loops, getSize),
                                    b.getF32Type()),
            loops};
  }

  /// A `linalg.generic`, which reduces the loops that `out` lacks.
  Indexed map(ArrayRef<Indexed> inputs, const Indexed &out, Body body) {
    Loops all = out.loops;
    for (const Indexed &input : inputs)
      all = unite(all, input.loops);
    auto getMap = [&](const Indexed &own) {
      auto positions = llvm::map_to_vector(own.loops, [&](unsigned loop) {
        return static_cast<unsigned>(llvm::find(all, loop) - all.begin());
      });
      return AffineMap::getMultiDimMapWithTargets(all.size(), positions,
                                                  b.getContext());
    };
    SmallVector<AffineMap> maps = llvm::map_to_vector(inputs, getMap);
    maps.push_back(getMap(out));
    SmallVector<utils::IteratorType> kinds(out.loops.size(),
                                           utils::IteratorType::parallel);
    kinds.resize(all.size(), utils::IteratorType::reduction);
    auto generic = linalg::GenericOp::create(
        b, out.tensor.getType(),
        llvm::map_to_vector(inputs,
                            [](const Indexed &own) { return own.tensor; }),
        out.tensor, maps, kinds,
        [&](OpBuilder &, Location, ValueRange arguments) {
          linalg::YieldOp::create(b, body(arguments));
        });
    return {generic.getResult(0), out.loops};
  }

  Indexed sum(ArrayRef<Indexed> inputs, const Loops &loops, Body term) {
    Indexed zeros =
        map({}, makeEmpty(loops), [&](ValueRange) { return constant(0); });
    return map(inputs, zeros, [&](ValueRange a) {
      return arith::AddFOp::create(b, a.back(), term(a));
    });
  }

  ImplicitLocOpBuilder b;
  Operation *op;
  Foreign x;
  DenseMap<unsigned, int64_t> sizes;
  Loops channel, column, scores;
};
} // namespace

llvm::Expected<Expansion> raising::expandForeignAttention(Operation *op) {
  StringRef name = op->getName().getStringRef();
  bool isIree = name == "iree_linalg_ext.attention";
  if (!isIree && name != "tm_tensor.attention")
    return refuse("'{0}' is not read; lower it to 'linalg' first", name);
  // Another release's attribute may change the result.
  for (NamedAttribute attribute : getAttributes(op))
    if (!attribute.getName().strref().contains('.') &&
        !llvm::is_contained<StringRef>({"operandSegmentSizes", "indexing_maps",
                                        "decomposition_config",
                                        "lowering_config"},
                                       attribute.getName()))
      return refuse("the attribute '{0}' is not known",
                    attribute.getName().strref());
  llvm::Expected<Foreign> foreign = isIree ? readIree(op) : readTmTensor(op);
  if (!foreign)
    return foreign.takeError();
  Expander expander(op, *foreign);
  if (llvm::Error error = expander.check())
    return error;
  return expander.run();
}
