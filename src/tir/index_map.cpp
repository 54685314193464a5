#include "tir/index_map.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/compute.h"

#include "tir/factors.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// `var // unit % base`, where a base of 0 means no remainder is taken.
struct Digit {
  Var var;
  int64_t unit = 1;
  int64_t base = 0;
  Expr value;  ///< In terms of the point.
};

std::optional<Digit> as_digit(Expr atom) {
  Digit digit;
  const auto peel = [&](Op op, int64_t& constant) {
    if (atom->op != op || atom->operands[1].as_int() <= 0) return;
    constant = atom->operands[1].int_value();
    atom = Expr(atom->operands[0]);
  };
  peel(Op::floor_mod, digit.base);
  peel(Op::floor_div, digit.unit);
  digit.var = atom;
  return atom->op == Op::variable ? std::optional(digit) : std::nullopt;
}

/// Reads the digits that `index` is made of back out of `coordinate`.
bool recover_digits(const Expr& index, const Expr& coordinate, const Analyzer& known,
                    std::vector<Digit>& digits) {
  Linear sum(index);
  std::ranges::sort(sum.terms, {}, &Linear::Term::coefficient);
  for (size_t i = 0; i < sum.terms.size(); ++i) {
    const auto& [atom, step] = sum.terms[i];
    std::optional<Digit> digit = as_digit(atom);
    if (!digit || step <= 0) return false;
    digit->value = floor_div(coordinate - sum.constant, step);
    if (i + 1 < sum.terms.size()) {
      const int64_t next_step = sum.terms[i + 1].coefficient;
      if (next_step % step != 0 || known.bounds(atom).max >= next_step / step) return false;
      digit->value = floor_mod(digit->value, next_step / step);
    }
    digits.push_back(*digit);
  }
  return true;
}

/// How many values the digit takes, if it takes them all equally often.
std::optional<Expr> radix_of(const Digit& digit, std::span<const Axis> axes, const Analyzer& known) {
  const auto axis = std::ranges::find(axes, digit.var, &Axis::var);
  if (axis == axes.end()) return std::nullopt;
  if (digit.base != 0) return digit.base;
  if (!known.can_prove(eq(floor_mod(axis->extent, digit.unit), 0))) return std::nullopt;
  return known.simplify(floor_div(axis->extent, digit.unit));
}

/// Whether `extent` is `size` rounded up to a multiple of some constant, as padding makes it.
bool is_rounded_up(const Expr& extent, const Expr& size) {
  const Linear sum(extent);
  int64_t multiple = sum.constant;
  for (const Linear::Term& term : sum.terms) multiple = std::gcd(multiple, term.coefficient);
  return multiple > 0 && simplify(ceil_div(size, multiple) * multiple - extent).as_int() == 0;
}

/// The same for a row-major position among `extent` elements, or that many with padding, whose strides may be
/// symbolic.
bool recover_dense_digits(const Expr& index, const Axis& coordinate, std::span<const Axis> axes,
                          const Analyzer& known, std::vector<Digit>& digits) {
  const auto is_same = [&](const Linear& a, const Linear& b) {
    return known.simplify((a - b).to_expr()).as_int() == 0;
  };
  Linear rest(index);
  std::vector<Expr> atoms;
  for (const Linear::Term& term : rest.terms) {
    for (const Expr& factor : factors_of(term.atom)) {
      if (uses_any(factor, vars_of(axes))) push_unique(atoms, factor);
    }
  }
  std::vector<Digit> found;
  Linear stride = 1;
  while (!atoms.empty()) {
    const auto atom = std::ranges::find_if(
        atoms, [&](const Expr& one) { return is_same(divide_terms(rest, {one, 1}).quotient, stride); });
    std::optional<Digit> digit = atom == atoms.end() ? std::nullopt : as_digit(*atom);
    const std::optional<Expr> radix = digit ? radix_of(*digit, axes, known) : std::nullopt;
    if (!radix) return false;
    const Expr whole = floor_div(coordinate.var, stride.to_expr());
    digit->value = atoms.size() == 1 ? whole : floor_mod(whole, *radix);
    found.push_back(*digit);
    rest = divide_terms(rest, {*atom, 1}).remainder;
    stride = stride * Linear(*radix);
    atoms.erase(atom);
  }
  if (!is_same(rest, 0)) return false;
  if (!is_same(stride, Linear(coordinate.extent)) && !is_rounded_up(coordinate.extent, stride.to_expr()))
    return false;
  digits = concatenate(digits, found);
  return true;
}

