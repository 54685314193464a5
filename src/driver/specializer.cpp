#include "driver/specializer.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <set>

#include "codegen/parse_target.h"
#include "driver/cache/cache.h"
#include "relay/sharding/annotations.h"
#include "relay/sharding/sharding.h"
#include "relay/state.h"
#include "runtime/file.h"
#include "support/containers.h"
#include "support/copy.h"
#include "support/error.h"
#include "support/progress.h"

namespace heddle::driver {
namespace {

const importer::SizeRange first_guess{0, 64};
constexpr int64_t largest_guess = 1 << 30;

const Array& deciding_input(const Arrays& inputs, const std::string& name) {
  if (!inputs.at(name).is_on_host()) fail("input \"{}\" decides a shape, so it must be on the host", name);
  return inputs.at(name);
}

/// Such as axes or scales, which seldom change between runs.
bool is_setting(const Array& input) {
  constexpr int64_t most_elements = 64;
  return input.shape().size() <= 1 && input.size() <= most_elements;
}

std::vector<ValueInfo> describe_all(const std::vector<importer::DeclaredValue>& values,
                                    const ShapeBindings& bindings) {
  return map_to_vector(values,
                       [&](const importer::DeclaredValue& value) { return bindings.describe(value); });
}

/// With only what the model declares of them, which for an inner value is nothing.
std::vector<ValueInfo> describe_as_declared(const Source& source, const ShapeBindings& bindings) {
  const Signature signature = source.signature();
  std::map<std::string, importer::DeclaredValue> values;
  for (const importer::DeclaredValue& value :
       concatenate(signature.inputs, source.model.weights(), signature.outputs))
    values.try_emplace(value.name, value);
  for (const std::string& name : source.model.value_names())
    values.try_emplace(name, importer::DeclaredValue{name});
  return map_to_vector(bindings.import_options().outputs, [&](const std::string& name) {
    if (!values.contains(name)) fail("the model has no value named \"{}\"", name);
    return bindings.describe(values.at(name));
  });
}

std::vector<ValueInfo> describe_outputs(const Source& source, const ShapeBindings& bindings) {
  if (bindings.import_options().outputs.empty()) return describe_all(source.signature().outputs, bindings);
  // A model need not declare the types of its inner values, so they are inferred.
  relay::Graph graph;
  try {
    graph = source.to_graph(bindings.import_options());
  } catch (const Error&) {
    // A run may give the ranks or the contents that are lacking. If not, it fails with the same error.
    return describe_as_declared(source, bindings);
  }
  std::vector<ValueInfo> outputs;
  for (const relay::Output& output : graph.outputs) {
    const relay::Value& value = graph.values[output.value];
    outputs.push_back({output.name, value.dtype, std::vector<Dim>(value.shape.size(), std::string())});
  }
  return outputs;
}

std::string in_quotes(const std::string& name) { return '"' + name + '"'; }

/// Says where each dimension first stands, since a name such as "s53" does not.
std::string locate(std::set<std::string> dims, const std::vector<ValueInfo>& inputs) {
  std::vector<std::string> places;
  for (const ValueInfo& input : inputs) {
    size_t count = 0;
    for (const Dim& dim : input.shape.value_or(std::vector<Dim>())) {
      if (const auto* name = std::get_if<std::string>(&dim)) count += dims.erase(*name);
    }
    if (count > 0) places.push_back(fmt::format("\"{}\" is {}", input.name, describe_type(input)));
  }
  return places.empty() ? "" : " (" + join(places) + ")";
}

}  // namespace

Specializer::Specializer(Source source, ShapeBindings bindings, CompileOptions options)
    : source_(std::move(source)),
      bindings_(std::move(bindings)),
      shape_deciding_inputs_(source_.model.shape_deciding_inputs()),
      options_(std::move(options)),
      inputs_(describe_all(source_.signature().inputs, bindings_)),
      outputs_(describe_outputs(source_, bindings_)),
      state_(describe_all(source_.signature().state, bindings_)) {
  set_state_apart();
  settle_tuning_db(options_);
  if (relay::asks_for_sharding(options_.sharding)) {
    const relay::sharding::Mesh mesh = relay::sharding::checked_mesh(options_.sharding);
    partition_ = {.ranks = mesh.ranks(), .mesh = mesh.to_text()};
  }
}

runtime::Code Specializer::machine() const {
  const Target parsed = codegen::parse_target(options_.target);
  return {.target = parsed.name, .triple = parsed.triple, .features = parsed.features};
}

void Specializer::set_state_apart() {
  for (const relay::State& state :
       relay::match_states(options_.state, map_to_vector(inputs_, &ValueInfo::name),
                           map_to_vector(outputs_, &ValueInfo::name))) {
    std::erase(shape_deciding_inputs_, state.input);
    const auto input = std::ranges::find(inputs_, state.input, &ValueInfo::name);
    if (!input->shape) fail("input \"{}\" is state, so it needs a rank: give it a shape", state.input);
    state_.push_back(*input);
    inputs_.erase(input);
    outputs_.erase(std::ranges::find(outputs_, state.output, &ValueInfo::name));
  }
}

const runtime::Executable& Specializer::executable_for(const Arrays& inputs) const {
  const runtime::Executable* executable = find(key_of(inputs));
  if (executable == nullptr) {
    const std::scoped_lock build_lock(building_);
    executable = find(key_of(inputs));
    if (executable == nullptr) {
      runtime::Program program = build_for(inputs);
      Key key = key_of(inputs);
      const std::scoped_lock list_lock(listing_);
      executable = &specializations_.emplace_front(std::move(key), std::move(program)).executable;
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
  const std::scoped_lock lock(listing_);
  for (const std::string& name : needs_.fixed_inputs)
    key.fixed_contents[name] = runtime::bytes_of(deciding_input(inputs, name));
  key.guesses = needs_.guesses;
  return key;
}

const runtime::Executable* Specializer::find(const Key& key) const {
  const std::scoped_lock lock(listing_);
  const auto found = std::ranges::find(specializations_, key, &Specialization::key);
  return found == specializations_.end() ? nullptr : &found->executable;
}

runtime::Program Specializer::build_for(const Arrays& inputs) const {
  Needs needs = needs_;
  runtime::Program program;
  run_task("compiling", [&] { program = find_or_build_program(import_for(inputs, needs), options_); });
  share_weights_with_earlier_programs(program);
  const std::scoped_lock lock(listing_);
  needs_ = std::move(needs);
  return program;
}

relay::Graph Specializer::graph_for(const Arrays& inputs) const {
  Needs needs;
  return import_for(inputs, needs);
}

/// Adds to `needs` until the import succeeds. It fixes as few contents as it can, since each new one costs a
/// build.
relay::Graph Specializer::import_for(const Arrays& inputs, Needs& needs) const {
  const Key key = key_of(inputs);
  importer::ImportOptions import = bindings_.import_options();
  import.dims.insert(key.open_dims.begin(), key.open_dims.end());
  for (const auto& [name, sizes] : key.undeclared_shapes)
    import.shapes[name] = importer::declare_sizes(sizes);
  start_state(import);
  const auto fix_inputs = [&](const auto& is_chosen) {
    const size_t before = needs.fixed_inputs.size();
    for (const std::string& name : shape_deciding_inputs_) {
      if (is_chosen(name)) needs.fixed_inputs.insert(name);
    }
    return needs.fixed_inputs.size() > before;
  };
  while (true) {
    // These may end up among the program's weights, and the caller's arrays last only for this run.
    for (const std::string& name : needs.fixed_inputs)
      import.values[name] = copy_of(deciding_input(inputs, name));
    import.data_sizes.insert(needs.guesses.begin(), needs.guesses.end());
    try {
      return source_.to_graph(import);
    } catch (const importer::OpenSize& open) {
      if (fix_inputs([&](const std::string& name) { return name == open.input; })) continue;
      if (!needs.guesses.emplace(open.name, first_guess).second) throw;
    } catch (const Error&) {
      if (fix_inputs([&](const std::string& name) { return is_setting(inputs.at(name)); })) continue;
      if (!fix_inputs([](const std::string& /*name*/) { return true; })) throw;
    }
  }
}

bool Specializer::make_room(const runtime::SizeOutOfRange& needed) const {
  const std::scoped_lock lock(building_, listing_);
  // A size that is measured in several places has a number after its name.
  auto guess = needs_.guesses.find(needed.name);
  if (guess == needs_.guesses.end())
    guess = needs_.guesses.find(needed.name.substr(0, needed.name.rfind('#')));
  if (guess == needs_.guesses.end() || needed.size < -largest_guess || needed.size > largest_guess)
    return false;
  const auto room = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::abs(needed.size))));
  importer::SizeRange& range = guess->second;
  range = {std::min(range.min, needed.size < 0 ? -room : 0), std::max(range.max, needed.size > 0 ? room : 0)};
  return true;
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
  if (!dims.empty()) {
    remedies.push_back(fmt::format("give sizes for {} with dims or --dim{}", join(dims, in_quotes),
                                   locate(dims, concatenate(inputs_, state_))));
  }
  if (!shapes.empty()) {
    remedies.push_back(fmt::format("give shapes for {} with shapes or --shape", join(shapes, in_quotes)));
  }
  return "its shapes are open: " + join(concatenate(std::move(remedies), remedies_for_contents()));
}

std::vector<std::string> Specializer::remedies_for_contents() const {
  importer::ImportOptions import = bindings_.import_options();
  std::vector<std::string> sizes;
  std::vector<std::string> inputs;
  for (bool is_done = shape_deciding_inputs_.empty() || !bindings_.open_inputs().empty(); !is_done;) {
    try {
      source_.to_graph(import);
      is_done = true;
    } catch (const importer::OpenSize& open) {
      is_done = !import.data_sizes.emplace(open.name, first_guess).second;
      push_unique(sizes, open.name);
      if (!open.input.empty()) push_unique(inputs, open.input);
    } catch (const Error& error) {
      if (!bindings_.is_closed()) break;  // Sizes may cure it.
      return {fmt::format("make {} constant in the model, since a shape depends on the contents ({})",
                          join(shape_deciding_inputs_, in_quotes), error.what())};
    }
  }
  if (sizes.empty()) return {};
  const std::string otherwise =
      inputs.empty() ? "" : fmt::format(", or make {} constant in the model", join(inputs, in_quotes));
  return {fmt::format("give ranges for {} with dims or --dim{}", join(sizes, in_quotes), otherwise)};
}

}  // namespace heddle::driver
