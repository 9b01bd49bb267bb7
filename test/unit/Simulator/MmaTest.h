//===- MmaTest.h - Operands and reference results for MMAs ----------------===//

#ifndef FA4_SIMULATOR_MMATEST_H
#define FA4_SIMULATOR_MMATEST_H

#include "KernelTest.h"

/// A matrix of small integers, exact in both formats and in their products.
struct Matrix {
  static constexpr int depth = 16;

  Matrix(int rows, int salt, bool isBFloat);
  float at(int row, int k) const { return values[row * depth + k]; }
  uint32_t code(int row, int k) const;
  /// Elements k and k + 1, as one register or tensor-memory cell holds them.
  uint32_t pair(int row, int k) const {
    return code(row, k + 1) << 16 | code(row, k);
  }

  int rows;
  bool isBFloat;
  std::vector<float> values;
};

/// Element (row, column) of A times B transposed.
float dot(const Matrix &a, int row, const Matrix &b, int column);

struct Layout {
  /// 0 for none, else the swizzle's width is 16 << swizzle bytes.
  int swizzle;
  bool isTransposed;
};

std::vector<Layout> allLayouts();

class MmaTest : public KernelTest {
protected:
  /// Where the tests put each operand in `in`, in bytes.
  static constexpr int aOffset = 0, bOffset = 32 * 1024;

  MmaTest();

  /// Lays `matrix` out in `in` and returns code that computes its wgmma
  /// descriptor, with `extraBits` set, into `target`.
  std::string place(const Matrix &matrix, Layout layout, int offset,
                    const char *target, uint64_t extraBits = 0);

  /// Writes %r100 onwards to out[%t * count] onwards.
  static std::string storeResults(int count);
};

#endif // FA4_SIMULATOR_MMATEST_H
