//===- TensorMapOps.cpp - Tensor maps that a kernel writes ----------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"
#include "Machine/TensorMap.h"

#include <cstring>

namespace fa4sim {
namespace {

using Element = TensorMap::Element;
using Edit = std::function<void(TensorMap &, const Step &, unsigned lane)>;

/// Takes the number of an axis below `end`.
unsigned takeAxis(Decoder &d, unsigned end = TensorMap::maxRank) {
  uint64_t axis = d.immediate();
  if (axis >= end)
    d.refuse("the ordinal must be 0 to ", end - 1, ", got ", axis);
  return axis;
}

/// Takes a value of type T, which `locate` says where to put after adding
/// `bias`. The limits are checked when the map is used.
template <typename T, typename Locate>
Edit takeNumber(Decoder &d, Locate locate, unsigned bias = 0) {
  d.expect(sizeof(T) == 8 ? "b64" : "b32");
  return [=, source = d.source(8 * sizeof(T))](TensorMap &map, const Step &step,
                                               unsigned lane) {
    uint64_t value = uint64_t{step.read<T>(source, lane)} + bias;
    if ((*locate(map) = value) != value)
      fail(Status::IllegalInstruction, "the field cannot hold ", value);
  };
}

template <typename T, typename Field>
Edit takeAxisNumber(Decoder &d, Field TensorMap::*field, unsigned axis) {
  return takeNumber<T>(d, [=](TensorMap &map) { return &(map.*field)[axis]; });
}

template <typename Enum>
Enum takeChoice(Decoder &d, Enum last) {
  d.expect("b32");
  uint64_t value = d.immediate();
  if (value > uint64_t(last))
    d.refuse("the value must be 0 to ", uint64_t(last), ", got ", value);
  return static_cast<Enum>(value);
}

/// PTX numbers three of the types differently from the driver.
Element takeElement(Decoder &d) {
  Element element = takeChoice(d, Element::U6Padded);
  if (element >= Element::U4)
    d.require(Feature::BlackwellSpecific);
  constexpr Element reordered[] = {Element::F32Ftz, Element::F64,
                                   Element::BF16};
  size_t index = size_t(element) - size_t(Element::F64);
  return index < std::size(reordered) ? reordered[index] : element;
}

template <typename Enum>
Edit assign(Enum TensorMap::*field, Enum value) {
  return [=](TensorMap &map, const Step &, unsigned) { map.*field = value; };
}

Edit takeEdit(Decoder &d) {
  if (d.accept("global_address"))
    return takeNumber<uint64_t>(d, [](TensorMap &map) { return &map.base; });
  if (d.accept("rank"))
    return takeNumber<uint32_t>(
        d, [](TensorMap &map) { return &map.rank; }, /*bias=*/1);
  if (d.accept("box_dim"))
    return takeAxisNumber<uint32_t>(d, &TensorMap::box, takeAxis(d));
  if (d.accept("global_dim"))
    return takeAxisNumber<uint32_t>(d, &TensorMap::extents, takeAxis(d));
  if (d.accept("element_stride"))
    return takeAxisNumber<uint32_t>(d, &TensorMap::steps, takeAxis(d));
  if (d.accept("global_stride"))
    return takeAxisNumber<uint64_t>(d, &TensorMap::strides,
                                    1 + takeAxis(d, TensorMap::maxRank - 1));
  if (d.accept("elemtype"))
    return assign(&TensorMap::element, takeElement(d));
  if (d.accept("interleave_layout"))
    return assign(&TensorMap::interleave,
                  takeChoice(d, TensorMap::Interleave::Bytes32));
  if (d.accept("swizzle_mode"))
    return assign(&TensorMap::swizzle,
                  takeChoice(d, TensorMap::Swizzle::Bytes128));
  if (d.accept("fill_mode"))
    return assign(&TensorMap::fill, takeChoice(d, TensorMap::Fill::NaN));
  d.refuse("expected a field that is simulated");
}

void decodeReplace(Decoder &d) {
  d.require(Feature::Setmaxnreg);
  d.expect("tile");
  d.expect("b1024");
  Address address = d.address(d.acceptSpace());
  d.bind([address, edit = takeEdit(d)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      TensorMap map;
      std::memcpy(&map, step.load(address, sizeof(map), lane), sizeof(map));
      // Kernels may build a map from zeros.
      map.mark = TensorMap::validMark;
      edit(map, step, lane);
      step.store(address, &map, sizeof(map), lane);
    });
  });
}

void decodePublish(Decoder &d) {
  d.require(Feature::Sm90);
  for (const char *modifier :
       {"global", "shared::cta", "tensormap::generic", "release"})
    d.expect(modifier);
  d.expectOneOf({"cta", "cluster", "gpu", "sys"});
  d.expectWarpWide();
  Address target = d.address(Space::Global), source = d.address(Space::Shared);
  if (uint64_t bytes = d.immediate(); bytes != sizeof(TensorMap))
    d.refuse("a tensor map has 128 bytes, got ", bytes);
  d.bind([=](Step &step) {
    unsigned lane = firstLane(step.active);
    step.store(target, step.load(source, sizeof(TensorMap), lane),
               sizeof(TensorMap), lane);
  });
}

} // namespace

InstructionTable tensorMapInstructions() {
  return {
      {"tensormap.replace", decodeReplace},
      {"tensormap.cp_fenceproxy", decodePublish},
  };
}

} // namespace fa4sim
