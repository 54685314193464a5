#include "driver/shape_bindings.h"

#include <algorithm>

#include "runtime/signature.h"
#include "support/error.h"

namespace heddle::driver {
namespace {

const Dim unnamed = std::string();

ValueInfo as_declared(const importer::DeclaredValue& declared) {
  ValueInfo value{.name = declared.name, .dtype = declared.dtype};
  if (!declared.shape) return value;
  value.shape.emplace();
  for (const importer::DeclaredDim& dim : *declared.shape) {
    value.shape->push_back(dim.size ? Dim(*dim.size) : Dim(dim.name));
  }
  return value;
}

}  // namespace

ShapeBindings::ShapeBindings(std::span<const importer::DeclaredValue> inputs, const CompileOptions& options) {
  for (const importer::DeclaredValue& input : inputs) {
    inputs_.push_back(as_declared(input));
    for (const Dim& dim : inputs_.back().shape.value_or(std::vector<Dim>())) equate(unnamed, dim, input.name);
  }
  for (const auto& [name, shape] : options.shapes) apply_shape(name, shape);
  for (const auto& [name, range] : options.dims) {
    if (range.min != range.max)
      fail("dimension \"{}\" is given a range, which is not supported yet; give one size", name);
    apply_dim(name, range.min);
  }
  for (ValueInfo& input : inputs_) input = resolve(std::move(input));
}

void ShapeBindings::apply_shape(const std::string& input_name, const std::vector<Dim>& shape) {
  const auto input = std::ranges::find(inputs_, input_name, &ValueInfo::name);
  if (input == inputs_.end()) {
    fail("a shape is given for \"{}\", which is not an input; the inputs are {}", input_name,
         runtime::quoted_names(inputs_));
  }
  const std::string option =
      fmt::format("input \"{}\" is {} in the model, and cannot be {}", input_name, describe_type(*input),
                  describe_type({input_name, input->dtype, shape}));
  if (!input->shape) input->shape.emplace(shape.size(), unnamed);
  if (input->shape->size() != shape.size()) fail("{}: the ranks differ", option);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& dim = (*input->shape)[axis];
    equate(dim, shape[axis], option);
    if (dim == unnamed) dim = shape[axis];
  }
}

void ShapeBindings::apply_dim(const std::string& name, int64_t size) {
  if (!meanings_.contains(name)) {
    const std::string names = join(meanings_, [](const auto& entry) { return '"' + entry.first + '"'; });
    fail("no input has a dimension named \"{}\"; {}", name,
         names.empty() ? "none has a name" : "the names are " + names);
  }
  equate(name, size, fmt::format("dimension \"{}\" cannot be {}", name, size));
}

void ShapeBindings::equate(const Dim& declared, const Dim& given, const std::string& option) {
  if (given == unnamed) return;
  if (const auto* name = std::get_if<std::string>(&given)) {
    meanings_.try_emplace(*name, given);
  } else if (std::get<int64_t>(given) < 0) {
    fail("{}: a size is never negative", option);
  }
  if (declared == unnamed) return;

  const Dim left = resolve(declared);
  const Dim right = resolve(given);
  if (const auto* name = std::get_if<std::string>(&left)) {
    meanings_[*name] = right;
  } else if (const auto* other_name = std::get_if<std::string>(&right)) {
    meanings_[*other_name] = left;
  } else if (left != right) {
    for (const auto& [dim, size] : {std::pair(declared, left), std::pair(given, right)}) {
      if (dim == size) continue;
      fail("{}: \"{}\" is already {}", option, std::get<std::string>(dim), std::get<int64_t>(size));
    }
    throw Error(option);
  }
}

Dim ShapeBindings::resolve(Dim dim) const {
  while (const auto* name = std::get_if<std::string>(&dim)) {
    const auto meaning = meanings_.find(*name);
    if (meaning == meanings_.end() || meaning->second == dim) break;
    dim = meaning->second;
  }
  return dim;
}

ValueInfo ShapeBindings::resolve(ValueInfo value) const {
  if (!value.shape) return value;
  for (Dim& dim : *value.shape) dim = resolve(dim);
  return value;
}

ValueInfo ShapeBindings::resolve(const importer::DeclaredValue& output) const {
  return resolve(as_declared(output));
}

std::map<std::string, std::vector<int64_t>> ShapeBindings::fixed_shapes() const {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const ValueInfo& input : inputs_) {
    if (!input.shape) continue;
    std::vector<int64_t> sizes;
    for (const Dim& dim : *input.shape) {
      if (const auto* size = std::get_if<int64_t>(&dim)) sizes.push_back(*size);
    }
    if (sizes.size() == input.shape->size()) shapes[input.name] = std::move(sizes);
  }
  return shapes;
}

}  // namespace heddle::driver
