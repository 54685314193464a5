#include "driver/shape_bindings.h"

#include <algorithm>
#include <span>

#include "importer/formula.h"
#include "relay/state.h"
#include "runtime/signature.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/progress.h"

namespace heddle::driver {
namespace {

const Dim unnamed = std::string();

bool is_name(const Dim& dim) { return std::holds_alternative<std::string>(dim) && dim != unnamed; }

ValueInfo as_declared(const importer::DeclaredValue& declared) {
  ValueInfo value{.name = declared.name, .dtype = declared.dtype};
  if (!declared.shape) return value;
  value.shape.emplace();
  for (const importer::DeclaredDim& dim : *declared.shape) {
    value.shape->push_back(dim.size ? Dim(*dim.size) : Dim(dim.name));
  }
  return value;
}

std::vector<Dim> without_sizes(std::vector<Dim> shape) {
  std::ranges::replace_if(
      shape, [](const Dim& dim) { return std::holds_alternative<int64_t>(dim); }, unnamed);
  return shape;
}

void require_sound(const DimRange& range, const std::string& option, int64_t least = 0) {
  if (range.min < least) fail("{}: a size is never negative", option);
  if (range.min > range.max) fail("{}: the least size comes first", option);
  if (range.max > importer::largest_range) fail("{}: a range ends at 2^40 at the most", option);
  if (range.typical != 0 && (range.typical < range.min || range.typical > range.max))
    fail("{} with the typical size {}, which lies outside that", option, range.typical);
}

bool formula_names(const std::string& formula, const std::string& name) {
  bool is_named = false;
  const importer::ExtentLookup lookup = [&](const std::string& part) {
    is_named |= part == name;
    return tir::make_dim(part);
  };
  return importer::read_formula(formula, lookup).has_value() && is_named;
}

/// A file may use one name for sizes that differ. Where the caller gives them different names, those stand.
void tell_names_apart(std::vector<ValueInfo>& inputs, const CompileOptions& options) {
  std::map<Dim, std::vector<std::pair<Dim*, Dim>>> renamed;
  for (ValueInfo& input : inputs) {
    const auto given = options.shapes.find(input.name);
    if (given == options.shapes.end() || !input.shape || input.shape->size() != given->second.size())
      continue;
    for (size_t axis = 0; axis < given->second.size(); ++axis) {
      Dim& declared = (*input.shape)[axis];
      if (is_name(declared) && is_name(given->second[axis]))
        renamed[declared].emplace_back(&declared, given->second[axis]);
    }
  }
  for (const auto& entry : renamed) {
    const auto& axes = entry.second;
    if (std::ranges::all_of(axes, [&](const auto& axis) { return axis.second == axes[0].second; })) continue;
    for (const auto& [declared, name] : axes) *declared = name;
  }
}

/// Exporters make up names such as "s53", so each is shown on the first input that has it.
std::string offer_names(const std::vector<ValueInfo>& inputs) {
  std::set<Dim> seen;
  std::vector<std::string> shown;
  for (const ValueInfo& input : inputs) {
    const size_t count = seen.size();
    for (const Dim& dim : input.shape.value_or(std::vector<Dim>())) {
      if (is_name(dim)) seen.insert(dim);
    }
    if (seen.size() > count) shown.push_back(fmt::format("\"{}\" is {}", input.name, describe_type(input)));
  }
  return fmt::format("{}; dimensions can be named with shapes or --shape",
                     shown.empty() ? "none has a name" : join(shown));
}

/// State goes on being fed, whichever values are returned.
std::vector<std::string> outputs_to_compute(const Signature& signature, const CompileOptions& options) {
  std::vector<std::string> outputs = options.outputs;
  if (outputs.empty()) return outputs;
  const auto name = &importer::DeclaredValue::name;
  for (const relay::State& state :
       relay::match_states(options.state, map_to_vector(signature.inputs, name),
                           concatenate(map_to_vector(signature.outputs, name), outputs)))
    push_unique(outputs, state.output);
  return outputs;
}

}  // namespace

ShapeBindings::ShapeBindings(const Source& source, const CompileOptions& options) {
  inputs_ = map_to_vector(source.signature().inputs, as_declared);
  tell_names_apart(inputs_, options);
  for (const ValueInfo& input : inputs_) {
    for (const Dim& dim : input.shape.value_or(std::vector<Dim>())) equate(unnamed, dim, input.name);
  }
  // With none of the caller's sizes, to tell which names the model itself fixes.
  ShapeBindings renamed = *this;
  for (const auto& [name, shape] : options.shapes) {
    apply_shape(name, shape);
    renamed.apply_shape(name, without_sizes(shape));
  }
  for (const auto& [name, range] : options.dims) {
    const Dim meaning = renamed.resolve(name);
    if (const auto* size = std::get_if<int64_t>(&meaning); size != nullptr && range.min != range.max) {
      fail(
          "dimension \"{}\" cannot be {}..{}: the model fixes it at {}; export the model with that axis "
          "dynamic",
          name, range.min, range.max, *size);
    }
    if (meanings_.contains(name) || !source.model.may_name_a_size(name)) {
      apply_dim(name, range);
      continue;
    }
    // A number that is computed from data may be negative.
    require_sound(range, fmt::format("size \"{}\" cannot be {}..{}", name, range.min, range.max),
                  -importer::largest_range);
    import_.data_sizes[name] = {range.min, range.max, range.typical};
  }
  import_.outputs = outputs_to_compute(source.signature(), options);
  prepare_import(source.model);
  find_open(source.model);
  const bool has_every_rank = import_.shapes.size() == source.model.inputs().size();
  if (is_closed() || import_.dims.empty() || !has_every_rank) return;
  import_.implied_dims = source.model.implied_dims(import_);
  find_open(source.model);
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
    if (dim != unnamed || shape[axis] == unnamed) continue;
    // A size keeps a name, by which it can carry over to the axes that the graph ties to this one.
    dim = importer::name_of_axis(input_name, axis);
    equate(unnamed, dim, option);
    equate(dim, shape[axis], option);
  }
}

