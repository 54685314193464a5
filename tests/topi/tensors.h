#pragma once

#include <gmock/gmock.h>

#include <cmath>

#include "support/containers.h"
#include "support/error.h"
#include "support/testing.h"
#include "tir/interpreter.h"
#include "tir/printer.h"
#include "tir/scalar.h"
#include "topi/emitter.h"

namespace heddle::topi {

using Numbers = std::vector<double>;

/// Runs definitions in the interpreter, over inputs whose contents it remembers. What is emitted runs at
/// once.
class DefinitionTest : public testing::Test, public Emitter {
 public:
  Tensor emit(const std::string& /*op*/, const Tensor& tensor) override { return remember(evaluate(tensor)); }
  std::vector<Tensor> emit(const tir::Func& procedure, const std::vector<Tensor>& inputs) override {
    const auto arrays = map_to_vector(inputs, [&](const Tensor& input) { return evaluate(input); });
    return map_to_vector(interpret(procedure, arrays), [&](const Array& array) { return remember(array); });
  }
  Expr measure(const Tensor& count, const Expr& /*most*/) override {
    return static_cast<int64_t>(run(count)[0]);
  }
  void require(const Expr& condition, const std::string& message) override {
    if (condition.int_value() == 0) throw Error(message);
  }

 protected:
  Tensor given(const Ints& shape, const Numbers& elements, DType dtype = DType::f64) {
    const Array array(dtype, shape);
    for (int64_t i = 0; i < array.size(); ++i)
      tir::write_scalar(array, i, tir::float_constant(dtype, elements.at(i))->value);
    return remember(array);
  }

  /// Elements that all differ, from `element(position)`.
  Tensor filled(const Ints& shape, double (*element)(double), DType dtype = DType::f64) {
    Numbers elements(element_count(tir::to_shape(shape)).int_value());
    for (size_t i = 0; i < elements.size(); ++i) elements[i] = element(static_cast<double>(i));
    return given(shape, elements, dtype);
  }
  Tensor counting(const Ints& shape, DType dtype = DType::f64) {
    return filled(shape, [](double i) { return i; }, dtype);
  }
  Tensor scrambled(const Ints& shape) {
    return filled(shape, [](double i) { return std::sin(1 + i * i); });
  }

  tir::Func func_of(const Tensor& result) const { return make_func("test", inputs_, {result}); }
  std::string text_of(const Tensor& result) const { return to_text(func_of(result)); }

  Numbers run(const Tensor& result) const {
    const Array array = evaluate(result);
    Numbers elements(array.size());
    for (int64_t i = 0; i < array.size(); ++i) elements[i] = number(array, i);
    return elements;
  }

  /// An element of an input, or `outside` if the indices are out of bounds.
  double at(const Tensor& input, const Ints& indices, double outside = 0) const {
    const Array& array = arrays_[*index_of(inputs_, input)];
    int64_t position = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      if (indices[axis] < 0 || indices[axis] >= array.shape()[axis]) return outside;
      position = position * array.shape()[axis] + indices[axis];
    }
    return number(array, position);
  }

 private:
  Array evaluate(const Tensor& tensor) const { return interpret(func_of(tensor), arrays_)[0]; }

  Tensor remember(const Array& array) {
    const auto letter = static_cast<char>('a' + inputs_.size() % 26);
    arrays_.push_back(array);
    return inputs_.emplace_back(std::string{'"', letter, '"'}, array.dtype(), tir::to_shape(array.shape()));
  }

  static double number(const Array& array, int64_t position) {
    return cast(DType::f64, tir::constant(array.dtype(), tir::read_scalar(array, position)))->value.real;
  }

  std::vector<Tensor> inputs_;
  std::vector<Array> arrays_;
};

inline Ints sizes_of(const Tensor& tensor) { return *constant_sizes(tensor.shape()); }

/// Every index of a shape, in row-major order.
inline std::vector<Ints> indices_of(const Ints& shape) {
  std::vector<Ints> all(element_count(tir::to_shape(shape)).int_value());
  for (int64_t i = 0; i < std::ssize(all); ++i)
    all[i] = *constant_sizes(unflatten_index(i, tir::to_shape(shape)));
  return all;
}

inline auto Near(const Numbers& expected) {
  return testing::Pointwise(testing::NanSensitiveDoubleNear(1e-12), expected);
}

}  // namespace heddle::topi
