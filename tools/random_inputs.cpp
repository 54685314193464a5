#include "random_inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>

namespace heddle::tools {
namespace {

/// The sizes that the given inputs lend to named dimensions.
std::map<std::string, int64_t> sizes_by_name(const Module& module, const Arrays& given) {
  std::map<std::string, int64_t> sizes;
  for (const ValueInfo& input : module.inputs()) {
    const auto array = given.find(input.name);
    if (array == given.end() || !input.shape || input.shape->size() != array->second.shape().size()) continue;
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name != nullptr && !name->empty()) sizes[*name] = array->second.shape()[axis];
    }
  }
  return sizes;
}

/// A dimension that no given input has takes the top of its range.
std::vector<int64_t> choose_shape(const ValueInfo& input, std::map<std::string, int64_t> sizes) {
  for (const auto& [name, range] : input.ranges) sizes.try_emplace(name, range.max);
  std::vector<int64_t> shape;
  for (const Dim& dim : input.shape.value_or(std::vector<Dim>{""})) {
    const auto* name = std::get_if<std::string>(&dim);
    if (name != nullptr && !sizes.contains(*name)) {
      throw Error(
          fmt::format("input \"{}\" is {}; give it with --input, or fix its shape with --dim or --shape",
                      input.name, describe_type(input)));
    }
    shape.push_back(name != nullptr ? sizes.at(*name) : std::get<int64_t>(dim));
  }
  return shape;
}

void fill(const Array& array, uint8_t largest_integer, std::mt19937& random) {
  std::uniform_real_distribution<float> uniform(-1, 1);
  // For 16-bit floats: any sign and fraction, under the exponent of one half.
  const auto fill_halves = [&](uint16_t one_half, uint16_t random_bits) {
    std::ranges::generate(array.elements<uint16_t>(), [&] { return one_half | (random() & random_bits); });
  };
  switch (array.dtype()) {
    case DType::f16: fill_halves(0x3800, 0x83ff); break;
    case DType::bf16: fill_halves(0x3f00, 0x807f); break;
    case DType::f32: std::ranges::generate(array.elements<float>(), [&] { return uniform(random); }); break;
    case DType::f64: std::ranges::generate(array.elements<double>(), [&] { return uniform(random); }); break;
    default:
      auto* bytes = static_cast<uint8_t*>(array.data());
      std::memset(bytes, 0, array.bytes());
      for (size_t low_byte = 0; low_byte < array.bytes(); low_byte += size_of(array.dtype())) {
        bytes[low_byte] = random() % (largest_integer + 1);
      }
  }
}

Arrays complete(const Module& module, Arrays inputs, uint8_t largest_integer) {
  std::mt19937 random(0);
  const std::map<std::string, int64_t> sizes = sizes_by_name(module, inputs);
  for (const ValueInfo& input : module.inputs()) {
    if (inputs.contains(input.name)) continue;
    fill(inputs[input.name] = Array(input.dtype, choose_shape(input, sizes)), largest_integer, random);
  }
  return inputs;
}

}  // namespace

Arrays with_random_inputs(const Module& module, Context& context, const Arrays& given) {
  Arrays inputs = complete(module, given, 1);
  try {
    context.run(inputs);
    context.reset();
    return inputs;
  } catch (const Error&) {
    return complete(module, given, 0);  // An embedding table may have a single row.
  }
}

}  // namespace heddle::tools
