// Checks layouts against TMA's limits and encodes tensor maps.

#include "TensorMap.h"

#include "Error.h"
#include "Tensor.h"

using namespace fa4rt;

int fa4rt::checkTensorMapLayout(const DLTensor &tensor, const char *name) {
  if (getAddress(tensor) % kTmaAlignment)
    return invalidArgument(name, " must be aligned to ", kTmaAlignment,
                           " bytes, got address ",
                           reinterpret_cast<void *>(getAddress(tensor)));
  for (int axis = 0; axis + 1 < tensor.ndim; ++axis) {
    if (tensor.shape[axis] == 1)
      continue;
    int64_t stride = getStrideBytes(tensor, axis);
    if (stride < 0 || stride >= int64_t(1) << 40)
      return invalidArgument(name, " must have strides from 0 up to 2^40 ",
                             "bytes, got ", stride, " bytes on axis ", axis);
    if (stride % kTmaAlignment)
      return invalidArgument(name, " must have strides that are multiples of ",
                             kTmaAlignment, " bytes, got ", stride,
                             " bytes on axis ", axis);
  }
  return FA4_SUCCESS;
}

/// The `CUtensorMapDataType`. It matters beyond its size only in reductions.
static int getDataType(const DLTensor &tensor) {
  enum { UInt8 = 0, Int32 = 3, Int64 = 5, Float16, Float32, BFloat16 = 9 };
  bool isFloat = tensor.dtype.code == kDLFloat;
  switch (getElementBytes(tensor)) {
  case 1:
    return UInt8;
  case 2:
    return isFloat ? Float16 : BFloat16;
  case 4:
    return isFloat ? Float32 : Int32;
  default:
    return Int64;
  }
}

/// The `CUtensorMapSwizzle`.
static int getSwizzleMode(int64_t bytes) {
  return bytes == 128 ? 3 : static_cast<int>(bytes / 32);
}

/// Drivers before CUDA 13.2 set a bit that lets Blackwell fault on tensors
/// spanning under 128 KiB. Hopper ignores it. CUTLASS clears it likewise.
static void repairSmallTensorMap(const Driver &driver, uint64_t spanBytes,
                                 CUtensorMap &map) {
  if (!driver.isSimulator() && driver.version < 13020 && spanBytes < 128 << 10)
    map.words[1] &= ~(uint64_t(1) << 21);
}

int fa4rt::encodeTensorMap(const Driver &driver, const DLTensor &tensor,
                           const FA4RtParam &param, uintptr_t standIn,
                           CUtensorMap &map) {
  bool empty = isEmpty(tensor);
  uint64_t extents[FA4RT_MAX_BOX_RANK], strides[FA4RT_MAX_BOX_RANK];
  uint32_t box[FA4RT_MAX_BOX_RANK], steps[FA4RT_MAX_BOX_RANK];
  uint64_t spanBytes = getElementBytes(tensor);
  for (int i = 0; i < tensor.ndim; ++i) {
    int axis = tensor.ndim - 1 - i;
    extents[i] = std::max<int64_t>(tensor.shape[axis], 1);
    // A stride that is never stepped may be anything, but the driver checks it.
    bool isStepped = !empty && extents[i] > 1;
    strides[i] = isStepped ? getStrideBytes(tensor, axis) : kTmaAlignment;
    box[i] = static_cast<uint32_t>(param.box[axis]);
    steps[i] = 1;
    spanBytes += isStepped ? (extents[i] - 1) * strides[i] : 0;
  }

  constexpr int kNoInterleave = 0, kPromote128Bytes = 2, kFillZero = 0;
  CUresult result = driver.cuTensorMapEncodeTiled(
      &map, getDataType(tensor), tensor.ndim,
      reinterpret_cast<void *>(empty ? standIn : getAddress(tensor)), extents,
      strides + 1, box, steps, kNoInterleave, getSwizzleMode(param.swizzle),
      kPromote128Bytes, kFillZero);
  if (int status = driver.check(result, "cuTensorMapEncodeTiled"))
    return status;
  repairSmallTensorMap(driver, spanBytes, map);
  return FA4_SUCCESS;
}
