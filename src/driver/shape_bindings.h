#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "driver/source.h"
#include "heddle/heddle.h"

namespace heddle::driver {

/// What a caller's `shapes` and `dims` make of the shapes that a model declares. A dimension is open if it
/// has neither a size nor a range.
class ShapeBindings {
 public:
  /// Throws on an unknown name, a bad range, or a size that contradicts the model or another option.
  ShapeBindings(const Source& source, const CompileOptions& options);

  /// For `Source::to_graph`. Open dimensions become symbols too.
  const importer::ImportOptions& import_options() const { return import_; }
  /// An input or output, with the sizes and ranges that are now known.
  ValueInfo describe(const importer::DeclaredValue& declared) const;

  /// The names of the open dimensions, and the inputs that have an open one with no name, or no rank.
  const std::set<std::string>& open_dims() const { return open_dims_; }
  const std::set<std::string>& open_inputs() const { return open_inputs_; }
  bool is_closed() const { return open_dims_.empty() && open_inputs_.empty(); }

 private:
  void apply_shape(const std::string& input_name, const std::vector<Dim>& shape);
  void apply_dim(const std::string& name, const DimRange& range);
  void apply_range(const std::string& name, const DimRange& range, const std::string& option);
  void require_known(const std::string& name);
  /// Makes two dimensions one. `option` is who to blame if they are different sizes.
  void equate(const Dim& declared, const Dim& given, const std::string& option);
  Dim resolve(Dim dim) const;
  void prepare_import(const importer::Model& model);
  void find_open(const importer::Model& model);

  std::vector<ValueInfo> inputs_;
  /// Every name that is in use, and the size or other name that it stands for. Any other name stands for
  /// itself.
  std::map<std::string, Dim> meanings_;
  importer::ImportOptions import_;
  std::set<std::string> open_dims_;
  std::set<std::string> open_inputs_;
};

/// The graph, with its state declared. Nothing if it must wait for a run's shapes or contents.
std::optional<relay::Graph> import_for_every_run(const Source& source, const ShapeBindings& bindings,
                                                 const CompileOptions& options);

}  // namespace heddle::driver
