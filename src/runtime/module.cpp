#include <algorithm>
#include <atomic>
#include <forward_list>
#include <mutex>

#include "heddle/runtime.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/gpu/devices.h"
#include "runtime/gpu/machine.h"
#include "runtime/placement.h"
#include "runtime/ranks/mpi.h"
#include "runtime/summary.h"
#include "runtime/team.h"
#include "runtime/variants.h"
#include "support/containers.h"
#include "support/cpu_count.h"
#include "support/error.h"
#include "support/progress.h"

namespace heddle {
namespace {

using runtime::ForkSafeMutex;
using runtime::ProgramSource;

/// Where a context runs.
struct Place {
  std::shared_ptr<const ProgramSource> programs;
  std::string device;
  /// None on the CPU. In the emulator, each rank has its own.
  std::vector<std::shared_ptr<runtime::gpu::Residence>> residences;

  bool is_emulated() const { return device == "emulator"; }
};

/// By default, ranks that share CPUs divide them.
int threads_for(const RunOptions& options, const Place& place) {
  if (options.threads) return *options.threads;
  const runtime::mpi::Launch& launch = runtime::mpi::launch();
  const int64_t ranks = place.programs->partition().ranks;
  const int64_t sharers = place.is_emulated() || ranks == 1 ? ranks
                          : launch.is_bound                 ? 1
                                                            : launch.local_ranks;
  return static_cast<int>(std::max<int64_t>(available_cpus() / sharers, 1));
}

runtime::MachineMaker machines_at(const Place& place, int threads) {
  return [&place, threads](int rank) {
    return place.residences.empty() ? runtime::make_cpu_machine(threads)
                                    : runtime::gpu::make_machine(place.residences[rank]);
  };
}

}  // namespace

struct Context::State {
  State(const Place& place, int threads)
      : device(place.device),
        threads(threads),
        team(place.programs, machines_at(place, threads), place.is_emulated()) {}

  /// The machine, ready to read the array.
  runtime::Machine& reach(const Array& array) {
    runtime::require_reachable(team.machine(), array, "the array");
    if (!array.is_on_host()) team.machine().follow(0);
    return team.machine();
  }

  std::string device;
  int threads;
  runtime::Team team;
  ForkSafeMutex in_use;
};

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

Arrays Context::run(const Arrays& inputs, Arrays outputs) {
  const std::scoped_lock lock(state_->in_use);
  return state_->team.run(inputs, std::move(outputs));
}

Arrays Context::run(const Arrays& inputs, Arrays outputs, uintptr_t stream) {
  const std::scoped_lock lock(state_->in_use);
  if (state_->team.machine().is_host()) fail("the context runs on the CPU, which has no streams");
  return state_->team.run(inputs, std::move(outputs), nullptr, stream);
}

void Context::wait() {
  const std::scoped_lock lock(state_->in_use);
  state_->team.machine().wait();
}

Array Context::to_device(const Array& array) {
  const std::scoped_lock lock(state_->in_use);
  return runtime::to_device(state_->reach(array), array);
}

Array Context::to_host(const Array& array) {
  const std::scoped_lock lock(state_->in_use);
  return runtime::to_host(state_->reach(array), array);
}

std::vector<KernelTime> Context::profile(const Arrays& inputs) {
  const std::scoped_lock lock(state_->in_use);
  std::vector<KernelTime> times;
  state_->team.run(inputs, {}, &times);
  return times;
}

Arrays Context::state() {
  const std::scoped_lock lock(state_->in_use);
  return state_->team.state(&runtime::State::input);
}

void Context::reset() {
  const std::scoped_lock lock(state_->in_use);
  state_->team.reset();
}

int Context::threads() const { return state_->threads; }
const std::string& Context::device() const { return state_->device; }

struct Module::State {
  /// The driver is asked once for each name, and names for one device share what is on it.
  const Place& place_for(const std::string& requested) {
    const std::scoped_lock lock(places_mutex);
    auto known = std::ranges::find(places, requested, &std::pair<std::string, Place>::first);
    const Place& place = known != places.end() ? known->second : add_place(requested);
    chosen_last = place.programs.get();
    return place;
  }

