#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "heddle/array.h"
#include "heddle/error.h"

namespace heddle::relay {
class Graph;
}

namespace heddle::importer {

struct FileGraph;

/// One dimension as the file declares it: a size, a name, or neither.
struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;

  bool operator==(const DeclaredDim&) const = default;
};

struct DeclaredValue {
  std::string name;
  DType dtype = DType::f32;
  std::optional<std::vector<DeclaredDim>> shape;  ///< Empty when even the rank is not declared.
};

std::vector<DeclaredDim> declare_sizes(const std::vector<int64_t>& sizes);
/// The name that an axis goes by if it has none: "x.0".
std::string name_of_axis(const std::string& input, size_t axis);

/// The sizes from `min` to `max`, both included.
struct SizeRange {
  int64_t min = 0;
  int64_t max = 0;
  int64_t typical = 0;  ///< Or 0, for none.

  bool operator==(const SizeRange&) const = default;
};
using SizeRanges = std::map<std::string, SizeRange>;

inline constexpr int64_t largest_range = int64_t{1} << 40;

/// A size is computed from data, and nothing bounds it.
class OpenSize : public Error {
 public:
  OpenSize(const std::string& message, std::string name, std::string input)
      : Error(message), name(std::move(name)), input(std::move(input)) {}

  std::string name;   ///< By which it can be given a range.
  std::string input;  ///< That it is an element of, if any.
};

struct ImportOptions {
  /// By input name. They replace the declared shapes.
  std::map<std::string, std::vector<DeclaredDim>> shapes;
  /// By dimension name. Any dimension that has no single size becomes a symbol.
  SizeRanges dims;
  /// The same, from `Model::implied_dims`. These yield to what the graph needs.
  SizeRanges implied_dims;
  /// For sizes that are computed from data, by the names that an OpenSize has.
  SizeRanges data_sizes;
  /// Contents for inputs that decide a shape. They stay inputs of the graph, but nodes read the constant.
  std::map<std::string, Array> values;
  /// Any named values to return instead of the declared outputs.
  std::vector<std::string> outputs;

  /// Null if the dimension is open.
  const SizeRange* range_of(const std::string& dim) const;
};

/// An ONNX model that has been read and checked: its nodes are sorted and all its operators are supported.
/// Immutable, so copies are cheap and may be used from any thread.
class Model {
 public:
  static Model read(const std::filesystem::path& path);
  static Model parse(std::string_view serialized);
  /// These two are for edits that keep a model sorted and supported.
  explicit Model(FileGraph graph);
  const FileGraph& file_graph() const;

  /// The inputs that a caller must give, so not those that have an initializer.
  const std::vector<DeclaredValue>& inputs() const;
  const std::vector<DeclaredValue>& outputs() const;
  /// The initializers of the main graph.
  std::vector<DeclaredValue> weights() const;
  /// Inputs whose contents an operator needs at compile time, such as the shape of a Reshape.
  std::vector<std::string> shape_deciding_inputs() const;
  /// Whether an OpenSize could have that name: "count", "shape[1]" or "range.0", after a value.
  bool may_name_a_size(const std::string& name) const;
  /// The values that nodes compute, each after those that it depends on.
  std::vector<std::string> value_names() const;
  /// `MatMul "encoder/proj"`, or nothing if no node of the main graph computes the value.
  std::string describe_producer(const std::string& value) const;

  /// Ranges for the dimensions that `options.dims` leave open, if the graph ties them to those that are given
  /// or their names are formulas of those.
  SizeRanges implied_dims(const ImportOptions& options) const;

  /// The graph shares its weights with the model. Dimensions that its operators need equal are one symbol,
  /// and whatever else they need of symbolic extents is checked when it runs.
  relay::Graph to_graph(const ImportOptions& options) const;

  struct Contents;

 private:
  explicit Model(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
};

}  // namespace heddle::importer
