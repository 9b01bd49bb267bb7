// Does what my-opt's pipeline does, through MLIR's C API.

#include "fa4-c/Registration.h"

#include <stdio.h>

static void print(MlirStringRef text, void *file) {
  fwrite(text.data, 1, text.length, file);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: lower-from-c FILE\n", stderr);
    return 2;
  }
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  fa4RegisterAllDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, true);
  MlirModule module = mlirModuleCreateParseFromFile(
      context, mlirStringRefCreateFromCString(argv[1]));
  if (mlirModuleIsNull(module))
    return 1;

  MlirPassManager manager = mlirPassManagerCreate(context);
  MlirOpPassManager passes = mlirPassManagerGetAsOpPassManager(manager);
  fa4AddRaisePass(passes);
  fa4AddPipeline(passes, mlirStringRefCreateFromCString("sm_90a"), true);
  MlirOperation root = mlirModuleGetOperation(module);
  if (mlirLogicalResultIsFailure(mlirPassManagerRunOnOp(manager, root)))
    return 1;
  mlirOperationPrint(root, print, stdout);

  mlirPassManagerDestroy(manager);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return 0;
}
