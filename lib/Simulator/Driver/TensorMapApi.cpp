//===- TensorMapApi.cpp - cuTensorMapEncodeTiled --------------------------===//

#include "Driver/Driver.h"
#include "Machine/TensorMap.h"

#include <cstring>

using namespace fa4sim;

namespace {

/// Stores an argument in a narrower field, whose limits are checked later.
template <typename Field>
void assign(Field &field, uint64_t value, std::string_view name) {
  field = static_cast<Field>(value);
  if (static_cast<uint64_t>(field) != value)
    fail(Status::InvalidValue, name, " cannot be ", value);
}

} // namespace

FA4SIM_EXPORT cuTensorMapEncodeTiled(void *result, unsigned type, uint32_t rank,
                                     void *base, const uint64_t *extents,
                                     const uint64_t *strides,
                                     const uint32_t *box, const uint32_t *steps,
                                     unsigned interleave, unsigned swizzle,
                                     unsigned l2Promotion, unsigned fill) {
  return enterDriver(__func__, Needs::Init, [&](Driver &driver) {
    auto *bytes = &dereference(static_cast<uint8_t *>(result), "tensorMap");
    if (l2Promotion > 3)
      fail(Status::InvalidValue, "l2Promotion must be 0 to 3, got ",
           l2Promotion);

    TensorMap map;
    map.base = reinterpret_cast<uintptr_t>(base);
    assign(map.element, type, "tensorDataType");
    assign(map.rank, rank, "tensorRank");
    assign(map.interleave, interleave, "interleave");
    assign(map.swizzle, swizzle, "swizzle");
    assign(map.fill, fill, "oobFill");
    for (unsigned axis = 0; axis < std::min(rank, TensorMap::maxRank); ++axis) {
      map.extents[axis] = (&dereference(extents, "globalDim"))[axis];
      if (axis > 0)
        map.strides[axis] = (&dereference(strides, "globalStrides"))[axis - 1];
      assign(map.box[axis], (&dereference(box, "boxDim"))[axis], "boxDim");
      assign(map.steps[axis], (&dereference(steps, "elementStrides"))[axis],
             "elementStrides");
    }
    map.checkLimits(*driver.settings.chip);
    std::memcpy(bytes, &map, sizeof(map));
  });
}