void ShapeBindings::apply_dim(const std::string& name, const DimRange& range) {
  require_known(name);
  if (range.min != range.max) {
    apply_range(name, range, fmt::format("dimension \"{}\" cannot be {}..{}", name, range.min, range.max));
    return;
  }
  const std::string option = fmt::format("dimension \"{}\" cannot be {}", name, range.min);
  if (range.typical != 0) require_sound(range, option);
  const Dim meaning = resolve(name);
  if (const auto* other = std::get_if<std::string>(&meaning);
      other != nullptr && import_.dims.contains(*other))
    apply_range(name, range, option);
  equate(name, range.min, option);
}

void ShapeBindings::apply_range(const std::string& name, const DimRange& range, const std::string& option) {
  require_sound(range, option);
  const Dim meaning = resolve(name);
  if (const auto* size = std::get_if<int64_t>(&meaning)) {
    if (*size < range.min || *size > range.max) fail("{}: it is already {}", option, *size);
    return;
  }
  const importer::SizeRange given{range.min, range.max, range.typical};
  importer::SizeRange& both = import_.dims.try_emplace(std::get<std::string>(meaning), given).first->second;
  if (range.min > both.max || range.max < both.min)
    fail("{}: it is already {}..{} by another name", option, both.min, both.max);
  both = {std::max(both.min, range.min), std::min(both.max, range.max),
          std::max(both.typical, range.typical)};
  if (both.typical != 0) both.typical = std::clamp(both.typical, both.min, both.max);
}

void ShapeBindings::require_known(const std::string& name) {
  if (meanings_.contains(name)) return;
  if (std::ranges::none_of(meanings_, [&](const auto& entry) { return formula_names(entry.first, name); })) {
    fail("no input has a dimension named \"{}\": {}", name, offer_names(inputs_));
  }
  meanings_[name] = name;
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

void ShapeBindings::prepare_import(const importer::Model& model) {
  for (const auto& [name, meaning] : meanings_) {
    const Dim resolved = resolve(meaning);
    if (const auto* size = std::get_if<int64_t>(&resolved)) import_.dims[name] = {*size, *size};
  }
  for (const ValueInfo& input : std::span(inputs_).first(model.inputs().size())) {
    if (!input.shape) continue;
    std::vector<importer::DeclaredDim>& dims = import_.shapes[input.name];
    for (const Dim& dim : *input.shape) {
      const Dim meaning = dim == unnamed ? importer::name_of_axis(input.name, dims.size()) : resolve(dim);
      const auto* name = std::get_if<std::string>(std::holds_alternative<int64_t>(meaning) ? &dim : &meaning);
      dims.push_back(name != nullptr ? importer::DeclaredDim{.name = *name}
                                     : importer::DeclaredDim{std::get<int64_t>(dim)});
    }
  }
}

void ShapeBindings::find_open(const importer::Model& model) {
  open_dims_.clear();
  open_inputs_.clear();
  for (const importer::DeclaredValue& input : model.inputs()) {
    const auto shape = import_.shapes.find(input.name);
    if (shape == import_.shapes.end()) {
      open_inputs_.insert(input.name);
      continue;
    }
    for (const importer::DeclaredDim& dim : shape->second) {
      if (dim.size || import_.range_of(dim.name) != nullptr) continue;
      meanings_.contains(dim.name) ? open_dims_.insert(dim.name) : open_inputs_.insert(input.name);
    }
  }
}

ValueInfo ShapeBindings::describe(const importer::DeclaredValue& declared) const {
  const auto input = std::ranges::find(inputs_, declared.name, &ValueInfo::name);
  ValueInfo value = input != inputs_.end() ? *input : as_declared(declared);
  if (!value.shape) return value;
  for (Dim& dim : *value.shape) {
    dim = resolve(dim);
    const auto* name = std::get_if<std::string>(&dim);
    const importer::SizeRange* range = name != nullptr ? import_.range_of(*name) : nullptr;
    if (range == nullptr) continue;
    if (range->min == range->max) {
      dim = range->min;
    } else {
      value.ranges[*name] = {range->min, range->max};
    }
  }
  return value;
}

std::optional<relay::Graph> import_for_every_run(const Source& source, const ShapeBindings& bindings,
                                                 const CompileOptions& options) {
  if (!bindings.is_closed()) return std::nullopt;
  report_progress("importing");
  relay::Graph graph;
  try {
    graph = source.to_graph(bindings.import_options());
  } catch (const Error&) {
    if (source.model.shape_deciding_inputs().empty()) throw;
    return std::nullopt;
  }
  relay::declare_state(graph, options.state);
  relay::require_states_fit(graph);
  return graph;
}

}  // namespace heddle::driver