  const Place& add_place(const std::string& requested) {
    auto [programs, device] = runtime::choose_variant(variants, requested);
    Place chosen{programs, std::move(device)};
    for (const auto& [name, place] : places) {
      if (place.device == chosen.device) chosen = place;
    }
    const int64_t ranks = programs->partition().ranks;
    const int64_t cards = programs->target().starts_with("cpu") ? 0 : chosen.is_emulated() ? ranks : 1;
    while (std::ssize(chosen.residences) < cards)
      chosen.residences.push_back(
          std::make_shared<runtime::gpu::Residence>(runtime::open_device(chosen.device)));
    return places.emplace_front(requested, std::move(chosen)).second;
  }

  const runtime::Executable& executable_to_describe() const {
    const ProgramSource* programs = chosen_last;
    return (programs != nullptr ? *programs : runtime::likeliest_variant(variants)).executable_to_describe();
  }

  /// An idle context for those options, made if need be. It comes back with `in_use` locked.
  Context::State& claim_context(const RunOptions& options) {
    const Place& place = place_for(options.device);
    const int threads = threads_for(options, place);
    const std::scoped_lock lock(contexts_mutex);
    for (Context::State& context : contexts) {
      if (context.device == place.device && context.threads == threads && context.in_use.try_lock_if_idle())
        return context;
    }
    contexts.emplace_front(place, threads).in_use.lock();
    return contexts.front();
  }

  std::vector<std::shared_ptr<const ProgramSource>> variants;  ///< All have the same inputs and outputs.
  std::atomic<const ProgramSource*> chosen_last = nullptr;
  ForkSafeMutex places_mutex;
  std::forward_list<std::pair<std::string, Place>> places;  ///< By the name that the caller gave.
  ForkSafeMutex contexts_mutex;
  std::forward_list<Context::State> contexts;
};

Module::Module(std::shared_ptr<const ProgramSource> programs) : state_(std::make_shared<State>()) {
  state_->variants = {std::move(programs)};
}

Module::Module(const std::vector<Module>& variants) : state_(std::make_shared<State>()) {
  for (const Module& variant : variants)
    state_->variants = concatenate(std::move(state_->variants), variant.state_->variants);
}

const std::vector<ValueInfo>& Module::inputs() const { return state_->variants[0]->inputs(); }
const std::vector<ValueInfo>& Module::outputs() const { return state_->variants[0]->outputs(); }
const std::vector<ValueInfo>& Module::state() const { return state_->variants[0]->state(); }

int Module::rank() const {
  return state_->variants[0]->partition().ranks > 1 ? runtime::mpi::launch().rank : 0;
}

Arrays Module::run(const Arrays& inputs, const RunOptions& options) const {
  Context::State& context = state_->claim_context(options);
  const std::scoped_lock lock(std::adopt_lock, context.in_use);
  context.team.reset();
  Arrays outputs = context.team.run(inputs);
  outputs.merge(context.team.state(&runtime::State::output));
  return outputs;
}

Context Module::context(const RunOptions& options) const {
  const Place& place = state_->place_for(options.device);
  return Context(std::make_unique<Context::State>(place, threads_for(options, place)));
}

void Module::save(const std::filesystem::path& path, const SaveOptions& options) const {
  run_task("saving", [&] { runtime::save_variants(state_->variants, path, options); });
}

Report Module::report() const {
  Report report = runtime::summarize(state_->executable_to_describe().program());
  report.variants = map_to_vector(state_->variants, [](const auto& variant) { return variant->target(); });
  return report;
}

std::string Module::source(const std::string& kind) const {
  auto sources = state_->executable_to_describe().sources();
  if (sources.empty()) fail("the module was stripped of its sources when it was saved");
  if (!sources.contains(kind)) {
    sources.erase("plan");  // It is for the report page, and its form is no promise.
    fail("there is no source of kind \"{}\"; the kinds are {}", kind,
         join(sources, [](const auto& source) { return '"' + source.first + '"'; }));
  }
  return std::move(sources[kind]);
}

}  // namespace heddle
