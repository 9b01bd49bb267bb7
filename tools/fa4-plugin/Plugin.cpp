// Lets a stock mlir-opt load our dialects and passes.

#include "fa4/InitAll.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/Config/llvm-config.h"

using namespace mlir;

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {
      MLIR_PLUGIN_API_VERSION, "FA4", LLVM_VERSION_STRING,
      [](DialectRegistry *registry) { fa4::registerAllDialects(*registry); }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "FA4", LLVM_VERSION_STRING,
          fa4::registerAllPasses};
}