std::optional<Expr> assemble(const Axis& axis, std::vector<Digit> digits, const Analyzer& known) {
  std::erase_if(digits, [&](const Digit& digit) { return digit.var != axis.var; });
  std::ranges::sort(digits, {}, &Digit::unit);
  Expr value = 0;
  int64_t covered = 1;  // 0 once the digits so far determine the whole variable.
  for (const Digit& digit : digits) {
    if (digit.unit != covered) return std::nullopt;
    value = value + digit.value * digit.unit;
    covered *= digit.base;
  }
  return covered == 0 || known.can_prove(axis.extent <= covered) ? std::optional(value) : std::nullopt;
}

}  // namespace

Indices IndexMap::operator()(const Indices& indices) const { return substitute(to, pair_up(from, indices)); }

Shape IndexMap::map_shape(const Shape& shape) const {
  Analyzer known;
  for (size_t axis = 0; axis < from.size(); ++axis) known.bind(from[axis], shape.at(axis));
  return map_to_vector(to, [&](const Expr& index) -> Expr {
    if (const auto axis = index_of(from, index)) return shape[*axis];
    // A block keeps its full size even if the axis is too short to fill one.
    if (index->op == Op::floor_mod) return index->operands[1];
    if (index->op == Op::bit_xor || constant_sizes(shape) || known.bounds(index).max == 0)
      return std::min<int64_t>(known.bounds(index).max, INT64_MAX - 1) + 1;
    const Expr full = rewrite(index, [&](const Expr& part) {
      return part->op == Op::floor_mod && uses_any(part, from) ? part->operands[1] - 1 : part;
    });
    return simplify(
        substitute(full, pair_up(from, map_to_vector(shape, [](const Expr& extent) { return extent - 1; }))) +
        1);
  });
}

IndexMap make_index_map(int rank, const std::function<Indices(const Indices&)>& function) {
  const std::vector<Var> from = vars_of(make_axes("i", Shape(rank, 1)));
  return {from, function(from)};
}

IndexMap permutation_map(const std::vector<int>& order) {
  return make_index_map(static_cast<int>(order.size()), [&](const Indices& i) {
    return map_to_vector(order, [&](int axis) { return i.at(axis); });
  });
}

IndexMap swizzle_map(int rank, int64_t row_length, DType dtype, int64_t chunk_bytes) {
  constexpr int64_t bytes_in_all_banks = 128;
  const int64_t chunk = chunk_bytes / static_cast<int64_t>(size_of(dtype));
  if (rank < 2) fail("a swizzle needs rows and columns, but the rank is {}", rank);
  if (chunk < 1 || bytes_in_all_banks % chunk_bytes != 0 || row_length < 1 || row_length % chunk != 0)
    fail("a row of {} {} cannot be swizzled in chunks of {} bytes", row_length, name_of(dtype), chunk_bytes);
  // Rows start in `places / period` different banks by themselves, and the xor spreads those that start
  // alike.
  const int64_t places = bytes_in_all_banks / chunk_bytes;
  const int64_t period = std::gcd(row_length / chunk, places);
  return make_index_map(rank, [&](Indices indices) {
    const Expr key = floor_mod(floor_div(indices[rank - 2], places / period), period);
    const Expr column = indices.back();
    indices.pop_back();
    return concatenate(indices, {floor_div(column, chunk * period),
                                 apply(Op::bit_xor, {floor_mod(floor_div(column, chunk), period), key}),
                                 floor_mod(column, chunk)});
  });
}

