//===- ErrorApi.cpp - Entry points that explain a status ------------------===//

#include "Driver/Driver.h"

using namespace fa4sim;

namespace {

struct Explanation {
  Status status;
  const char *name, *text;
};

constexpr Explanation explanations[] = {
    {Status::Success, "CUDA_SUCCESS", "no error"},
    {Status::InvalidValue, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {Status::OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {Status::NotInitialized, "CUDA_ERROR_NOT_INITIALIZED",
     "the driver is not initialized"},
    {Status::InvalidDevice, "CUDA_ERROR_INVALID_DEVICE", "no such device"},
    {Status::InvalidContext, "CUDA_ERROR_INVALID_CONTEXT", "no valid context"},
    {Status::NoBinaryForGpu, "CUDA_ERROR_NO_BINARY_FOR_GPU",
     "the image cannot run on this device"},
    {Status::InvalidPtx, "CUDA_ERROR_INVALID_PTX",
     "the PTX is invalid or not simulated"},
    {Status::InvalidHandle, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {Status::NotFound, "CUDA_ERROR_NOT_FOUND", "no such symbol"},
    {Status::IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS",
     "a kernel accessed memory out of bounds"},
    {Status::LaunchOutOfResources, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
     "the launch needs more than an SM has"},
    {Status::LaunchTimeout, "CUDA_ERROR_LAUNCH_TIMEOUT",
     "a kernel would never finish"},
    {Status::IllegalInstruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION",
     "an instruction had invalid operands"},
    {Status::MisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS",
     "a kernel used a misaligned address"},
    {Status::LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED",
     "a kernel trapped or broke a synchronization rule"},
    {Status::NotSupported, "CUDA_ERROR_NOT_SUPPORTED",
     "the operation is not simulated"},
    {Status::InvalidClusterSize, "CUDA_ERROR_INVALID_CLUSTER_SIZE",
     "the cluster does not fit the kernel or the grid"},
    {Status::Unknown, "CUDA_ERROR_UNKNOWN", "unknown error"},
};

Status explain(Status status, const char *Explanation::*part,
               const char **result) {
  if (!result)
    return Status::InvalidValue;
  *result = nullptr;
  for (const Explanation &explanation : explanations)
    if (explanation.status == status)
      *result = explanation.*part;
  return *result ? Status::Success : Status::InvalidValue;
}

} // namespace

FA4SIM_EXPORT cuGetErrorName(Status status, const char **name) {
  return explain(status, &Explanation::name, name);
}

FA4SIM_EXPORT cuGetErrorString(Status status, const char **text) {
  return explain(status, &Explanation::text, text);
}
