#include "Bytecode.h"

using namespace mlir;
using namespace mlir::fa4;

/// Raise this when an op's operands or properties change their meaning, and
/// bring older IR up to date in `upgradeFromVersion`.
static constexpr uint64_t kVersion = 3;

void BytecodeInterface::writeVersion(DialectBytecodeWriter &writer) const {
  writer.writeVarInt(kVersion);
}

std::unique_ptr<DialectVersion>
BytecodeInterface::readVersion(DialectBytecodeReader &reader) const {
  uint64_t number = 0;
  if (failed(reader.readVarInt(number)))
    return nullptr;
  if (number == kVersion)
    return std::make_unique<DialectVersion>();
  reader.emitError() << "expected fa4 bytecode of version " << kVersion
                     << ", but got " << number << "; "
                     << (number > kVersion
                             ? "upgrade fa4"
                             : "convert it with `fa4-opt old.mlirbc "
                               "--emit-bytecode -o new.mlirbc`, built from "
                               "commit 5c4ef7a");
  return nullptr;
}

void fa4::writeStoredProperties(DialectBytecodeWriter &writer, Operation *op,
                                ArrayAttr keywords) {
  NamedAttrList properties(
      cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()));
  properties.erase("operandSegmentSizes");
  if (isa<QuantizeOp, MeanOp, ProjectOp>(op) && properties.empty())
    return writer.writeOptionalAttribute(keywords);
  if (keywords)
    properties.set("keywords", keywords);
  writer.writeOptionalAttribute(
      properties.empty() ? nullptr
                         : properties.getDictionary(op->getContext()));
}

FailureOr<DictionaryAttr> fa4::readDictionary(DialectBytecodeReader &reader,
                                              OperationName name) {
  Builder b(reader.getContext());
  Attribute stored;
  if (failed(reader.readOptionalAttribute(stored)))
    return failure();
  if (!stored)
    return b.getDictionaryAttr({});
  auto dictionary = dyn_cast<DictionaryAttr>(stored);
  if (!dictionary)
    return b.getDictionaryAttr(b.getNamedAttr("keywords", stored));
  for (NamedAttribute attribute : dictionary)
    if (!llvm::is_contained(name.getAttributeNames(), attribute.getName()))
      return reader.emitError(name.getStringRef())
             << " has an attribute from a later release: "
             << attribute.getName();
  return dictionary;
}
