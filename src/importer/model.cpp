#include "importer/model.h"

#include <set>

#include "importer/dimensions.h"
#include "importer/kinds.h"
#include "importer/limits.h"
#include "importer/masks.h"
#include "importer/registry.h"
#include "importer/structure.h"
#include "importer/translator.h"
#include "relay/builder.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/printer.h"

namespace heddle::importer {

struct Model::Contents {
  FileGraph graph;
};

namespace {

std::shared_ptr<const Model::Contents> checked(File file) {
  FileGraph graph = resolve_operators(std::move(file));
  require_supported_operators(graph);
  sort_nodes(graph);
  std::set<std::string> listed;
  std::erase_if(graph.outputs,
                [&](const DeclaredValue& output) { return !listed.insert(output.name).second; });
  if (graph.outputs.empty()) fail("the model has no outputs");
  return std::make_shared<const Model::Contents>(Model::Contents{std::move(graph)});
}

template <class Value>
void require_inputs_exist(const std::map<std::string, Value>& given, const FileGraph& graph) {
  std::set<std::string> names;
  for (const DeclaredValue& input : graph.inputs) names.insert(input.name);
  for (const auto& [name, value] : given) {
    if (names.contains(name)) continue;
    fail("the model has no input \"{}\"; its inputs are {}", name,
         join(names, [](const std::string& input) { return '"' + input + '"'; }));
  }
}

/// Adds an input, and gives the value that nodes read in its place.
relay::ValueId add_input(relay::Graph& graph, const DeclaredValue& input, const tir::Shape& shape,
                         const ImportOptions& options) {
  require_within_limits(fmt::format("input \"{}\"", input.name), {input.name, input.dtype, shape});
  const relay::ValueId id = relay::add_input(graph, input.name, input.dtype, shape);
  const auto given = options.values.find(input.name);
  if (given == options.values.end()) return id;
  const Array& contents = given->second;
  if (contents.dtype() != input.dtype || tir::to_shape(contents.shape()) != shape) {
    fail("input \"{}\" must be {}, not {}", input.name, tir::type_text(input.dtype, shape),
         describe_type(contents.dtype(), contents.shape()));
  }
  return relay::add_constant(graph, input.name, contents);
}

void translate(const FileGraph& source, const Dimensions& dimensions, const ImportOptions& options,
               relay::Graph& graph) {
  Translator translator(graph, options);
  for (const DeclaredValue& input : source.inputs)
    translator.bind(input.name, add_input(graph, input, dimensions.shape_of(input), options));

  translator.translate(source);

  const std::vector<std::string> outputs =
      options.outputs.empty() ? map_to_vector(source.outputs, &DeclaredValue::name) : options.outputs;
  for (const std::string& name : outputs) {
    const auto value = translator.find(name);
    if (!value) fail("the model has no value named \"{}\"", name);
    graph.outputs.push_back({name, *value});
  }
}

void add_computed_names(const FileGraph& graph, std::vector<std::string>& names) {
  for (const FileNode& node : graph.nodes) {
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
    for (const FileGraph* body : subgraphs_of(node)) {
      for (const DeclaredValue& input : body->inputs) names.push_back(input.name);
      add_computed_names(*body, names);
    }
  }
}

/// Starts again whenever dimensions turn out to be one, even after an error, which that may cure.
relay::Graph import_graph(const FileGraph& source, Dimensions& dimensions, const ImportOptions& options) {
  while (true) {
    relay::Graph graph;
    try {
      translate(source, dimensions, options, graph);
    } catch (const Error&) {
      if (dimensions.unify(graph)) continue;
      throw;
    }
    if (dimensions.unify(graph)) continue;
    dimensions.check_first(graph);
    return graph;
  }
}

}  // namespace

std::vector<DeclaredDim> declare_sizes(const std::vector<int64_t>& sizes) {
  return map_to_vector(sizes, [](int64_t size) { return DeclaredDim{size}; });
}

std::string name_of_axis(const std::string& input, size_t axis) { return fmt::format("{}.{}", input, axis); }

const SizeRange* ImportOptions::range_of(const std::string& dim) const {
  for (const SizeRanges* ranges : {&dims, &implied_dims}) {
    if (const auto range = ranges->find(dim); range != ranges->end()) return &range->second;
  }
  return nullptr;
}

Model Model::read(const std::filesystem::path& path) { return Model(checked(read_file(path))); }
Model Model::parse(std::string_view serialized) { return Model(checked(parse_file(serialized))); }

Model::Model(FileGraph graph) : contents_(std::make_shared<const Contents>(Contents{std::move(graph)})) {}
const FileGraph& Model::file_graph() const { return contents_->graph; }

const std::vector<DeclaredValue>& Model::inputs() const { return contents_->graph.inputs; }
const std::vector<DeclaredValue>& Model::outputs() const { return contents_->graph.outputs; }

std::vector<DeclaredValue> Model::weights() const {
  return map_to_vector(contents_->graph.initializers, [](const auto& entry) {
    const auto& [name, contents] = entry;
    return DeclaredValue{name, contents.dtype(), declare_sizes(contents.shape())};
  });
}

std::vector<std::string> Model::shape_deciding_inputs() const {
  return find_shape_deciding_inputs(contents_->graph);
}

std::vector<std::string> Model::value_names() const {
  std::vector<std::string> names;
  for (const FileNode& node : contents_->graph.nodes)
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  const auto others = find_non_tensors(contents_->graph);
  std::erase_if(names, [&](const std::string& name) { return name.empty() || others.contains(name); });
  return names;
}

bool Model::may_name_a_size(const std::string& name) const {
  const auto counts_trips = [&](const FileNode& node) {
    return node.op == "Loop" && !node.inputs.empty() && node.inputs[0] == name;
  };
  if (contains(map_to_vector(inputs(), &DeclaredValue::name), name) &&
      std::ranges::any_of(contents_->graph.nodes, counts_trips))
    return true;
  std::vector<std::string> values = shape_deciding_inputs();
  if (values.empty()) return false;
  for (const DeclaredValue& input : inputs()) {
    if (is_float(input.dtype)) std::erase(values, input.name);
  }
  std::vector<std::string> computed;
  add_computed_names(contents_->graph, computed);
  if (contains(computed, name.substr(0, name.rfind(".0")))) return true;
  values = concatenate(std::move(values), computed);
  return contains(values, name) || (name.ends_with(']') && contains(values, name.substr(0, name.rfind('['))));
}

std::string Model::describe_producer(const std::string& value) const {
  for (const FileNode& node : contents_->graph.nodes) {
    if (contains(node.outputs, value)) return describe(node);
  }
  return "";
}

SizeRanges Model::implied_dims(const ImportOptions& options) const {
  const FileGraph& source = contents_->graph;
  // A size would leave no trace of where it came from, so each becomes a small range.
  ImportOptions loose{.shapes = options.shapes,
                      .dims = options.dims,
                      .data_sizes = options.data_sizes,
                      .values = options.values};
  for (auto& [name, range] : loose.dims) {
    if (range.min == range.max)
      range = range.min > 2 ? SizeRange{range.min - 1, range.min} : SizeRange{range.min, range.min + 1};
  }
  Dimensions dimensions(source.inputs, loose);
  relay::Graph graph;
  try {
    graph = import_graph(source, dimensions, loose);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what was learned up to there still holds.
  }
  SizeRanges implied = dimensions.implied_by(options.dims);
  SizeRanges known = options.dims;
  known.insert(implied.begin(), implied.end());
  implied.merge(ranges_of_masks(graph, known));
  return implied;
}

relay::Graph Model::to_graph(const ImportOptions& options) const {
  const FileGraph& source = contents_->graph;
  require_inputs_exist(options.shapes, source);
  require_inputs_exist(options.values, source);
  std::set<std::string> outputs;
  for (const std::string& name : options.outputs) {
    if (!outputs.insert(name).second) fail("outputs names \"{}\" twice", name);
  }
  Dimensions dimensions(source.inputs, options);
  return import_graph(source, dimensions, options);
}

}  // namespace heddle::importer
