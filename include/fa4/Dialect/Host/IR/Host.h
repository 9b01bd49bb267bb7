// The fa4_host dialect: kernel launches and shape checks on the host.

#ifndef FA4_DIALECT_HOST_IR_HOST_H
#define FA4_DIALECT_HOST_IR_HOST_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "fa4/Dialect/Host/IR/HostDialect.h.inc"
#include "fa4/Dialect/Host/IR/HostEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "fa4/Dialect/Host/IR/HostAttrs.h.inc"

#define GET_OP_CLASSES
#include "fa4/Dialect/Host/IR/HostOps.h.inc"

#endif // FA4_DIALECT_HOST_IR_HOST_H
