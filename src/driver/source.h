#pragma once

#include <memory>
#include <vector>

#include "importer/model.h"

namespace heddle::driver {

/// A graph's inputs and outputs, as far as they can be told before its shapes are known.
struct Signature {
  std::vector<importer::DeclaredValue> inputs;
  std::vector<importer::DeclaredValue> outputs;
  std::vector<importer::DeclaredValue> state;  ///< What a transform has a context keep.
};

/// A rewrite, such as differentiation, that waits until a model is imported for particular shapes.
class Transform {
 public:
  virtual ~Transform() = default;
  virtual void apply(relay::Graph& graph) const = 0;
  /// Adds the inputs and outputs that `apply` will. Their shapes follow from the others.
  virtual void declare(Signature& signature) const = 0;
};

/// What `heddle::Graph` holds.
struct Source {
  importer::Model model;
  std::vector<std::shared_ptr<const Transform>> transforms;

  /// The inputs start with the model's.
  Signature signature() const;
  /// Shapes are given for the model's own inputs. `options.outputs` may name what a transform adds.
  relay::Graph to_graph(const importer::ImportOptions& options) const;
};

}  // namespace heddle::driver
