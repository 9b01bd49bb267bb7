//===- TensorMapApi.cpp - cuTensorMapEncodeTiled --------------------------===//

#include "Driver/Driver.h"
#include "Machine/TensorMap.h"

#include <cstring>

using namespace fa4sim;

namespace {

/// The unpacked values of CUtensorMapDataType, in order.
constexpr uint8_t elementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
constexpr unsigned firstFloatType = 6;

void checkRange(uint64_t value, uint64_t least, uint64_t most,
                std::string_view what) {
  if (value < least || value > most)
    fail(Status::InvalidValue, what, " must be ", least, " to ", most, ", got ",
         value);
}

void checkMultiple(uint64_t value, uint64_t factor, std::string_view what) {
  if (value % factor)
    fail(Status::InvalidValue, what, " must be a multiple of ", factor,
         ", got ", value);
}

/// Checks an enumerator, of which the first `simulated` of `defined` work here.
void checkChoice(unsigned value, unsigned simulated, unsigned defined,
                 std::string_view what) {
  checkRange(value, 0, defined - 1, what);
  if (value >= simulated)
    fail(Status::NotSupported, what, " ", value, " is not simulated");
}

void encodeAxes(TensorMap &map, const uint64_t *extents,
                const uint64_t *strides, const uint32_t *box,
                const uint32_t *steps) {
  dereference(extents, "globalDim");
  dereference(box, "boxDim");
  dereference(steps, "elementStrides");
  for (unsigned axis = 0; axis < map.rank; ++axis) {
    checkRange(extents[axis], 1, uint64_t{1} << 32,
               concat("globalDim[", axis, "]"));
    checkRange(box[axis], 1, 256, concat("boxDim[", axis, "]"));
    checkRange(steps[axis], 1, 8, concat("elementStrides[", axis, "]"));
    map.extents[axis] = extents[axis];
    map.steps[axis] = axis == 0 ? 1 : steps[axis];
    map.counts[axis] = (box[axis] + map.steps[axis] - 1) / map.steps[axis];
    if (axis == 0)
      continue;
    map.strides[axis] = (&dereference(strides, "globalStrides"))[axis - 1];
    std::string name = concat("globalStrides[", axis - 1, "]");
    checkRange(map.strides[axis], 0, (uint64_t{1} << 40) - 1, name);
    checkMultiple(map.strides[axis], 16, name);
  }
}

} // namespace

FA4SIM_EXPORT cuTensorMapEncodeTiled(void *result, unsigned type, uint32_t rank,
                                     void *base, const uint64_t *extents,
                                     const uint64_t *strides,
                                     const uint32_t *box, const uint32_t *steps,
                                     unsigned interleave, unsigned swizzle,
                                     unsigned l2Promotion, unsigned fill) {
  return enterDriver(__func__, Needs::Init, [&](Driver &) {
    auto *bytes = &dereference(static_cast<uint8_t *>(result), "tensorMap");
    checkMultiple(reinterpret_cast<uintptr_t>(result), TensorMap::alignment,
                  "the address of tensorMap");
    checkChoice(type, std::size(elementBytes), 16, "tensorDataType");
    checkChoice(interleave, 1, 3, "interleave");
    checkChoice(swizzle, 4, 7, "swizzle");
    checkRange(l2Promotion, 0, 3, "l2Promotion");
    checkRange(fill, 0, type >= firstFloatType, "oobFill for this type");
    checkRange(rank, 1, TensorMap::maxRank, "tensorRank");

    TensorMap map;
    map.rank = rank;
    map.elementBytes = elementBytes[type];
    map.rowBytes = 16 << swizzle;
    map.fillByte = fill ? poisonByte : 0;
    map.base = reinterpret_cast<uintptr_t>(base);
    checkMultiple(map.base, 16, "globalAddress");
    encodeAxes(map, extents, strides, box, steps);

    uint64_t innerBytes = uint64_t{box[0]} * map.elementBytes;
    checkMultiple(innerBytes, 16, "the bytes of boxDim[0]");
    if (swizzle)
      checkRange(innerBytes, 16, map.rowBytes,
                 "the bytes of boxDim[0] under this swizzle");
    checkRange(map.boxBytes(), 16, maxSharedBytes + reservedSharedBytes,
               "the bytes of the box");
    std::memset(bytes, 0, TensorMap::encodedBytes);
    std::memcpy(bytes, &map, sizeof(map));
  });
}
