//===- TensorBox.cpp - The part of a tensor that TMA copies ---------------===//

#include "Machine/TensorBox.h"

#include <algorithm>

namespace fa4sim {
namespace {

using Element = TensorMap::Element;

/// The unit that swizzles move.
constexpr unsigned chunkBytes = 16;
using RowBuffer = std::array<uint8_t, TensorMap::maxBoxExtent * sizeof(double)>;

/// One run of a box along axis 0.
struct Row {
  /// Before swizzling.
  uint32_t sharedAddress;
  /// The part inside the tensor: where it is, its size and its offset in the
  /// row.
  uint64_t globalAddress = 0;
  uint32_t bytes = 0, offset = 0;
};

unsigned sharedRowBytes(const TensorMap &map) {
  return map.isPadded() ? map.box[0] : map.rowBytes();
}

template <typename Visit>
void forEachRow(const TensorBox &box, Visit visit) {
  const auto &[map, origin, sharedAddress] = box;
  auto bytesOf = [bits = map.elementBits()](int64_t elements) {
    return elements * bits / 8;
  };
  int64_t first = std::max(origin[0], 0);
  int64_t end = std::min(int64_t{origin[0]} + map.box[0],
                         static_cast<int64_t>(map.extents[0]));
  uint32_t rows = map.rows(), pitch = sharedRowBytes(map);

  for (uint32_t index = 0; index < rows; ++index) {
    Row row{sharedAddress + index * pitch, map.base + bytesOf(first)};
    bool isInside = first < end;
    for (uint32_t axis = 1, rest = index; axis < map.rank; ++axis) {
      // A negative position wraps around to beyond any extent.
      uint64_t position =
          origin[axis] + int64_t{rest % map.count(axis)} * map.steps[axis];
      rest /= map.count(axis);
      isInside &= position < map.extents[axis];
      row.globalAddress += position * map.strides[axis];
    }
    if (isInside) {
      row.bytes = bytesOf(end - first);
      row.offset = bytesOf(first - origin[0]);
    }
    visit(row);
  }
}

bool leavesTensor(const TensorBox &box) {
  for (unsigned axis = 0; axis < box.map.rank; ++axis)
    if (box.origin[axis] < 0 ||
        uint64_t(box.origin[axis]) + box.map.box[axis] > box.map.extents[axis])
      return true;
  return false;
}

void checkIsSimulated(const TensorMap &map) {
  if (map.interleave != TensorMap::Interleave::None)
    fail(Status::NotSupported, "interleaved tensors are not simulated");
  if (map.swizzle > TensorMap::Swizzle::Bytes128)
    fail(Status::NotSupported,
         "swizzles of 32- or 64-byte atoms are not simulated");
  if (map.element == Element::U6Padded)
    fail(Status::NotSupported, "tensors of 6-bit elements are not simulated");
  if (map.swizzle != TensorMap::Swizzle::None &&
      sharedRowBytes(map) != map.swizzleBytes())
    fail(Status::NotSupported,
         "a box narrower than its swizzle is not simulated");
}

} // namespace

void TensorBox::check(bool isStore) const {
  checkIsSimulated(map);
  checkAlignment(sharedAddress, 128, "the box's shared address");
  int64_t unit = map.isPadded() ? 128 : 8 * chunkBytes / map.elementBits();
  if (origin[0] % unit)
    fail(Status::MisalignedAddress, "the innermost coordinate ", origin[0],
         " is not a multiple of ", unit);
  if (!isStore)
    return;
  if (map.element == Element::U4Padded)
    fail(Status::IllegalInstruction,
         "padded 4-bit elements can only be loaded");
  if (int32_t least = std::ranges::min(origin); least < 0)
    fail(Status::IllegalInstruction,
         "the coordinates of a store may not be negative, got ", least);
}

void TensorBox::countModes(bool isStore, ModeCounts &modes) const {
  auto count = [&](auto... pieces) {
    modes.count(isStore ? "tensor map store " : "tensor map load ", pieces...);
  };
  count("rank ", map.rank);
  count(map.elementBits(),
        map.isPadded() ? "-bit padded elements" : "-bit elements");
  if (map.swizzle == TensorMap::Swizzle::None)
    count("no swizzle");
  else
    count("swizzle ", map.swizzleBytes());
  if (leavesTensor(*this))
    count(isStore                            ? "clipped"
          : map.fill == TensorMap::Fill::NaN ? "filled with NaN"
                                             : "filled with zeros");
  for (unsigned axis = 1; axis < map.rank; ++axis) {
    if (map.steps[axis] > 1)
      count("element strides");
    if (map.strides[axis] == 0 && map.extents[axis] > 1)
      count("stride 0");
  }
}

Reduction TensorBox::reduction(Reduction::Operator op) const {
  constexpr const char *names[] = {"u8",   "u16", "u32", "s32",  "u64", "s64",
                                   "f16",  "f32", "f64", "bf16", "f32", "tf32",
                                   "tf32", "b4",  "b4",  "b6"};
  const char *name = names[unsigned(map.element)];
  std::optional<Type> type = Type::parse(name);
  if (!type || map.element == Element::F64 || !isBulkReduction(op, *type))
    fail(Status::IllegalInstruction, "TMA cannot apply this operator to ", name,
         " elements");
  return {op, *type, map.element == Element::F32Ftz};
}

uint32_t TensorBox::sharedBytes() const {
  return map.rows() * sharedRowBytes(map);
}

void TensorBox::load(GlobalMemory &global, SharedMemory &shared) const {
  shared.use(SharedUse::Write, sharedAddress, sharedBytes());
  unsigned rowBytes = map.rowBytes(), swizzleBytes = map.swizzleBytes();
  // The second half of each chunk of padded elements is undefined.
  unsigned dataBytes = map.isPadded() ? chunkBytes / 2 : chunkBytes;
  forEachRow(*this, [&](const Row &row) {
    RowBuffer buffer;
    std::fill_n(buffer.data(), rowBytes,
                map.fill == TensorMap::Fill::NaN ? poisonByte : 0);
    if (row.bytes)
      std::memcpy(&buffer[row.offset],
                  global.access(row.globalAddress, row.bytes), row.bytes);
    for (unsigned chunk = 0; chunk * dataBytes < rowBytes; ++chunk) {
      uint8_t *target = shared.access(
          swizzle(row.sharedAddress + chunk * chunkBytes, swizzleBytes),
          chunkBytes);
      std::memcpy(target, &buffer[size_t{chunk} * dataBytes], chunkBytes);
      std::fill(target + dataBytes, target + chunkBytes, poisonByte);
    }
  });
}

void TensorBox::store(GlobalMemory &global, SharedMemory &shared,
                      const std::optional<Reduction> &reduction) const {
  shared.read(sharedAddress, sharedBytes());
  unsigned swizzleBytes = map.swizzleBytes();
  forEachRow(*this, [&](const Row &row) {
    if (!row.bytes)
      return;
    RowBuffer buffer;
    for (uint32_t byte = 0; byte < row.bytes; byte += chunkBytes)
      std::memcpy(&buffer[byte],
                  shared.access(swizzle(row.sharedAddress + byte, swizzleBytes),
                                chunkBytes),
                  chunkBytes);
    uint8_t *target = global.modify(row.globalAddress, row.bytes);
    if (reduction)
      reduction->apply(target, buffer.data(), row.bytes);
    else
      std::memcpy(target, buffer.data(), row.bytes);
  });
}

} // namespace fa4sim
