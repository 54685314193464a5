#include "emulator/matrices.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <cstring>

#include "emulator/half_floats.h"
#include "emulator/machine.h"
#include "support/error.h"

namespace heddle::emulator {
namespace {

using Matrix = std::array<float, max_matrix_elements>;

struct Cell {
  int row;
  int column;
};

/// `cell_of(lane, i)` is where a lane's element `i` lies.
template <class CellOf>
std::vector<uint16_t> tabulate(int rows, int columns, int lanes, CellOf cell_of) {
  std::vector<uint16_t> places;
  for (int entry = 0; entry < rows * columns; ++entry) {
    const Cell cell = cell_of(entry % lanes, entry / lanes);
    places.push_back(static_cast<uint16_t>(cell.row * columns + cell.column));
  }
  return places;
}

const std::vector<float>& f16_values() {
  static const std::vector<float> values = [] {
    std::vector<float> all(1 << 16);
    for (size_t bits = 0; bits < all.size(); ++bits)
      all[bits] = static_cast<float>(F16Format::decode(static_cast<uint16_t>(bits)));
    return all;
  }();
  return values;
}

/// The registers of one warp.
struct Registers {
  uint64_t* data;
  int lanes;

  /// Calls `visit(bits, shift, position)` on each element: it is `bits >> shift`, and lies at `position`.
  template <class Visit>
  void each_element(const Fragment& fragment, const std::vector<uint16_t>& places, Visit visit) const {
    const int width = bits_of(fragment.element);
    const int packed = static_cast<int>(places.size() / fragment.registers.size()) / lanes;
    const uint16_t* place = places.data();
    for (const Register index : fragment.registers) {
      uint64_t* bits = data + size_t{index} * lanes;
      for (int shift = 0; shift < packed * width; shift += width, place += lanes) {
        for (int lane = 0; lane < lanes; ++lane) visit(bits[lane], shift, place[lane]);
      }
    }
  }

