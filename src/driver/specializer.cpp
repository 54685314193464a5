#include "driver/specializer.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "relay/state.h"
#include "runtime/file.h"
#include "support/containers.h"
#include "support/copy.h"
#include "support/error.h"

namespace heddle::driver {
namespace {

std::vector<ValueInfo> describe_all(const std::vector<importer::DeclaredValue>& values,
                                    const ShapeBindings& bindings) {
  return map_to_vector(values,
                       [&](const importer::DeclaredValue& value) { return bindings.describe(value); });
}

std::vector<ValueInfo> describe_outputs(const Source& source, const ShapeBindings& bindings) {
  if (bindings.import_options().outputs.empty()) return describe_all(source.signature().outputs, bindings);
  // A model need not declare the types of its inner values, so they are inferred.
  const relay::Graph graph = source.to_graph(bindings.import_options());
  std::vector<ValueInfo> outputs;
  for (const relay::Output& output : graph.outputs) {
    const relay::Value& value = graph.values[output.value];
    outputs.push_back({output.name, value.dtype, std::vector<Dim>(value.shape.size(), std::string())});
  }
  return outputs;
}

std::string in_quotes(const std::string& name) { return '"' + name + '"'; }

}  // namespace

Specializer::Specializer(Source source, ShapeBindings bindings, CompileOptions options)
    : source_(std::move(source)),
      bindings_(std::move(bindings)),
      shape_deciding_inputs_(source_.model.shape_deciding_inputs()),
      options_(std::move(options)),
      inputs_(describe_all(source_.signature().inputs, bindings_)),
      outputs_(describe_outputs(source_, bindings_)) {
  set_state_apart();
  for (const auto& [axis, size] : options_.sharding.mesh) partition_.ranks *= size;
  partition_.mesh = join(
      options_.sharding.mesh, [](const auto& axis) { return fmt::format("{}={}", axis.first, axis.second); },
      ",");
}

void Specializer::set_state_apart() {
  for (const relay::State& state :
       relay::match_states(options_.state, map_to_vector(inputs_, &ValueInfo::name),
                           map_to_vector(outputs_, &ValueInfo::name))) {
    if (contains(shape_deciding_inputs_, state.input))
      fail("input \"{}\" cannot be state, since a shape depends on its contents", state.input);
    const auto input = std::ranges::find(inputs_, state.input, &ValueInfo::name);
    if (!input->shape) fail("input \"{}\" is state, so it needs a rank: give it a shape", state.input);
    state_.push_back(*input);
    inputs_.erase(input);
    outputs_.erase(std::ranges::find(outputs_, state.output, &ValueInfo::name));
  }
}

const runtime::Executable& Specializer::executable_for(const Arrays& inputs) const {
  const Key key = key_of(inputs);
  const runtime::Executable* executable = find(key);
  if (executable == nullptr) {
    const std::scoped_lock build_lock(building_);
    executable = find(key);
    if (executable == nullptr) {
      runtime::Program program = build_for(key, inputs);
      const std::scoped_lock list_lock(listing_);
      executable = &specializations_.emplace_front(key, std::move(program)).executable;
    }
  }
  last_used_ = executable;
  return *executable;
}

Specializer::Key Specializer::key_of(const Arrays& inputs) const {
  Key key;
  const importer::ImportOptions& import = bindings_.import_options();
  for (const importer::DeclaredValue& input : source_.model.inputs()) {
    const auto given = inputs.find(input.name);
    if (given == inputs.end()) continue;
    const std::vector<int64_t>& sizes = given->second.shape();
    const auto declared = import.shapes.find(input.name);
    if (declared == import.shapes.end()) {
      key.undeclared_shapes[input.name] = sizes;
      continue;
    }
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const importer::DeclaredDim& dim = declared->second[axis];
      if (!dim.size && import.range_of(dim.name) == nullptr)
        key.open_dims[dim.name] = {sizes[axis], sizes[axis]};
    }
  }
  for (const std::string& name : shape_deciding_inputs_)
    key.shape_deciding_bytes.emplace_back(runtime::bytes_of(inputs.at(name)));
  return key;
}

const runtime::Executable* Specializer::find(const Key& key) const {
  const std::scoped_lock lock(listing_);
  const auto found = std::ranges::find(specializations_, key, &Specialization::key);
  return found == specializations_.end() ? nullptr : &found->executable;
}

runtime::Program Specializer::build_for(const Key& key, const Arrays& inputs) const {
  importer::ImportOptions import = bindings_.import_options();
  import.dims.insert(key.open_dims.begin(), key.open_dims.end());
  for (const auto& [name, sizes] : key.undeclared_shapes)
    import.shapes[name] = importer::declare_sizes(sizes);
  // These may end up among the program's weights, and the caller's arrays last only for this run.
  for (const std::string& name : shape_deciding_inputs_) import.values[name] = copy_of(inputs.at(name));
  start_state(import);
  runtime::Program program = build_program(source_.to_graph(import), options_);
  share_weights_with_earlier_programs(program);
  return program;
}

/// On a first run, a dimension that only the state has follows from those of the inputs, or else is 0.
void Specializer::start_state(importer::ImportOptions& import) const {
  std::set<std::string> unset;
  for (const auto& [input, dims] : import.shapes) {
    for (const importer::DeclaredDim& dim : dims) {
      if (!dim.size && import.range_of(dim.name) == nullptr) unset.insert(dim.name);
    }
  }
  if (unset.empty()) return;
  importer::SizeRanges implied = source_.model.implied_dims(import);
  for (const std::string& name : unset) import.implied_dims[name] = implied[name];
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
  const std::set<std::string>& dims = bindings_.open_dims();
  const std::set<std::string>& shapes = bindings_.open_inputs();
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
