//===- MmaTest.cpp - Operands and reference results for MMAs --------------===//

#include "MmaTest.h"

#include <cmath>
#include <cstring>
#include <random>

Matrix::Matrix(int rows, int salt, bool isBFloat)
    : rows(rows), isBFloat(isBFloat) {
  std::mt19937 random(salt);
  for (int index = 0; index < rows * depth; ++index)
    values.push_back(static_cast<float>(random() % 31) - 15);
}

uint32_t Matrix::code(int row, int k) const {
  uint32_t bits = bitsOf(at(row, k));
  if (isBFloat || bits == 0)
    return bits >> 16;
  return (bits >> 16 & 0x8000) | ((bits & 0x7FFFFFFF) - (112 << 23)) >> 13;
}

float dot(const Matrix &a, int row, const Matrix &b, int column) {
  float sum = 0;
  for (int k = 0; k < Matrix::depth; ++k)
    sum += a.at(row, k) * b.at(column, k);
  return sum;
}

std::vector<Layout> allLayouts() {
  std::vector<Layout> layouts;
  for (int swizzle = 0; swizzle < 4; ++swizzle)
    for (bool isTransposed : {false, true})
      layouts.push_back({swizzle, isTransposed});
  return layouts;
}

MmaTest::MmaTest() {
  sharedBytes = 65 * 1024;
  in.resize(size_t{16} * 1024);
  out.resize(size_t{128} * 256);
}

// An operand is a grid of atoms, each 8 lines of the swizzle's width. Here the
// grid has two atoms across K at most, and those are neighbours.
std::string MmaTest::place(const Matrix &matrix, Layout layout, int offset,
                           const char *target, uint64_t extraBits) {
  int chunks = 1 << layout.swizzle, lineElements = 8 * chunks;
  int atomBytes = 8 * 16 * chunks;
  int alongK = atomBytes;
  int alongRows = layout.isTransposed || chunks == 1 ? 2 * alongK : alongK;
  // A swizzled line has room for several steps of K. Use the last.
  int skipped = layout.isTransposed || chunks == 1 ? 0 : lineElements - 16;

  for (int row = 0; row < matrix.rows; ++row) {
    for (int k = 0; k < Matrix::depth; ++k) {
      int line = layout.isTransposed ? k : row;
      int element = layout.isTransposed ? row : k + skipped;
      int atom = layout.isTransposed
                     ? line / 8 * alongK + element / lineElements * alongRows
                     : line / 8 * alongRows + element / lineElements * alongK;
      int chunk = element % lineElements / 8 ^ (line % 8 * chunks / 8);
      int byte = atom + (line % 8 * chunks + chunk) * 16 + element % 8 * 2;
      uint16_t code = matrix.code(row, k);
      std::memcpy(reinterpret_cast<char *>(in.data()) + offset + byte, &code,
                  2);
    }
  }

  bool leadsAlongRows = layout.isTransposed && chunks > 1;
  uint64_t leading = leadsAlongRows ? alongRows : alongK;
  uint64_t stride = leadsAlongRows ? alongK : alongRows;
  uint64_t mode = (4 - layout.swizzle) % 4;
  uint64_t bits =
      mode << 62 | stride / 16 << 32 | leading / 16 << 16 | extraBits;
  return ptx(R"(add.u32 %r0, %smem, $1;
                shr.u32 %r0, %r0, 4;
                cvt.u64.u32 $0, %r0;
                or.b64 $0, $0, $2;)",
             target, offset + 2 * skipped, static_cast<int64_t>(bits));
}

std::string MmaTest::storeResults(int count) {
  std::string code = ptx("mad.wide.u32 %d7, %t, $0, %out;", 4 * count);
  for (int index = 0; index < count; ++index)
    code += ptx("st.b32 [%d7+$0], %r$1;\n", 4 * index, 100 + index);
  return code;
}
