// Checks a compiled function's arguments and lays out its workspace.

#include "Error.h"
#include "LoadOnly.h"
#include "Tensor.h"

using namespace fa4rt;

namespace {
struct Element {
  const char *name;
  DLDataType type;
};
} // namespace

// DLPack 1.1 has codes for these; older headers lack the names.
constexpr uint8_t kBool = 6, kFloat8E4M3 = 10, kFloat8E5M2 = 12,
                  kFloat8E8M0 = 14, kFloat4E2M1 = 17;

/// Indexed by `FA4RtElement`.
static constexpr Element kElements[] = {
    {"bf16", {kDLBfloat, 16, 1}},
    {"f16", {kDLFloat, 16, 1}},
    {"f32", {kDLFloat, 32, 1}},
    {"i8", {kDLInt, 8, 1}},
    {"i32", {kDLInt, 32, 1}},
    {"i64", {kDLInt, 64, 1}},
    {"f8E4M3FN", {kFloat8E4M3, 8, 1}},
    {"f8E8M0FNU", {kFloat8E8M0, 8, 1}},
    {"pairs of f4E2M1FN", {kFloat4E2M1, 4, 2}},
    {"bool", {kBool, 8, 1}},
    {"i16", {kDLInt, 16, 1}},
    {"f64", {kDLFloat, 64, 1}},
    {"f8E5M2", {kFloat8E5M2, 8, 1}},
};

static bool operator==(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

static bool isOneByte(DLDataType type) { return type.bits * type.lanes == 8; }

static bool isRawByte(DLDataType type) {
  return type == DLDataType{kDLUInt, 8, 1} || type == DLDataType{kDLInt, 8, 1};
}

static std::string describe(DLDataType type) {
  for (const Element &element : kElements)
    if (element.type == type)
      return element.name;
  std::string bits = std::to_string(type.bits);
  if (type.lanes == 1 && type.code <= kDLFloat)
    return "iuf"[type.code] + bits;
  return "DLPack code " + std::to_string(type.code) + " with " + bits +
         " bits and " + std::to_string(type.lanes) + " lanes";
}

static std::string describe(const int64_t *shape, int64_t rank,
                            bool negativeIsAny) {
  std::string text = "[";
  for (int64_t axis = 0; axis < rank; ++axis) {
    text += axis ? ", " : "";
    text +=
        negativeIsAny && shape[axis] < 0 ? "?" : std::to_string(shape[axis]);
  }
  return text + "]";
}

int fa4rt_check_pointer(const void *pointer, const char *name) {
  return pointer ? FA4_SUCCESS : invalidArgument(name, " must not be null");
}

int fa4rt_check_tensor(const DLTensor *tensor, const char *name,
                       int64_t element, int64_t rank, const int64_t *shape) {
  if (int status = fa4rt_check_pointer(tensor, name))
    return status;

  const Element &expected = kElements[element];
  bool takesBytes = isOneByte(expected.type);
  if (!(tensor->dtype == expected.type) &&
      !(takesBytes && isRawByte(tensor->dtype)))
    return invalidArgument(name, " must hold ", expected.name,
                           takesBytes ? " or u8" : "", ", got ",
                           describe(tensor->dtype));

  if (tensor->ndim != rank)
    return invalidArgument(name, " must have rank ", rank, ", got ",
                           tensor->ndim);
  if (rank > 0 && !tensor->shape)
    return invalidArgument(name, " must have a shape, got null");
  for (int64_t axis = 0; axis < rank; ++axis) {
    int64_t extent = tensor->shape[axis];
    if (extent < 0 || (shape[axis] >= 0 && extent != shape[axis]))
      return invalidArgument(name, " must have shape ",
                             describe(shape, rank, /*negativeIsAny=*/true),
                             ", got ", describe(tensor->shape, rank, false));
  }
  return FA4_SUCCESS;
}

int fa4rt_require_equal(int64_t actual, int64_t expected,
                        const char *actualName, const char *expectedName) {
  if (actual == expected)
    return FA4_SUCCESS;
  return invalidArgument(actualName, " must equal ", expectedName, " (",
                         expected, "), got ", actual);
}

int fa4rt_require(int64_t holds, const char *message) {
  return holds ? FA4_SUCCESS : invalidArgument(message);
}

int fa4rt_reserve(DLTensor *tensor, int64_t element, int64_t rank,
                  int64_t *shape, size_t *used) {
  *tensor = {};
  tensor->ndim = static_cast<int>(rank);
  tensor->dtype = kElements[element].type;
  tensor->shape = shape;
  // Whole cache lines, so that no two tensors share one.
  constexpr size_t kLine = 128;
  tensor->byte_offset = (*used + kLine - 1) / kLine * kLine;

  int64_t bytes = getElementBytes(*tensor), end;
  bool invalid = false;
  for (int64_t axis = 0; axis < rank; ++axis)
    invalid |=
        shape[axis] < 0 || __builtin_mul_overflow(bytes, shape[axis], &bytes);
  if (invalid || __builtin_add_overflow(tensor->byte_offset, bytes, &end))
    return invalidArgument("the workspace cannot hold a tensor of shape ",
                           describe(shape, rank, /*negativeIsAny=*/false));
  if (bytes > 0)
    *used = end;
  return FA4_SUCCESS;
}

int fa4rt_bind(DLTensor *tensor, void *workspace, const DLTensor *neighbor) {
  tensor->data = workspace;
  tensor->device = neighbor->device;
  if (isEmpty(*tensor) || isLoadOnly())
    return FA4_SUCCESS;
  if (!workspace)
    return invalidArgument("workspace must point to the bytes that the "
                           "function's _workspace_bytes asks for, got null");
  if (reinterpret_cast<uintptr_t>(workspace) % kTmaAlignment)
    return invalidArgument("workspace must be aligned to ", kTmaAlignment,
                           " bytes, got address ", workspace);
  return FA4_SUCCESS;
}
