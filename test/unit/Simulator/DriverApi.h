//===- DriverApi.h - The CUDA driver API, as its users declare it ---------===//

#ifndef FA4_SIMULATOR_DRIVERAPI_H
#define FA4_SIMULATOR_DRIVERAPI_H

#include <cstddef>
#include <cstdint>

enum CUresult : int { // NOLINT(performance-enum-size): the driver's ABI.
  Success = 0,
  InvalidValue = 1,
  InvalidDevice = 101,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidPtx = 218,
  InvalidHandle = 400,
  NotFound = 500,
  IllegalAddress = 700,
  LaunchOutOfResources = 701,
  LaunchTimeout = 702,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  LaunchFailed = 719,
  NotSupported = 801,
};

struct alignas(128) CUtensorMap {
  uint8_t opaque[128];
};

struct CUlaunchAttribute {
  int id;
  int padding;
  unsigned value[16];
};

struct CUlaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  void *stream;
  CUlaunchAttribute *attributes;
  unsigned attributeCount;
};

extern "C" {
CUresult cuInit(unsigned flags);
CUresult cuGetErrorName(CUresult error, const char **name);
CUresult cuDeviceGet(int *device, int ordinal);
CUresult cuDeviceGetAttribute(int *value, int attribute, int device);
CUresult cuDevicePrimaryCtxRetain(void **context, int device);
CUresult cuCtxSetCurrent(void *context);
CUresult cuCtxGetCurrent(void **context);
CUresult cuCtxPushCurrent_v2(void *context);
CUresult cuCtxPopCurrent_v2(void **context);
CUresult cuCtxGetId(void *context, unsigned long long *id);
CUresult cuCtxSynchronize();
CUresult cuModuleLoadData(void **module, const void *image);
CUresult cuModuleUnload(void *module);
CUresult cuModuleGetFunction(void **function, void *module, const char *name);
CUresult cuFuncSetAttribute(void *function, int attribute, int value);
CUresult cuMemAlloc_v2(uint64_t *address, size_t bytes);
CUresult cuMemFree_v2(uint64_t address);
CUresult cuMemcpyHtoD_v2(uint64_t target, const void *source, size_t bytes);
CUresult cuMemcpyDtoH_v2(void *target, uint64_t source, size_t bytes);
CUresult cuMemsetD32Async(uint64_t address, unsigned value, size_t count,
                          void *stream);
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, int type, uint32_t rank,
                                void *base, const uint64_t *extents,
                                const uint64_t *strides, const uint32_t *box,
                                const uint32_t *steps, int interleave,
                                int swizzle, int l2Promotion, int fill);
CUresult cuLaunchKernel(void *function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, void *stream,
                        void **parameters, void **extra);
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, void *function,
                          void **parameters, void **extra);
}

#endif // FA4_SIMULATOR_DRIVERAPI_H
