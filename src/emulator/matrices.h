#pragma once

#include "emulator/kernel.h"

/// Where the vendors' manuals put the elements of a matrix instruction's operands. The compiler has tables of
/// its own, and the two are kept apart so that each checks the other.
namespace heddle::emulator {

inline constexpr int max_matrix_elements = 32 * 32;

/// `d = a * b + c`, for an `a` of m by k and a `b` of k by n.
struct MatrixShape {
  int m = 0;
  int n = 0;
  int k = 0;
  /// The row-major position of each lane's first element, then of each lane's second, and so on. `d` is held
  /// like `c`.
  std::vector<uint16_t> a;
  std::vector<uint16_t> b;
  std::vector<uint16_t> c;

  bool operator==(const MatrixShape&) const = default;
};

/// PTX's `mma.sync` with `.row.col`, on operands of `bits`. Null for a shape that is not known.
std::shared_ptr<const MatrixShape> mma_shape(int m, int n, int k, int bits);
/// CDNA's MFMA with one block. Null for a shape that is not known.
std::shared_ptr<const MatrixShape> mfma_shape(int m, int n, int k);

int bits_of(MatrixElement element);

}  // namespace heddle::emulator
