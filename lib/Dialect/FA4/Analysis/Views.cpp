#include "fa4/Dialect/FA4/Analysis/Views.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;

static View transposeBy(Operation *op, AffineMap map) {
  View view{View::Transpose, op};
  for (unsigned axis : llvm::seq(map.getNumResults()))
    view.axes.push_back(map.getDimPosition(axis));
  return view;
}

static std::optional<View> matchLinalg(linalg::LinalgOp op) {
  if (op->getNumOperands() != 2 || op.getNumDpsInputs() != 1 ||
      op.getNumReductionLoops() > 0 ||
      !(op.hasPureTensorSemantics() || op.hasPureBufferSemantics()))
    return std::nullopt;
  Block *body = op.getBlock();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!llvm::hasSingleElement(*body) ||
      body->back().getOperand(0) != body->getArgument(0) ||
      !maps[0].isPermutation() || !maps[1].isPermutation())
    return std::nullopt;
  return transposeBy(op, maps[1].compose(inversePermutation(maps[0])));
}

static bool isPlain(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return !tensor.getEncoding();
  return isa<MemRefType>(type) && cast<MemRefType>(type).isStrided();
}

std::optional<View> View::match(Operation *op) {
  if (!op || op->getNumOperands() == 0 || !isPlain(op->getOperand(0).getType()))
    return std::nullopt;
  auto as = [&](Kind kind) {
    return [=](Operation *) { return View{kind, op}; };
  };
  std::optional<View> view =
      TypeSwitch<Operation *, std::optional<View>>(op)
          .Case<tensor::CastOp, memref::CastOp>(as(Cast))
          .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp>(as(Expand))
          .Case<tensor::CollapseShapeOp, memref::CollapseShapeOp>(as(Collapse))
          .Case<tensor::ReshapeOp, memref::ReshapeOp>(as(Reshape))
          .Case<tensor::ExtractSliceOp, memref::SubViewOp>([](auto slice) {
            llvm::SmallBitVector kept = slice.getDroppedDims().flip();
            return View{Slice, slice,
                        llvm::to_vector_of<int64_t>(kept.set_bits())};
          })
          .Case([](memref::TransposeOp op) {
            return transposeBy(op, op.getPermutation());
          })
          .Case([](memref::CopyOp op) {
            auto type = cast<MemRefType>(op.getSource().getType());
            return View{Transpose, op,
                        llvm::to_vector(llvm::seq(type.getRank()))};
          })
          .Case<linalg::LinalgOp>(matchLinalg)
          .Default([](Operation *) { return std::nullopt; });
  return view && isPlain(view->getTarget().getType()) ? view : std::nullopt;
}

bool View::keepsLastAxis() const {
  int64_t last = cast<ShapedType>(getSource().getType()).getRank() - 1;
  if (isReshape() || axes.empty())
    return true;
  return axes.back() == last &&
         (kind != Slice || getSlice().getStaticStrides().back() == 1);
}

SmallVector<ReassociationIndices> View::getGroups() const {
  return TypeSwitch<Operation *, SmallVector<ReassociationIndices>>(op)
      .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp,
            tensor::CollapseShapeOp, memref::CollapseShapeOp>(
          [](auto op) -> SmallVector<ReassociationIndices> {
            return op.getReassociationIndices();
          });
}

Value fa4::stripViews(Value value) {
  while (std::optional<View> view = View::of(value))
    value = view->getSource();
  return value;
}

Value fa4::sliceChannels(ImplicitLocOpBuilder &b, Value tensor, int64_t count) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), tensor);
  sizes.back() = b.getIndexAttr(count);
  SmallVector<OpFoldResult> zeros(sizes.size(), b.getIndexAttr(0)),
      ones(sizes.size(), b.getIndexAttr(1));
  return tensor::ExtractSliceOp::create(b, tensor, zeros, sizes, ones);
}

ElementsAttr fa4::findElements(Value value) {
  ElementsAttr elements;
  if (auto read = value.getDefiningOp<memref::GetGlobalOp>()) {
    if (auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
            read, read.getNameAttr()))
      elements = global.getConstantInitValue();
  } else if (isa<RankedTensorType>(value.getType())) {
    matchPattern(value, m_Constant(&elements));
  }
  return elements;
}

DenseElementsAttr fa4::readElements(ElementsAttr elements) {
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(elements);
  if (!resource)
    return dyn_cast_if_present<DenseElementsAttr>(elements);
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  int64_t width = llvm::divideCeilSigned(
      type.getElementType().isIntOrFloat() ? type.getElementTypeBitWidth() : 0,
      8);
  if (width == 0 ||
      static_cast<int64_t>(bytes.size()) != type.getNumElements() * width)
    return nullptr;
  // A resource has a byte for each flag.
  if (type.getElementType().isInteger(1))
    return DenseElementsAttr::get(type,
                                  ArrayRef(llvm::to_vector_of<bool>(bytes)));
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}
