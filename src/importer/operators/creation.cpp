#include "topi/creation.h"

#include "importer/operators.h"
#include "importer/operators/arrays.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/printer.h"
#include "tir/scalar.h"
#include "topi/movement.h"

namespace heddle::importer {
namespace {

Array constant_contents(Call& call) {
  if (auto value = call.find<Array>("value")) return *std::move(value);
  if (auto value = call.find<Array>("sparse_value")) return *std::move(value);
  if (const auto value = call.find<int64_t>("value_int")) return int_array({*value}).reshaped({});
  if (const auto value = call.find<double>("value_float")) return float_array({*value}).reshaped({});
  if (const auto values = call.find<Ints>("value_ints")) return int_array(*values);
  if (const auto values = call.find<Floats>("value_floats")) return float_array(*values);
  fail("only numeric constants are supported");
}

Results constant_of_shape(Call& call) {
  const Array value = call.find<Array>("value").value_or(float_array({0}));
  if (value.size() != 1) fail("attribute value must have one element, not {}", value.size());
  return topi::full(call.extents(0), tir::constant(value.dtype(), tir::read_scalar(value, 0)));
}

Results shape(Call& call) {
  const Tensor x = call.input(0);
  const auto bound = [&](const char* name, int64_t absent) {
    const int64_t axis = call.opset() >= 15 ? call.integer(name, absent) : absent;
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t start = bound("start", 0);
  const Shape extents = topi::subrange(x.shape(), start, std::max(start, bound("end", x.rank())));
  if (const auto sizes = constant_sizes(extents)) return call.constant(int_array(*sizes));
  return topi::vector_of(extents);
}

Results range(Call& call) {
  call.ignore("stash_type");  // 16-bit floats always count in f32.
  topi::require_same_dtype(call.inputs());
  const auto operand = [&](size_t i) {
    const Expr element = topi::only_element(call.input(i));
    const auto known = call.known_elements(call.input(i));
    return known ? known->front() : element;
  };
  const Expr count = call.extent_of_axis(0, topi::step_count(operand(0), operand(1), operand(2)));
  return topi::arange(operand(0), operand(2), count);
}

Results eye_like(Call& call) {
  const Tensor x = call.input(0);
  topi::require_rank(x, 2);
  const auto type = call.find<int64_t>("dtype");
  return topi::eye(type ? dtype_of_onnx(*type) : x.dtype(), x.shape(), call.integer("k", 0));
}

Results trilu(Call& call) {
  const Expr offset = call.has_input(1) ? cast(DType::i64, topi::only_element(call.input(1))) : 0;
  return topi::triangle(call.input(0),
                        call.flag("upper", true) ? topi::Triangle::upper : topi::Triangle::lower, offset);
}

Results one_hot(Call& call) {
  const Tensor depth = call.input(1);
  topi::only_element(depth);
  return topi::one_hot(call.input(0),
                       is_int(depth.dtype()) ? call.extents(1)[0] : cast(DType::i64, call.scalar(1)),
                       call.input(2), call.integer("axis", -1));
}

}  // namespace

Operators creation_operators() {
  return {
      {"Constant", [](Call& call) { return call.constant(constant_contents(call)); }},
      {"ConstantOfShape", constant_of_shape, {0}},
      {"EyeLike", eye_like, {}, {0}},
      {"OneHot", one_hot, {1}},
      {"Range", range, {0, 1, 2}},
      {"Shape", shape, {}, {0}},
      {"Size",
       [](Call& call) { return topi::full({}, simplify(element_count(call.input(0).shape()))); },
       {},
       {0}},
      {"Trilu", trilu},
  };
}

}  // namespace heddle::importer
