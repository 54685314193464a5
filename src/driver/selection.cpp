#include "driver/selection.h"

#include <fnmatch.h>

#include <set>

#include "driver/shape_bindings.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/listing.h"

namespace heddle::driver {
namespace {

using importer::DeclaredDim;
using importer::DeclaredValue;

DeclaredValues floats_among(DeclaredValues values) {
  std::erase_if(values, [](const DeclaredValue& value) { return !is_float(value.dtype); });
  return values;
}

DeclaredValues match(const DeclaredValues& values, const std::string& pattern, std::string_view kind) {
  if (const auto named = std::ranges::find(values, pattern, &DeclaredValue::name); named != values.end()) {
    if (!is_float(named->dtype))
      fail("\"{}\" is {}, and only floats have derivatives", pattern, name_of(named->dtype));
    return {*named};
  }
  const DeclaredValues floats = floats_among(values);
  DeclaredValues found = floats;
  std::erase_if(found, [&](const DeclaredValue& value) {
    return fnmatch(pattern.c_str(), value.name.c_str(), 0) != 0;
  });
  if (!found.empty()) return found;
  fail("no float {} matches \"{}\"; {}", kind, pattern,
       floats.empty() ? "the graph has none"
                      : "there are " + list_names(map_to_vector(floats, &DeclaredValue::name)));
}

DeclaredValues match_all(const DeclaredValues& values, const std::vector<std::string>& patterns,
                         std::string_view kind) {
  DeclaredValues found;
  std::set<std::string> seen;
  for (const std::string& pattern : patterns) {
    for (DeclaredValue& value : match(values, pattern, kind)) {
      if (seen.insert(value.name).second) found.push_back(std::move(value));
    }
  }
  return found;
}

/// Only the names of the inputs' dimensions mean anything to a caller.
DeclaredDim declare_extent(const tir::Expr& extent, const DeclaredValues& inputs) {
  if (const auto size = extent.as_int()) return {size};
  const DeclaredDim named{.name = extent->name};
  const auto has_it = [&](const DeclaredValue& input) {
    return input.shape && contains(*input.shape, named);
  };
  return std::ranges::any_of(inputs, has_it) ? named : DeclaredDim();
}

}  // namespace

Signature infer_signature(const Source& source) {
  Signature signature = source.signature();
  relay::Graph graph;
  try {
    graph = source.to_graph({});
  } catch (const Error&) {
    return signature;  // It may only lack shapes. Compiling will tell.
  }
  for (DeclaredValue& output : signature.outputs) {
    const relay::Value& value = graph.values[find_result(graph, output.name)];
    output.dtype = value.dtype;
    output.shape = map_to_vector(
        value.shape, [&](const tir::Expr& extent) { return declare_extent(extent, signature.inputs); });
  }
  return signature;
}

DeclaredValues select_sources(const Source& source, const std::vector<std::string>& patterns) {
  if (!patterns.empty())
    return match_all(concatenate(source.signature().inputs, source.model.weights()), patterns,
                     "input or weight");
  DeclaredValues weights = floats_among(source.model.weights());
  if (weights.empty())
    fail("the graph has no float weights; name the inputs to differentiate with respect to");
  return weights;
}

DeclaredValues select_results(const Signature& signature, const std::vector<std::string>& patterns) {
  return patterns.empty() ? floats_among(signature.outputs)
                          : match_all(signature.outputs, patterns, "output");
}

relay::ValueId find_source(const relay::Graph& graph, const std::string& name) {
  for (const relay::ValueId input : graph.inputs) {
    if (graph.values[input].name == name) return input;
  }
  for (relay::ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.values[id].constant && graph.values[id].name == name) return id;
  }
  fail("the graph has no input or weight \"{}\"", name);
}

relay::ValueId find_result(const relay::Graph& graph, const std::string& name) {
  const auto output = std::ranges::find(graph.outputs, name, &relay::Output::name);
  if (output == graph.outputs.end()) fail("the graph has no output \"{}\"", name);
  return output->value;
}

Source transformed(Source source, std::shared_ptr<const Transform> transform) {
  source.transforms.push_back(std::move(transform));
  const ShapeBindings bindings(source, {});
  if (bindings.is_closed() && source.model.shape_deciding_inputs().empty())
    source.to_graph(bindings.import_options());
  return source;
}

}  // namespace heddle::driver
