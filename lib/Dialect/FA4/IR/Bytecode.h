// How the public dialect's version and its ops' properties are stored.

#ifndef FA4_LIB_DIALECT_FA4_IR_BYTECODE_H
#define FA4_LIB_DIALECT_FA4_IR_BYTECODE_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Bytecode/BytecodeImplementation.h"

namespace mlir::fa4 {

struct BytecodeInterface : BytecodeDialectInterface {
  explicit BytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const override;
  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const override;
};

/// Properties are stored as a dictionary that names the optional operands, so a
/// new attribute or operand needs no new version. Some ops, while they have no
/// attribute, store just those `keywords`, which may be null.
void writeStoredProperties(DialectBytecodeWriter &writer, Operation *op,
                           ArrayAttr keywords);

/// Reads either form as a dictionary.
FailureOr<DictionaryAttr> readDictionary(DialectBytecodeReader &reader,
                                         OperationName name);

template <typename Op>
LogicalResult readStoredProperties(DialectBytecodeReader &reader,
                                   OperationState &state) {
  FailureOr<DictionaryAttr> dictionary = readDictionary(reader, state.name);
  if (failed(dictionary))
    return failure();
  return Op::setPropertiesFromAttr(
      state.getOrAddProperties<typename Op::Properties>(), *dictionary,
      [&] { return reader.emitError(); });
}

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_IR_BYTECODE_H
