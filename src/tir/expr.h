#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "heddle/array.h"

namespace heddle::tir {

/// Operations on scalars, or lane by lane on vectors. Integers wrap, and NaN passes through every float
/// operation.
// clang-format off
enum class Op : uint8_t {
  constant, variable,
  load,                  ///< The operands are the indices.
  cast,                  ///< Float to integer truncates and saturates, and NaN gives 0.
  bitcast,
  add, sub, mul,
  div, rem,              ///< As in C, but an integer divided by 0 gives 0 for both.
  floor_div, floor_mod,  ///< Integers only. The remainder has the divisor's sign; a divisor of 0 gives 0.
  min, max,
  eq, ne, lt, le,
  bit_and, bit_or, bit_xor, bit_not,  ///< Logical on booleans. Both sides are evaluated.
  shift_left, shift_right,            ///< A count outside the width shifts every bit out.
  select,                ///< Evaluates both values.
  if_then_else,          ///< Evaluates only the chosen value, so it can guard a load.
  neg, abs,
  floor, ceil, round,    ///< From here to `pow`, floats only. `round` takes ties to even.
  sqrt, exp, expm1, log, log1p, erf,
  sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh,
  pow,
  shuffle_xor,           ///< (value, constant): the value in the lane of this warp whose number differs by those bits.
  checked_index,         ///< (index, extent): the index if it is below the extent and not negative; else the run fails.
  ramp,                  ///< (base, stride): lane i holds base + i * stride.
  broadcast,
  tf32,                  ///< An f32 with its fraction rounded to 10 bits, ties away from zero.
};
// clang-format on

std::string_view name_of(Op op);
std::optional<Op> op_named(std::string_view name);
inline bool is_float_function(Op op) { return op >= Op::floor && op <= Op::pow; }
inline bool is_comparison(Op op) { return op >= Op::eq && op <= Op::le; }

/// The value of a constant: `integer` for integers and booleans, `real` for floats.
struct Scalar {
  int64_t integer = 0;
  double real = 0;
};

/// The integers from `min` to `max`, both included. The limits of int64_t stand for no bound.
struct Interval {
  int64_t min = INT64_MIN;
  int64_t max = INT64_MAX;
  bool operator==(const Interval&) const = default;
};

struct ExprNode;
struct BufferNode;
struct Definition;

/// An immutable expression. Equal expressions share one node, so `==` compares structure in constant time;
/// `eq` builds a comparison. A literal takes the type of the operand beside it.
class Expr {
 public:
  Expr() = default;
  Expr(int value);
  Expr(int64_t value);
  Expr(double value);
  Expr(bool) = delete;  // Catches `a == b` where `eq(a, b)` was meant.
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  const ExprNode* operator->() const { return node_.get(); }
  bool operator==(const Expr&) const = default;
  bool defined() const { return node_ != nullptr; }
  /// The value, if this is an integer or boolean constant.
  std::optional<int64_t> as_int() const;
  /// The value of an expression that the caller knows to be such a constant. Throws if it is not.
  int64_t int_value() const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

/// An expression that is a variable. Two variables are the same only if one is a copy of the other.
using Var = Expr;
using Shape = std::vector<Expr>;
using Indices = std::vector<Expr>;

/// A named array that expressions load from. Like variables, buffers are compared by identity.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::string name, DType dtype, Shape shape);
  explicit Buffer(std::shared_ptr<const BufferNode> node) : node_(std::move(node)) {}

  const BufferNode* operator->() const { return node_.get(); }
  bool operator==(const Buffer&) const = default;
  const std::string& name() const;
  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }

  Expr operator()(Indices indices) const;
  template <class... Index>
  Expr operator()(const Index&... indices) const {
    return (*this)(Indices{Expr(indices)...});
  }

 private:
  std::shared_ptr<const BufferNode> node_;
};

struct BufferNode {
  std::string name;
  DType dtype;
  Shape shape;
  std::shared_ptr<const Definition> definition;  ///< Set only on the results of `compute` and `reduce`.
  int result = 0;                                ///< Which of the definition's values this is.
};

struct ExprNode {
  Op op;
  DType dtype;
  int lanes = 1;
  std::vector<Expr> operands;
  Scalar value;         ///< Of a constant.
  Buffer buffer;        ///< Of a load.
  std::string name;     ///< Of a variable.
  Interval range;       ///< Of a variable: what it is declared to stay within.
  int64_t typical = 0;  ///< Of a symbolic extent: the size that schedules favour, or 0 if none was given.

  size_t hash = 0;  ///< Depends on names and never on addresses, so orders built on it are reproducible.
  int64_t tree_size = 1;  ///< Nodes, counting shared ones each time they appear. Saturates.
  bool reads_data =
      false;  ///< Depends on a load or a cast, other than through `checked_index`, so it may wrap.
};

Expr constant(DType dtype, Scalar value);
Expr int_constant(DType dtype, int64_t value);
Expr float_constant(DType dtype, double value);
Expr boolean(bool value);
/// The least and greatest values of a type: infinities for floats.
Expr lowest(DType dtype);
Expr highest(DType dtype);

Var make_var(std::string name, DType dtype = DType::i64);
/// A symbolic extent.
Var make_dim(std::string name, Interval range = {1, INT32_MAX}, int64_t typical = 0);

/// Applies any operation whose type follows from its operands. Checks types and folds constants.
Expr apply(Op op, std::vector<Expr> operands);
/// `expr` with other operands.
Expr with_operands(const Expr& expr, std::vector<Expr> operands);

Expr cast(DType dtype, const Expr& value);
Expr bitcast(DType dtype, const Expr& value);
Expr ramp(const Expr& base, const Expr& stride, int lanes);
Expr broadcast(const Expr& value, int lanes);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
/// Truncates integers; index math wants `floor_div`.
Expr operator/(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);
Expr eq(const Expr& a, const Expr& b);
Expr ne(const Expr& a, const Expr& b);
Expr floor_div(const Expr& a, const Expr& b);
Expr floor_mod(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr if_then_else(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr checked_index(const Expr& index, const Expr& extent);
Expr shuffle_xor(const Expr& value, int64_t lane_bits);

/// The conditions that `&&` joins in `condition`, and the reverse.
std::vector<Expr> conjuncts(const Expr& condition);
Expr all_of(std::span<const Expr> conditions);

Expr element_count(const Shape& shape);
/// The row-major position of `indices`, and the reverse.
Expr flatten_indices(const Indices& indices, const Shape& shape);
Indices unflatten_index(const Expr& position, const Shape& shape);

Shape to_shape(std::span<const int64_t> sizes);
/// The sizes, if every extent is a constant.
std::optional<std::vector<int64_t>> constant_sizes(const Shape& shape);

}  // namespace heddle::tir

template <>
struct std::hash<heddle::tir::Expr> {
  size_t operator()(const heddle::tir::Expr& expr) const {
    return std::hash<const void*>()(expr.operator->());
  }
};

template <>
struct std::hash<heddle::tir::Buffer> {
  size_t operator()(const heddle::tir::Buffer& buffer) const {
    return std::hash<const void*>()(buffer.operator->());
  }
};