std::optional<Inverse> invert(std::span<const Axis> axes, const Indices& indices, const Shape& shape,
                              const Indices& point) {
  const Analyzer known(axes);
  const std::vector<Var> vars = vars_of(axes);
  const std::vector<Axis> stand_ins = make_axes("p", shape);
  std::vector<Digit> digits;
  Substitution keys;  // What each coordinate is xored with.
  const auto is_held_elsewhere = [&](const Expr& part, size_t position) {
    return std::ranges::any_of(vars, [&](const Var& var) {
      return uses(part, var) && index_of(indices, var).value_or(position) != position;
    });
  };
  for (size_t i = 0; i < indices.size(); ++i) {
    Expr index = known.simplify(indices[i]);
    if (!is_index(index)) return std::nullopt;
    if (index->op == Op::bit_xor) {
      const auto extent = static_cast<uint64_t>(shape[i].as_int().value_or(0));
      if (!std::has_single_bit(extent) || !known.can_prove(Expr(0) <= index && index < shape[i]))
        return std::nullopt;
      const size_t key = is_held_elsewhere(index->operands[0], i) ? 0 : 1;
      keys[stand_ins[i].var] = index->operands[key];
      index = Expr(index->operands[1 - key]);
    }
    // Padding can make a constant of an extent that was symbolic.
    const bool has_symbolic_strides = !shape[i].as_int() || !constant_sizes(extents_of(axes));
    if (has_symbolic_strides && recover_dense_digits(index, stand_ins[i], axes, known, digits)) continue;
    if (!known.can_prove(Expr(0) <= index && index < shape[i])) return std::nullopt;
    if (!recover_digits(index, stand_ins[i].var, known, digits)) return std::nullopt;
  }
  if (std::ranges::any_of(digits, [&](const Digit& digit) { return !contains(vars, digit.var); }))
    return std::nullopt;

  Inverse inverse{.exists = boolean(true)};
  for (const Axis& axis : axes) {
    const std::optional<Expr> value = assemble(axis, digits, known);
    if (!value) return std::nullopt;
    inverse.values.push_back(*value);
  }
  for (auto& [coordinate, key] : keys) {
    key = Analyzer(stand_ins).simplify(substitute(key, pair_up(vars, inverse.values)));
    if (std::ranges::any_of(keys, [&, plain = key](const auto& other) { return uses(plain, other.first); }))
      return std::nullopt;
    key = apply(Op::bit_xor, {coordinate, key});
  }
  inverse.values = substitute(inverse.values, keys);
  // With as many indices as elements, and none named twice, every element is reached.
  if (!Analyzer().can_prove(eq(element_count(extents_of(axes)), element_count(shape)))) {
    for (size_t i = 0; i < axes.size(); ++i)
      inverse.exists = inverse.exists && Expr(0) <= inverse.values[i] && inverse.values[i] < axes[i].extent;
    const Indices reached = substitute(indices, pair_up(vars, inverse.values));
    for (size_t i = 0; i < indices.size(); ++i)
      inverse.exists = inverse.exists && eq(reached[i], stand_ins[i].var);
  }
  const Analyzer in_shape(stand_ins);
  const Substitution at_point = pair_up(vars_of(stand_ins), point);
  return Inverse{substitute(in_shape.simplify(inverse.values), at_point),
                 substitute(in_shape.simplify(inverse.exists), at_point)};
}

Func make_packing(DType dtype, const Shape& shape, const Layout& layout) {
  const Tensor plain("plain", dtype, shape);
  Tensor packed = plain;
  for (const IndexMap& map : layout) {
    const Shape mapped_shape = map.map_shape(packed.shape());
    packed = compute("packed", mapped_shape, [&](const Indices& point) {
      const std::vector<Axis> axes = make_axes("i", packed.shape());
      const auto source = invert(axes, map(vars_of(axes)), mapped_shape, point);
      if (!source) fail("{} is not a layout of {}", to_text(map), type_text(dtype, packed.shape()));
      return if_then_else(source->exists, packed(source->values), int_constant(dtype, 0));
    });
  }
  return make_func("pack", {plain}, {packed});
}

}  // namespace heddle::tir
