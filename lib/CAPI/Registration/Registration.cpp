#include "fa4-c/Registration.h"

#include "fa4/Conversion/LinalgToFA4/Passes.h"
#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/InitAll.h"
#include "fa4/Pipelines/Pipeline.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Registration.h"

using namespace mlir;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(FA4, fa4, fa4::FA4Dialect)

void fa4RegisterAllDialects(MlirDialectRegistry registry) {
  fa4::registerAllDialects(*unwrap(registry));
}

void fa4RegisterAllPasses() { fa4::registerAllPasses(); }

void fa4AddRaisePass(MlirOpPassManager passes) {
  unwrap(passes)->addPass(fa4::createRaisePass());
}

void fa4AddPipeline(MlirOpPassManager passes, MlirStringRef chip,
                    bool withCubin) {
  fa4::buildPipeline(*unwrap(passes), unwrap(chip), {withCubin});
}
