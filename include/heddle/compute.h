#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "heddle/runtime.h"

/// Compute definitions: each element of a tensor as a function of its indices. docs/authoring.md describes
/// them as Python spells them. Link `Heddle::compiler`.
///
///     const Tensor x = placeholder("x", DType::f32, {n});
///     const Expr i = axis("i", n);
///     const Tensor y = compute("y", {i}, {apply("exp", {x({i})})})[0];
namespace heddle::kernel {

/// One scalar, as a formula. It never changes, and copies share it.
class Expr {
 public:
  /// These three are for Heddle's own functions.
  struct Data;
  explicit Expr(Data data);
  const Data& data() const { return *data_; }

  DType dtype() const;
  /// The value of an integer or boolean that is the same for all indices, sizes and data.
  std::optional<int64_t> known_value() const;
  std::string to_text() const;

 private:
  std::shared_ptr<const Data> data_;
};

/// An input, or a stage that is computed from others. It never changes, and copies share it.
class Tensor {
 public:
  /// These three are for Heddle's own functions.
  struct Data;
  explicit Tensor(Data data);
  const Data& data() const { return *data_; }

  std::string name() const;
  DType dtype() const;
  std::vector<Expr> shape() const;
  Expr operator()(const std::vector<Expr>& indices) const;

 private:
  std::shared_ptr<const Data> data_;
};

Expr constant(DType dtype, std::variant<int64_t, double> value);
/// A symbolic extent.
Expr dimension(const std::string& name, const DimRange& range);
/// An index that runs from 0 up to `extent`, for `compute` or `reduce` to run over.
Expr axis(const std::string& name, const Expr& extent);
/// An operand of a `Combiner`.
Expr variable(const std::string& name, DType dtype);

/// Any operation of the loop IR, by name: "add", "lt", "if_then_else", "exp". The operands must agree in
/// type.
Expr apply(const std::string& operation, const std::vector<Expr>& operands);
Expr cast(DType dtype, const Expr& value);
Expr bitcast(DType dtype, const Expr& value);

/// How a reduction merges two tuples. It must be associative and commutative, since schedules reorder it.
struct Combiner {
  std::vector<Expr> left;
  std::vector<Expr> right;
  std::vector<Expr> merged;
  std::vector<Expr> identity;
};

/// Merges `terms` over all values of `axes`. This becomes a stage called `name`, over the other axes in them.
std::vector<Expr> reduce(const std::string& name, const std::vector<Expr>& terms,
                         const std::vector<Expr>& axes, const Combiner& combiner);

Tensor placeholder(const std::string& name, DType dtype, const std::vector<Expr>& shape);
/// One tensor for each value: "name", "name_1" and so on. If the values are all the results of one `reduce`
/// over just these axes, the tensors are that stage.
std::vector<Tensor> compute(const std::string& name, const std::vector<Expr>& axes,
                            const std::vector<Expr>& values);

}  // namespace heddle::kernel
