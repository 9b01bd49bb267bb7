// Adds fa4 to a compiler that uses MLIR's C API: FA4::FA4CAPIRegistration.
// These are not in libFA4.so, whose MLIR is private.

#ifndef FA4_C_REGISTRATION_H
#define FA4_C_REGISTRATION_H

#include "mlir-c/IR.h"
#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The public dialect alone, to build or parse its ops.
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(FA4, fa4);

/// Adds all the dialects and interfaces that the passes need.
MLIR_CAPI_EXPORTED void fa4RegisterAllDialects(MlirDialectRegistry registry);

/// Lets `mlirParsePassPipeline` find the passes and `fa4-pipeline`.
MLIR_CAPI_EXPORTED void fa4RegisterAllPasses(void);

/// Each appends to the passes of a module. An unknown chip fails when they run.
MLIR_CAPI_EXPORTED void fa4AddRaisePass(MlirOpPassManager passes);
MLIR_CAPI_EXPORTED void fa4AddPipeline(MlirOpPassManager passes,
                                       MlirStringRef chip, bool withCubin);

#ifdef __cplusplus
}
#endif

#endif // FA4_C_REGISTRATION_H
