// The command line of fa4-opt.

#include "fa4-c/Opt.h"

#include "fa4/InitAll.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

int fa4OptMain(int argc, char **argv) {
  DialectRegistry registry;
  fa4::registerAllDialects(registry);
  fa4::registerAllPasses();
  fa4::registerUpstreamPasses();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "fa4 attention compiler", registry));
}
