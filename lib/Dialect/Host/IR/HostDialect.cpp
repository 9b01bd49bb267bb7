// The fa4_host dialect and its attributes.

#include "fa4/Dialect/Host/IR/Host.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4::host;

#include "fa4/Dialect/Host/IR/HostDialect.cpp.inc"
#include "fa4/Dialect/Host/IR/HostEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "fa4/Dialect/Host/IR/HostAttrs.cpp.inc"

void HostDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "fa4/Dialect/Host/IR/HostAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "fa4/Dialect/Host/IR/HostOps.cpp.inc"
      >();
}

static bool hasTensor(ParamKind kind) {
  return kind != ParamKind::Items && kind != ParamKind::L2Bytes &&
         kind != ParamKind::Counter;
}

static bool hasAxis(ParamKind kind) {
  return kind == ParamKind::Extent || kind == ParamKind::Stride ||
         kind == ParamKind::RaggedMap;
}

static bool hasBox(ParamKind kind) {
  return kind == ParamKind::TensorMap || kind == ParamKind::RaggedMap;
}

bool ParamAttr::hasOperand() const { return hasTensor(getKind()); }

bool ParamAttr::needsAlignedRows() const {
  return hasBox(getKind()) || getKind() == ParamKind::Rows;
}

Attribute ParamAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseLess())
    return {};
  FailureOr<ParamKind> kind = FieldParser<ParamKind>::parse(parser);
  if (failed(kind))
    return {};

  int64_t operand = 0, axis = 0, swizzle = 0;
  SmallVector<int64_t> box;
  auto failsToParse = [&](StringRef keyword, int64_t &value) {
    return parser.parseKeyword(keyword) || parser.parseInteger(value);
  };
  if (hasTensor(*kind) && failsToParse("of", operand))
    return {};
  if (hasAxis(*kind) && failsToParse("axis", axis))
    return {};
  if (hasBox(*kind) &&
      (parser.parseKeyword("box") ||
       parser.parseCommaSeparatedList(
           AsmParser::Delimiter::Square,
           [&] { return parser.parseInteger(box.emplace_back()); }) ||
       failsToParse("swizzle", swizzle)))
    return {};
  if (parser.parseGreater())
    return {};
  return parser.getChecked<ParamAttr>(loc, parser.getContext(), *kind, operand,
                                      axis, box, swizzle);
}

void ParamAttr::print(AsmPrinter &printer) const {
  printer << '<' << stringifyParamKind(getKind());
  if (hasOperand())
    printer << " of " << getOperand();
  if (hasAxis(getKind()))
    printer << " axis " << getAxis();
  if (hasBox(getKind()))
    printer << " box [" << getBox() << "] swizzle " << getSwizzle();
  printer << '>';
}

static LogicalResult
verifyRaggedBox(function_ref<InFlightDiagnostic()> emitError, int64_t rowAxis,
                ArrayRef<int64_t> box) {
  int64_t last = static_cast<int64_t>(box.size()) - 1;
  if (rowAxis < 0 || rowAxis >= last)
    return emitError() << "expected a ragged axis before the last of "
                       << box.size() << ", got " << rowAxis;
  for (int64_t axis = 0; axis < last; ++axis)
    if (axis != rowAxis && axis != rowAxis + 1 && box[axis] != 1)
      return emitError() << "expected a ragged box to have extent 1 on axis "
                         << axis << ", got " << box[axis];
  return success();
}

LogicalResult ParamAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                ParamKind kind, int64_t, int64_t axis,
                                ArrayRef<int64_t> box, int64_t swizzle) {
  if (!hasBox(kind))
    return success();
  if (kind == ParamKind::RaggedMap &&
      failed(verifyRaggedBox(emitError, axis, box)))
    return failure();
  if (kind == ParamKind::TensorMap && (box.empty() || box.size() > 5))
    return emitError() << "expected a box of 1 to 5 axes, got " << box.size();
  for (int64_t extent : box)
    if (extent < 1 || extent > 256)
      return emitError() << "expected box extents of 1 to 256, got " << extent;
  if (!llvm::is_contained({0, 32, 64, 128}, swizzle))
    return emitError() << "expected a swizzle of 0, 32, 64 or 128 bytes, got "
                       << swizzle;
  return success();
}

LogicalResult AbiAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                              int64_t threads, int64_t sharedBytes,
                              ArrayRef<ParamAttr>) {
  if (threads < 1 || threads > 1024)
    return emitError() << "expected 1 to 1024 threads, got " << threads;
  if (!llvm::isUInt<31>(sharedBytes))
    return emitError() << "expected 0 to 2^31 - 1 bytes of shared memory, got "
                       << sharedBytes;
  return success();
}
