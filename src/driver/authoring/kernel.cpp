#include <algorithm>
#include <mutex>

#include "driver/authoring/handles.h"
#include "driver/kernel.h"
#include "driver/machine_code.h"
#include "heddle/kernel.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/program_source.h"
#include "runtime/signature.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/progress.h"
#include "tir/analyzer.h"
#include "tir/autodiff/autodiff.h"
#include "tir/barriers.h"
#include "tir/checked_loads.h"
#include "tir/parser.h"
#include "tir/printer.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"
#include "tir/safety.h"

namespace heddle::kernel {
namespace {

using Sizes = std::map<std::string, int64_t>;

std::vector<ValueInfo> describe(const std::vector<tir::Buffer>& buffers) {
  return map_to_vector(buffers, [](const tir::Buffer& buffer) {
    const auto describe_extent = [](const tir::Expr& extent) {
      return extent.as_int() ? Dim(extent.int_value()) : Dim(to_text(extent));
    };
    return ValueInfo{buffer.name(), buffer.dtype(), map_to_vector(buffer.shape(), describe_extent)};
  });
}

std::vector<size_t> floats_among(const std::vector<tir::Buffer>& buffers) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (is_float(buffers[i].dtype())) positions.push_back(i);
  }
  return positions;
}

tir::Differentiation differentiation_of(const Kernel& kernel, const Wrt& wrt) {
  const tir::Func& func = kernel.func();
  tir::Differentiation what{.of = floats_among(func.outputs), .keeps_outputs = true};
  if (!wrt) what.wrt = floats_among(func.inputs);
  for (const std::string& name : wrt.value_or(std::vector<std::string>())) {
    const auto position = index_of(map_to_vector(func.inputs, &tir::Buffer::name), name);
    if (!position)
      fail("there is no input \"{}\"; the inputs are {}", name, runtime::quoted_names(kernel.inputs()));
    push_unique(what.wrt, *position);
  }
  if (what.wrt.empty()) fail("there is no float input of {} to differentiate with respect to", func.name);
  return what;
}

/// Adds the sizes that the inputs' shapes give: an extent such as `n` or `2 * n + 1` gives `n`, and then
/// `n + m` gives `m`.
void infer_sizes(const tir::Func& func, const Arrays& inputs, Sizes& sizes) {
  const size_t known_before = sizes.size();
  tir::Substitution known;
  for (const tir::Var& dim : func.dims) {
    if (sizes.contains(dim->name)) known[dim] = sizes.at(dim->name);
  }
  for (const tir::Buffer& input : func.inputs) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      const tir::Expr extent = tir::simplify(substitute(input.shape()[axis], known));
      for (const tir::Var& dim : func.dims) {
        const auto at = [&](int64_t size) { return substitute(extent, {{dim, size}}).as_int(); };
        const int64_t step = tir::stride_of(extent, dim).value_or(0);
        if (const auto start = at(0); start && step > 0)
          sizes.try_emplace(dim->name, (inputs.at(input.name()).shape()[axis] - *start) / step);
      }
    }
  }
  if (sizes.size() > known_before) infer_sizes(func, inputs, sizes);
}

enum class Form : uint8_t { definition, scheduled, procedure };

/// What code is generated for. None of its accesses can stray, and it sets all its outputs.
tir::Func prepare(const tir::Func& func, Form form, const std::vector<int64_t>& sizes, const Target& target) {
  if (form == Form::scheduled) return with_sizes(func, sizes);
  if (form == Form::procedure)
    return with_zeroed_buffers(
        with_checked_indices(with_sizes(with_separate_outputs(to_procedure(func)), sizes)));
  schedule::Schedule s(with_checked_loads(with_sizes(func, sizes)));
  apply_default_rule(s, target);
  return s.func();
}

Module compile(const tir::Func& func, Form form, const std::vector<int64_t>& sizes, const Target& target) {
  tir::Func safe = prepare(func, form, sizes, target);
  safe.name += "_kernel";  // The symbol must not stand in for one of the C library's.

  runtime::Program program = driver::program_for(safe, target);
  for (size_t i = 0; i < func.outputs.size(); ++i) program.outputs[i].name = func.outputs[i].name();
  for (runtime::Step& step : program.steps) {
    if (auto* launch = std::get_if<runtime::Launch>(&step))
      launch->indexing_nodes = fmt::format("kernel \"{}\"", func.name);
  }
  return runtime::make_module(std::move(program));
}

}  // namespace

