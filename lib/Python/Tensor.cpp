#include "Tensor.h"

#include "fa4-c/Runtime.h"

#include <stdexcept>

using namespace fa4py;

/// Older headers lack names for the codes from 6 on.
static constexpr std::pair<const char *, DLDataType> kTypes[] = {
    {"bfloat16", {kDLBfloat, 16, 1}}, {"bool", {6, 8, 1}},
    {"float16", {kDLFloat, 16, 1}},   {"float32", {kDLFloat, 32, 1}},
    {"float64", {kDLFloat, 64, 1}},   {"int8", {kDLInt, 8, 1}},
    {"int16", {kDLInt, 16, 1}},       {"int32", {kDLInt, 32, 1}},
    {"int64", {kDLInt, 64, 1}},       {"uint8", {kDLUInt, 8, 1}},
    {"float8_e4m3fn", {10, 8, 1}},    {"float8_e8m0fnu", {14, 8, 1}},
    {"float4_e2m1fn_x2", {17, 4, 2}}, {"float8_e5m2", {12, 8, 1}},
};

std::string fa4py::getTypeName(DLDataType type) {
  for (auto [name, known] : kTypes)
    if (known.code == type.code && known.bits == type.bits &&
        known.lanes == type.lanes)
      return name;
  return "DLPack type " + std::to_string(type.code) + " of " +
         std::to_string(type.bits) + " bits";
}

DLDataType fa4py::lookupType(const std::string &name) {
  for (auto [known, type] : kTypes)
    if (name == known)
      return type;
  throw std::invalid_argument("fa4 has no tensors of " + name);
}

static int64_t getItemBytes(DLDataType type) {
  return type.bits * type.lanes / 8;
}

uintptr_t fa4py::getAddress(const DLTensor &tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
}

int64_t fa4py::countBytes(const DLTensor &tensor) {
  int64_t bytes = getItemBytes(tensor.dtype);
  for (int axis = 0; axis < tensor.ndim; ++axis)
    bytes *= tensor.shape[axis];
  return bytes;
}

std::pair<uintptr_t, uintptr_t> fa4py::getByteRange(const DLTensor &tensor) {
  uintptr_t first = getAddress(tensor), last = first;
  if (countBytes(tensor) == 0)
    return {first, first};
  int64_t item = getItemBytes(tensor.dtype);
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    int64_t reach = (tensor.shape[axis] - 1) * tensor.strides[axis] * item;
    (reach < 0 ? first : last) += reach;
  }
  return {first, last + item};
}

Tensor Tensor::from(const DLTensor &tensor) {
  Tensor result{getAddress(tensor), tensor.dtype, {}, {}, {}};
  result.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  result.strides.resize(tensor.ndim);
  int64_t dense = 1;
  for (int axis = tensor.ndim; axis-- > 0; dense *= tensor.shape[axis])
    result.strides[axis] = tensor.strides ? tensor.strides[axis] : dense;
  if (tensor.device.device_type == kDLCUDA ||
      tensor.device.device_type == kDLCUDAManaged)
    result.device = tensor.device.device_id;
  return result;
}

DLTensor Tensor::describe() const {
  return {reinterpret_cast<void *>(address),
          {kDLCUDA, device.value_or(0)},
          static_cast<int>(shape.size()),
          type,
          const_cast<int64_t *>(shape.data()),
          const_cast<int64_t *>(strides.data()),
          /*byte_offset=*/0};
}

bool Tensor::isReadable(bool withTma) const {
  DLTensor tensor = describe();
  return fa4rt_is_readable(&tensor, withTma);
}