  void read(const Fragment& fragment, const std::vector<uint16_t>& places, Matrix& matrix) const {
    const auto read_as = [&](auto decode) {
      each_element(fragment, places, [&](uint64_t bits, int shift, int position) {
        matrix[position] = decode(static_cast<uint32_t>(bits >> shift));
      });
    };
    switch (fragment.element) {
      case MatrixElement::f16:
        return read_as([values = f16_values().data()](uint32_t bits) { return values[bits & 0xffff]; });
      case MatrixElement::bf16:
        return read_as([](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
      case MatrixElement::tf32:
        return read_as([](uint32_t bits) { return std::bit_cast<float>(bits >> 13 << 13); });
      case MatrixElement::s8:
        return read_as([](uint32_t bits) -> float { return static_cast<int8_t>(bits); });
      case MatrixElement::u8:
        return read_as([](uint32_t bits) -> float { return static_cast<uint8_t>(bits); });
      // An s32 only passes through.
      default: return read_as([](uint32_t bits) { return std::bit_cast<float>(bits); });
    }
  }
};

/// Products of anything narrower than f32 are exact in a float, and so is any one instruction's sum of bytes.
void multiply_matrices(const MatrixShape& shape, const Matrix& a, const Matrix& b, Matrix& product) {
  constexpr int strip = 8;
  for (int row = 0; row < shape.m; row += 2) {
    for (int column = 0; column < shape.n; column += strip) {
      using Quad = float __attribute__((vector_size(16)));
      std::array<Quad, 4> sums{};
      for (int term = 0; term < shape.k; ++term) {
        std::array<Quad, 2> right;
        std::memcpy(right.data(), &b[term * shape.n + column], sizeof(right));
        const float upper = a[row * shape.k + term];
        const float lower = a[(row + 1) * shape.k + term];
        sums = {sums[0] + upper * right[0], sums[1] + upper * right[1], sums[2] + lower * right[0],
                sums[3] + lower * right[1]};
      }
      std::memcpy(&product[row * shape.n + column], sums.data(), strip * sizeof(float));
      std::memcpy(&product[(row + 1) * shape.n + column], &sums[2], strip * sizeof(float));
    }
  }
}

}  // namespace

int bits_of(MatrixElement element) {
  if (element == MatrixElement::s8 || element == MatrixElement::u8) return 8;
  return element == MatrixElement::f16 || element == MatrixElement::bf16 ? 16 : 32;
}

/// A group of four lanes holds a row of `a` and `c`, and a column of `b`. Each register of an operand holds
/// neighbours along k, so a group's registers span 16 bytes of it at a time.
std::shared_ptr<const MatrixShape> mma_shape(int m, int n, int k, int bits) {
  const int packed = 32 / bits;
  const int span = 4 * packed;
  const bool is_known = m == 16 ? k == span || k == 2 * span : m == 8 && bits == 8 && k == span;
  if (!is_known || n != 8) return nullptr;
  const auto term = [&](int lane, int i) { return lane % 4 * packed + i % packed; };
  const auto in_a = [&](int lane, int i) {
    return Cell{lane / 4 + i / packed % 2 * 8, term(lane, i) + i / packed / 2 * span};
  };
  const auto in_b = [&](int lane, int i) { return Cell{term(lane, i) + i / packed * span, lane / 4}; };
  const auto in_c = [](int lane, int i) { return Cell{lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2}; };
  return std::make_shared<MatrixShape>(
      MatrixShape{m, n, k, tabulate(m, k, 32, in_a), tabulate(k, n, 32, in_b), tabulate(m, n, 32, in_c)});
}

/// Lanes run down the rows of `a` and along the columns of `b` and `c`. Each further set of lanes has the
/// next terms of the sum, or the next four rows of `c`.
std::shared_ptr<const MatrixShape> mfma_shape(int m, int n, int k) {
  constexpr int lanes = 64;
  if (m != n || (m != 16 && m != 32) || k < 1 || k > 32 || m * k % lanes != 0) return nullptr;
  const int sets = lanes / m;
  const auto term = [&](int lane, int i) { return lane / m * (k / sets) + i; };
  const auto in_a = [&](int lane, int i) { return Cell{lane % m, term(lane, i)}; };
  const auto in_b = [&](int lane, int i) { return Cell{term(lane, i), lane % n}; };
  const auto in_c = [&](int lane, int i) { return Cell{(i / 4 * sets + lane / n) * 4 + i % 4, lane % n}; };
  return std::make_shared<MatrixShape>(MatrixShape{m, n, k, tabulate(m, k, lanes, in_a),
                                                   tabulate(k, n, lanes, in_b), tabulate(m, n, lanes, in_c)});
}

void Machine::require_whole_warp(const Instruction& instruction, LaneMask active) const {
  if (const LaneMask absent = low_bits(kernel_.lanes) & ~active) {
    report("matrix instruction in part of a warp", instruction,
           warp_->first_thread + std::countr_zero(active),
           fmt::format("runs it without lane {}", std::countr_zero(absent)));
  }
}

void Machine::multiply(const Instruction& instruction, LaneMask active) {
  require_whole_warp(instruction, active);
  ++counters_.matrix_instructions;
  const MatrixProduct& operands = kernel_.products[instruction.amount];
  const MatrixShape& shape = *operands.shape;
  if (warp_->has_taints) propagate_taint(operands);

  const Registers registers{warp_->registers.data(), kernel_.lanes};
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix product;
  registers.read(operands.a, shape.a, a);
  registers.read(operands.b, shape.b, b);
  registers.read(operands.c, shape.c, c);
  multiply_matrices(shape, a, b, product);

  const auto write_as = [&](auto add) {
    registers.each_element(operands.d, shape.c, [&](uint64_t& bits, int shift, int position) {
      bits = (shift == 0 ? 0 : bits) | uint64_t{add(product[position], c[position])} << shift;
    });
  };
  if (operands.d.element == MatrixElement::f32)
    return write_as([](float sum, float old) { return std::bit_cast<uint32_t>(sum + old); });
  if (operands.d.element == MatrixElement::f16)
    return write_as([](float sum, float old) { return F16Format::encode(double{sum} + old); });
  write_as([&](float sum, float old) {
    const int64_t total = static_cast<int64_t>(sum) + std::bit_cast<int32_t>(old);
    return static_cast<uint32_t>(operands.saturates ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX)
                                                    : total);
  });
}

/// An element of `d` depends on one row of `a`, one column of `b` and one element of `c`. So a tile may hang
/// over the edge of a matrix, as long as what is computed there is dropped.
void Machine::propagate_taint(const MatrixProduct& operands) {
  const MatrixShape& shape = *operands.shape;
  const size_t lanes = kernel_.lanes;
  const auto register_at = [&](const Fragment& fragment, const std::vector<uint16_t>& places, size_t entry) {
    return fragment.registers[entry * fragment.registers.size() / places.size()];
  };
  std::optional<uint32_t> origin;
  TaintSource source;
  const auto find = [&](const Fragment& fragment, const std::vector<uint16_t>& places, auto key_of) {
    std::bitset<max_matrix_elements> tainted;
    for (size_t entry = 0; entry < places.size(); entry += lanes) {
      const Taint& taint = warp_->taints[register_at(fragment, places, entry)];
      if (taint.lanes != 0 && !origin) {
        origin = taint.origin;
        source = warp_->taint_sources[taint.origin][std::countr_zero(taint.lanes)];
      }
      for_each_lane(taint.lanes, [&](int lane) { tainted.set(key_of(places[entry + lane])); });
    }
    return tainted;
  };
  const auto rows = find(operands.a, shape.a, [&](int position) { return position / shape.k; });
  const auto columns = find(operands.b, shape.b, [&](int position) { return position % shape.n; });
  const auto cells = find(operands.c, shape.c, [](int position) { return position; });

  for (const Register result : operands.d.registers) warp_->taints[result] = {0, origin.value_or(0)};
  if (!origin) return;
  warp_->taint_sources[*origin].fill(source);
  for (size_t entry = 0; entry < shape.c.size(); ++entry) {
    const int position = shape.c[entry];
    if (rows[position / shape.n] || columns[position % shape.n] || cells[position])
      warp_->taints[register_at(operands.d, shape.c, entry)].lanes |=
          lane_bit(static_cast<int>(entry % lanes));
  }
}

/// Each of `rows` names a row of 16 bytes, and eight of them make a matrix. A row goes to four neighbouring
/// lanes; transposed, a column does.
void Machine::deal_rows(const Instruction& instruction, const Extent& extent, const LaneAddresses& addresses,
                        LaneMask rows) {
  const bool transposes = instruction.movement == Movement::transposed_matrices;
  for_each_lane(rows, [&](int source) {
    const int64_t offset = extent.offset_of(addresses[source]);
    const uint32_t unwritten = extent.storage->unwritten_bytes(offset, 16);
    std::array<uint16_t, 8> elements;
    std::memcpy(elements.data(), extent.storage->data() + offset, sizeof(elements));
    const Register target = instruction.values[source / 8];
    auto* halves = reinterpret_cast<std::byte*>(lanes_of(target));
    for (int column = 0; column < 8; ++column) {
      const int position = transposes ? column * 8 + source % 8 : source % 8 * 8 + column;
      std::memcpy(halves + position / 2 * sizeof(uint64_t) + position % 2 * 2, &elements[column], 2);
      if (unwritten != 0 && (unwritten >> 2 * column & 3) != 0)
        start_taint(instruction, target, position / 2, addresses[source] + 2 * column);
    }
  });
}

}  // namespace heddle::emulator