void require_usable_range(const tir::Var& dim) {
  if (dim->range.min < 0 || dim->range.min > dim->range.max || dim->range.max > INT32_MAX)
    fail("the range of dimension \"{}\" must lie within 0..{}, and not be empty", dim->name, INT32_MAX);
}

void require_in_range(const tir::Func& func, const Sizes& sizes) {
  for (const auto& [name, size] : sizes) {
    const auto position =
        index_of(map_to_vector(func.dims, [](const tir::Var& dim) { return dim->name; }), name);
    if (!position) fail("{} has no dimension \"{}\"", func.name, name);
    const auto [least, greatest] = func.dims[*position]->range;
    if (size < least || size > greatest)
      fail("dimension \"{}\" is {}, outside its range {}..{}", name, size, least, greatest);
  }
}

Kernel::Kernel(tir::Func func) : func_(std::make_shared<const tir::Func>(std::move(func))) {}

std::vector<ValueInfo> Kernel::inputs() const { return describe(func_->inputs); }
std::vector<ValueInfo> Kernel::outputs() const { return describe(func_->outputs); }
std::string Kernel::to_text() const { return tir::to_text(*func_); }

Kernel parse(std::string_view text) {
  tir::Func func = tir::parse_func(text);
  std::ranges::for_each(func.dims, require_usable_range);
  // What could never be built, or never be right, is refused now.
  const tir::Func procedure = to_procedure(func);
  split_at_barriers(procedure);
  refuse_certain_races(procedure);
  return Kernel(std::move(func));
}

Kernel vjp(const Kernel& kernel, const Wrt& wrt) {
  return Kernel(tir::vjp(kernel.func(), differentiation_of(kernel, wrt)));
}
Kernel jvp(const Kernel& kernel, const Wrt& wrt) {
  return Kernel(tir::jvp(kernel.func(), differentiation_of(kernel, wrt)));
}

class BuiltKernel::State {
 public:
  State(Kernel kernel, Form form, Target target, Sizes given)
      : kernel_(std::move(kernel)), form_(form), target_(std::move(target)), given_(std::move(given)) {
    require_in_range(kernel_.func(), given_);
    if (given_.size() == kernel_.func().dims.size()) module_for(given_);
  }

  Module module_for(const Arrays& inputs) {
    runtime::check_inputs(kernel_.inputs(), {}, inputs);
    Sizes sizes = given_;
    infer_sizes(kernel_.func(), inputs, sizes);
    require_in_range(kernel_.func(), sizes);
    return module_for(sizes);
  }

  Module last_used() {
    const std::scoped_lock lock(mutex_);
    if (!last_used_) fail("{} has no code until it is run, or its dimensions are given", kernel_.func().name);
    return *last_used_;
  }

 private:
  Module module_for(const Sizes& sizes) {
    const auto size_of_dim = [&](const tir::Var& dim) {
      if (!sizes.contains(dim->name))
        fail("no input gives dimension \"{}\"; pass it to build in dims", dim->name);
      return sizes.at(dim->name);
    };
    const std::scoped_lock lock(mutex_);
    if (!modules_.contains(sizes)) {
      run_task("compiling", [&] {
        modules_.emplace(
            sizes, compile(kernel_.func(), form_, map_to_vector(kernel_.func().dims, size_of_dim), target_));
      });
    }
    return last_used_.emplace(modules_.at(sizes));
  }

  Kernel kernel_;
  Form form_;
  Target target_;
  Sizes given_;
  runtime::ForkSafeMutex mutex_;
  std::map<Sizes, Module> modules_;
  std::optional<Module> last_used_;
};

Arrays BuiltKernel::run(const Arrays& inputs, const RunOptions& options) const {
  return state_->module_for(inputs).run(inputs, options);
}

std::string BuiltKernel::source(const std::string& kind) const { return state_->last_used().source(kind); }

BuiltKernel build(const Kernel& kernel, const BuildOptions& options) {
  const Form form = is_unscheduled_definition(kernel.func()) ? Form::definition : Form::procedure;
  return BuiltKernel(std::make_shared<BuiltKernel::State>(
      kernel, form, driver::resolve_target(options.target), options.dims));
}

BuiltKernel build(const Schedule& schedule, const Sizes& dims) {
  return BuiltKernel(
      std::make_shared<BuiltKernel::State>(schedule.kernel(), Form::scheduled, schedule.data().target, dims));
}

}  // namespace heddle::kernel
