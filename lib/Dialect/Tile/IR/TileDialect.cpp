// The dialect, its view type and its kernel op.

#include "fa4/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4::tile;

#include "fa4/Dialect/Tile/IR/TileDialect.cpp.inc"
#include "fa4/Dialect/Tile/IR/TileEnums.cpp.inc"
#include "fa4/Dialect/Tile/IR/TileInterfaces.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "fa4/Dialect/Tile/IR/TileTypes.cpp.inc"

namespace {
/// Prints schedules above the module, as they are long.
struct ScheduleAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attr, raw_ostream &os) const override {
    if (!isa<ScheduleAttr, RoleAttr>(attr))
      return AliasResult::NoAlias;
    os << (isa<RoleAttr>(attr) ? "role" : "schedule");
    return AliasResult::FinalAlias;
  }
};
} // namespace

void TileDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "fa4/Dialect/Tile/IR/TileOps.cpp.inc"
      >();
  addTypes<ViewType>();
  registerAttributes();
  addInterfaces<ScheduleAliases>();
}

ViewType ViewType::of(RankedTensorType tensor) {
  SmallVector<int64_t> shape(tensor.getShape());
  Type element = tensor.getElementType();
  if (element.isInteger(1))
    element = IntegerType::get(tensor.getContext(), 8);
  if (isa<Float4E2M1FNType>(element) && !shape.empty()) {
    if (ShapedType::isStatic(shape.back()))
      shape.back() /= 2;
    element = IntegerType::get(tensor.getContext(), 8);
  }
  return get(tensor.getContext(), shape, element);
}

Type ViewType::parse(AsmParser &parser) {
  SmallVector<int64_t> shape;
  Type element;
  if (parser.parseLess() || parser.parseDimensionList(shape))
    return {};
  SMLoc elementLoc = parser.getCurrentLocation();
  if (parser.parseType(element) || parser.parseGreater())
    return {};
  if (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() % 8 != 0) {
    parser.emitError(elementLoc, "expected an element of whole bytes, got ")
        << element;
    return {};
  }
  return get(parser.getContext(), shape, element);
}

void ViewType::print(AsmPrinter &printer) const {
  printer << '<';
  if (getRank() > 0) {
    printer.printDimensionList(getShape());
    printer << 'x';
  }
  printer << getElementType() << '>';
}

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &state) {
  Properties &properties = state.getOrAddProperties<Properties>();
  SmallVector<OpAsmParser::Argument> views;
  if (parser.parseSymbolName(properties.sym_name) ||
      parser.parseArgumentList(views, AsmParser::Delimiter::Paren,
                               /*allowType=*/true))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("schedule")) &&
      parser.parseAttribute(properties.schedule))
    return failure();
  Region *body = state.addRegion();
  if (parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
      parser.parseRegion(*body, views))
    return failure();
  if (body->empty())
    body->emplaceBlock();
  return success();
}

void KernelOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printer.printSymbolName(getSymName());
  printer << '(';
  llvm::interleaveComma(
      getBody()->getArguments(), printer,
      [&](BlockArgument view) { printer.printRegionArgument(view); });
  printer << ')';
  if (ScheduleAttr schedule = getScheduleAttr())
    printer << " schedule " << schedule;
  printer.printOptionalAttrDictWithKeyword(
      (*this)->getAttrs(), {getSymNameAttrName(), getScheduleAttrName()});
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult KernelOp::verify() {
  for (BlockArgument argument : getBody()->getArguments())
    if (!isa<ViewType>(argument.getType()))
      return emitOpError("expected argument ")
             << argument.getArgNumber() << " to be a view, got "
             << argument.getType();
  return success();
}

LogicalResult
mlir::fa4::tile::verifyTileType(function_ref<InFlightDiagnostic()> emitError,
                                TensorType type) {
  // Splitting a factor doubles its columns.
  constexpr int64_t kMaxSplitExtent = 2 * kMaxTileExtent;
  auto isExtent = [](int64_t n) { return n >= 1 && n <= kMaxSplitExtent; };
  if (type.hasRank() && (type.getRank() == 1 || type.getRank() == 2) &&
      llvm::all_of(type.getShape(), isExtent) &&
      type.getElementType().isIntOrFloat())
    return success();
  return emitError() << "expected a tile of numbers with one or two static "
                        "sizes from 1 to "
                     << kMaxSplitExtent << ", got " << type;
}

/// Passes take every tensor for a tile, and every view for a kernel argument.
static LogicalResult verifyInKernel(Operation *op) {
  if (isa<KernelOp>(op))
    return op->emitOpError("cannot be inside another kernel");
  SmallVector<Type> types(op->getResultTypes());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (!isa<MapOp>(op))
        llvm::append_range(types, block.getArgumentTypes());
  for (Type type : types) {
    if (isa<ViewType>(type))
      return op->emitOpError("cannot give a view; use the kernel's argument");
    if (auto tensor = dyn_cast<TensorType>(type);
        tensor &&
        failed(verifyTileType([&] { return op->emitOpError(); }, tensor)))
      return failure();
  }
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  WalkResult result = getRegion().walk(
      [](Operation *op) -> WalkResult { return verifyInKernel(op); });
  return failure(result.wasInterrupted());
}

bool mlir::fa4::tile::isZeros(Value tile) {
  auto broadcast = tile.getDefiningOp<BroadcastOp>();
  return broadcast && matchPattern(broadcast.getSource(), m_AnyZeroFloat());
}
