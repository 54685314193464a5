#include "topi/random.h"

#include "importer/operators.h"
#include "importer/translator.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "topi/creation.h"
#include "topi/elementwise.h"

namespace heddle::importer {
namespace {

/// FNV-1a, which unlike `std::hash` is the same everywhere.
int64_t hash_of(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

/// A node with a seed draws as ONNX's reference evaluator does. Any other draws by the name of its
/// result, which unlike its own is unique.
template <class Seed = double>
Tensor draws(Call& call, const Shape& shape) {
  if (!call.translator().iterations().empty())
    fail("random draws inside a loop are not supported: every trip would repeat them");
  const Shape checked = topi::full(shape, 0).shape();
  const std::optional<Seed> seed = call.find<Seed>("seed");
  if (!seed) return call.emit("draws", topi::hashed_draws(checked, hash_of(call.node().outputs.at(0))));
  const auto word = static_cast<uint32_t>(cast(DType::i64, Expr(*seed)).int_value());
  return call.emit("draws", topi::twister_draws(call, checked, word));
}

DType result_type(Call& call, DType absent) {
  const auto type = call.find<int64_t>("dtype");
  return type ? dtype_of_onnx(*type) : absent;
}

using Distribution = Tensor (*)(Call&, const Shape&);

Tensor uniform(Call& call, const Shape& shape) {
  const double low = call.real("low", 0);
  const double width = call.real("high", 1) - low;
  return topi::map("uniform", draws(call, shape), [&](const Expr& draw) { return draw * width + low; });
}

Tensor normal(Call& call, const Shape& shape) {
  const double mean = call.real("mean", 0);
  const double scale = call.real("scale", 1);
  return topi::map("scale", topi::to_normal(draws(call, concatenate(shape, {2}))),
                   [&](const Expr& draw) { return draw * scale + mean; });
}

Tensor sample(Call& call, Distribution distribution, const Shape& shape, DType usual_type) {
  const DType dtype = result_type(call, usual_type);
  if (!is_float(dtype)) fail("the result must have a float type, not {}", name_of(dtype));
  return topi::cast(dtype, distribution(call, shape));
}

Convert of_given_shape(Distribution distribution) {
  return [=](Call& call) {
    return sample(call, distribution, tir::to_shape(call.required<Ints>("shape")), DType::f32);
  };
}

Convert like_input(Distribution distribution) {
  return [=](Call& call) { return sample(call, distribution, call.input(0).shape(), call.input(0).dtype()); };
}

Results bernoulli(Call& call) {
  const Tensor chances = call.input(0);
  topi::require_float(chances);
  const DType dtype = result_type(call, chances.dtype());
  return topi::map("bernoulli", draws(call, chances.shape()), topi::cast(DType::f64, chances),
                   [&](const Expr& draw, const Expr& chance) { return cast(dtype, draw < chance); });
}

Results multinomial(Call& call) {
  const Tensor logits = call.input(0);
  topi::require_rank(logits, 2);
  const Tensor picks =
      topi::pick_classes(call, logits, draws(call, {logits.shape()[0], call.integer("sample_size", 1)}));
  return topi::cast(result_type(call, DType::i32), picks);
}

Results dropout(Call& call) {
  const Tensor x = call.input(0);
  call.ignore(call.opset() < 12 ? "ratio" : "seed");
  const std::optional<Tensor> given_ratio = call.opset() >= 12 ? call.optional_input(1) : std::nullopt;
  if (call.opset() < 12 || !call.has_input(2) || call.scalar(2).int_value() == 0)
    return {x, topi::full(x.shape(), tir::int_constant(call.opset() < 10 ? x.dtype() : DType::boolean, 1))};
  topi::require_float(x);
  const Expr ratio = given_ratio ? cast(DType::f64, topi::only_element(*given_ratio)) : 0.5;
  const Tensor mask = call.emit("mask", topi::map("mask", draws<int64_t>(call, x.shape()),
                                                  [&](const Expr& draw) { return draw >= ratio; }));
  const Tensor result = topi::map_all("dropout", {x, mask}, [&](const tir::Tuple& at) {
    const Expr element = topi::widen(at[0]);
    return cast(x.dtype(), element * select(at[1], cast(element->dtype, 1 / (1 - ratio)), 0));
  });
  return {result, mask};
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", bernoulli},
      {"Dropout", dropout, {2}},
      {"Multinomial", multinomial},
      {"RandomNormal", of_given_shape(normal)},
      {"RandomNormalLike", like_input(normal), {}, {0}},
      {"RandomUniform", of_given_shape(uniform)},
      {"RandomUniformLike", like_input(uniform), {}, {0}},
  };
}

}  // namespace heddle::importer
