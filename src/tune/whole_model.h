#pragma once

#include "heddle/runtime.h"
#include "tune/records.h"
#include "tune/session.h"

namespace heddle::tuning {

/// What a session needs of a model.
struct Model {
  /// Compiles it, with each distinct kernel scheduled by the argument.
  std::function<Module(const Scheduler&)> build;
  /// Inputs to time it with. The first set that it accepts is used.
  std::vector<Arrays> samples;
  bool has_users_inputs = false;  ///< Then it is an error if it accepts none.
};

/// Profiles the model, tunes its kernels one by one, and then lets the whole model decide among the
/// finalists.
TuningReport tune_model(const Model& model, Settings settings, const Warn& warn);

}  // namespace heddle::tuning
