#pragma once

#include <set>

#include "importer/model.h"

/// What a model says about training, and the same model for inference. None of it needs shapes.
namespace heddle::importer {

/// The float weights that the outputs depend on, other than scalars, masks that hold an infinity, and
/// operands that are settings: what is read at compile time, batch-norm statistics, class weights, rotary
/// tables.
std::set<std::string> find_trainable_weights(const Model& model);
/// The weights that batch norms in training mode update.
std::set<std::string> find_running_statistics(const Model& model);

/// The model with these outputs, and only the nodes, weights and inputs that they need.
Model with_outputs(const Model& model, const std::vector<DeclaredValue>& outputs);
/// The model with copies of these weights, which must have the types of those that they replace.
Model with_weights(const Model& model, const std::map<std::string, Array>& weights);
/// The model with its batch norms and dropouts in inference mode.
Model in_inference_mode(const Model& model);

}  // namespace heddle::importer
