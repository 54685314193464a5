#include <string>
#include <utility>

#include "driver/authoring/handles.h"
#include "driver/pipeline.h"
#include "driver/tuning.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/safety.h"

namespace heddle::kernel {

Tuned tune(const Kernel& kernel, const Rule& rule, const BuildOptions& build_options,
           const TuneOptions& options) {
  require_in_range(kernel.func(), build_options.dims);
  const auto size_of_dim = [&](const tir::Var& dim) {
    if (build_options.dims.contains(dim->name)) return build_options.dims.at(dim->name);
    if (dim->typical == 0) fail("give a size for dimension \"{}\" to be tuned at, in dims", dim->name);
    return dim->typical;
  };
  const Kernel sized(with_sizes(kernel.func(), map_to_vector(kernel.func().dims, size_of_dim)));
  const Schedule start(sized, build_options.target);
  const Target& target = start.data().target;
  const tuning::Task task{start.data().steps, [&](schedule::Schedule& s) {
                            return rule ? apply_rule(rule, s, target) : apply_default_rule(s, target);
                          }};
  task.with({});  // The search would pass over a refused step, which among the defaults is a mistake.

  const CompileOptions for_target{.target = build_options.target};
  const TuningReport report =
      tune_kernel(task, driver::tuning_settings(for_target, {options.budget_seconds, options.run}),
                  [&](const std::string& warning) { driver::warn(for_target, warning); });
  const TunedKernel& outcome = report.kernels.at(0);
  return {Schedule({target, task.with(outcome.choices)}), outcome};
}

}  // namespace heddle::kernel
