#include "driver/specializer.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "relay/graph.h"
#include "runtime/file.h"
#include "support/error.h"

namespace heddle::driver {
namespace {

std::vector<ValueInfo> describe_outputs(const importer::Model& model, const ShapeBindings& bindings,
                                        const std::vector<std::string>& requested) {
  std::vector<ValueInfo> outputs;
  if (requested.empty()) {
    for (const importer::DeclaredValue& output : model.outputs()) outputs.push_back(bindings.resolve(output));
    return outputs;
  }
  // A model need not declare the types of its inner values, so they are inferred.
  const relay::Graph graph = model.to_graph({.shapes = bindings.fixed_shapes(), .outputs = requested});
  for (const relay::Output& output : graph.outputs) {
    const relay::Value& value = graph.values[output.value];
    outputs.push_back({output.name, value.dtype, std::vector<Dim>(value.shape.size(), std::string())});
  }
  return outputs;
}

Array copy_of(const Array& array) {
  Array copy(array.dtype(), array.shape());
  std::ranges::copy(runtime::bytes_of(array), static_cast<char*>(copy.data()));
  return copy;
}

std::string in_quotes(const std::string& name) { return '"' + name + '"'; }

}  // namespace

Specializer::Specializer(Source source, const ShapeBindings& bindings, CompileOptions options)
    : source_(std::move(source)),
      shape_deciding_inputs_(source_.model.shape_deciding_inputs()),
      options_(std::move(options)),
      inputs_(bindings.inputs()),
      outputs_(describe_outputs(source_.model, bindings, options_.outputs)) {
  for (const auto& [axis, size] : options_.sharding.mesh) partition_.ranks *= size;
  partition_.mesh = join(
      options_.sharding.mesh, [](const auto& axis) { return fmt::format("{}={}", axis.first, axis.second); },
      ",");
}

const runtime::Executable& Specializer::executable_for(const Arrays& inputs) const {
  const Key key = key_of(inputs);
  const runtime::Executable* executable = find(key);
  if (executable == nullptr) {
    const std::scoped_lock build_lock(building_);
    executable = find(key);
    if (executable == nullptr) {
      runtime::Program program = build_for(inputs);
      const std::scoped_lock list_lock(listing_);
      executable = &specializations_.emplace_front(key, std::move(program)).executable;
    }
  }
  last_used_ = executable;
  return *executable;
}

Specializer::Key Specializer::key_of(const Arrays& inputs) const {
  Key key;
  for (const auto& [name, array] : inputs) key.first.push_back(array.shape());
  for (const std::string& name : shape_deciding_inputs_)
    key.second.emplace_back(runtime::bytes_of(inputs.at(name)));
  return key;
}

const runtime::Executable* Specializer::find(const Key& key) const {
  const std::scoped_lock lock(listing_);
  const auto found = std::ranges::find(specializations_, key, &Specialization::key);
  return found == specializations_.end() ? nullptr : &found->executable;
}

runtime::Program Specializer::build_for(const Arrays& inputs) const {
  importer::ImportOptions import{.outputs = options_.outputs};
  for (const auto& [name, array] : inputs) import.shapes[name] = array.shape();
  // These may end up among the program's weights, and the caller's arrays last only for this run.
  for (const std::string& name : shape_deciding_inputs_) import.values[name] = copy_of(inputs.at(name));
  runtime::Program program = build_program(source_.to_graph(import), options_);
  share_weights_with_earlier_programs(program);
  return program;
}

/// Weights are mostly packed alike for every shape. Without sharing, each new shape would cost a whole model.
void Specializer::share_weights_with_earlier_programs(runtime::Program& program) const {
  const auto contents_of = [](const Array& array) {
    return std::pair(array.dtype(), runtime::bytes_of(array));
  };
  std::set<const void*> seen;
  std::map<std::pair<DType, std::string_view>, const Array*> earlier;
  for (const Specialization& specialization : specializations_) {
    for (const Array& weight : specialization.executable.program().weights) {
      if (seen.insert(weight.data()).second) earlier.emplace(contents_of(weight), &weight);
    }
  }
  for (Array& weight : program.weights) {
    const auto twin = earlier.find(contents_of(weight));
    if (twin != earlier.end()) weight = twin->second->reshaped(weight.shape());
  }
}

const runtime::Executable& Specializer::executable_to_describe() const {
  const runtime::Executable* executable = last_used_;
  if (executable == nullptr) fail("the module is not compiled until it runs, because {}", what_is_open());
  return *executable;
}

const runtime::Executable& Specializer::executable_to_save() const {
  fail("cannot save the module, because {}", what_is_open());
}

std::string Specializer::what_is_open() const {
  std::set<std::string> dims;
  std::set<std::string> shapes;
  for (const ValueInfo& input : inputs_) {
    for (const Dim& dim : input.shape.value_or(std::vector<Dim>{std::string()})) {
      const auto* name = std::get_if<std::string>(&dim);
      if (name == nullptr) continue;
      name->empty() ? shapes.insert(input.name) : dims.insert(*name);
    }
  }
  std::vector<std::string> remedies;
  if (!dims.empty())
    remedies.push_back(fmt::format("give sizes for {} with dims or --dim", join(dims, in_quotes)));
  if (!shapes.empty()) {
    remedies.push_back(fmt::format("give shapes for {} with shapes or --shape", join(shapes, in_quotes)));
  }
  if (!shape_deciding_inputs_.empty()) {
    remedies.push_back(fmt::format("make {} constant in the model, since a shape depends on the contents",
                                   join(shape_deciding_inputs_, in_quotes)));
  }
  return "its shapes are open: " + join(remedies);
}

}  // namespace heddle::driver
