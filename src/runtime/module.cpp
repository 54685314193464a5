#include <forward_list>
#include <mutex>

#include "heddle/runtime.h"
#include "runtime/cpu_count.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/gpu/devices.h"
#include "runtime/gpu/machine.h"
#include "runtime/ranks/mpi.h"
#include "runtime/summary.h"
#include "runtime/team.h"
#include "support/error.h"

namespace heddle {
namespace {

using runtime::ForkSafeMutex;
using runtime::ProgramSource;

/// Where a context runs.
struct Place {
  std::string device;
  /// None on the CPU. In the emulator, each rank has its own.
  std::vector<std::shared_ptr<runtime::gpu::Residence>> residences;

  bool is_emulated() const { return device == "emulator"; }
};

/// By default, ranks that share CPUs divide them.
int threads_for(const RunOptions& options, const ProgramSource& programs, const Place& place) {
  if (options.threads) return *options.threads;
  const runtime::mpi::Launch& launch = runtime::mpi::launch();
  const int64_t ranks = programs.partition().ranks;
  const int64_t sharers = place.is_emulated() || ranks == 1 ? ranks
                          : launch.is_bound                 ? 1
                                                            : launch.local_ranks;
  return static_cast<int>(std::max<int64_t>(runtime::available_cpus() / sharers, 1));
}

runtime::MachineMaker machines_at(const Place& place, int threads) {
  return [&place, threads](int rank) {
    return place.residences.empty() ? runtime::make_cpu_machine(threads)
                                    : runtime::gpu::make_machine(place.residences[rank]);
  };
}

}  // namespace

struct Context::State {
  State(std::shared_ptr<const ProgramSource> programs, const Place& place, int threads)
      : device(place.device),
        threads(threads),
        team(std::move(programs), machines_at(place, threads), place.is_emulated()) {}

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
    for (const auto& [name, place] : places) {
      if (name == requested) return place;
    }
    const int64_t ranks = programs->partition().ranks;
    const bool is_sharded = !programs->partition().mesh.empty();
    Place chosen{.device = runtime::resolve_device(requested, programs->target(), is_sharded)};
    for (const auto& [name, place] : places) {
      if (place.device == chosen.device) chosen = place;
    }
    const int64_t cards = programs->target().starts_with("cpu") ? 0 : chosen.is_emulated() ? ranks : 1;
    while (std::ssize(chosen.residences) < cards)
      chosen.residences.push_back(
          std::make_shared<runtime::gpu::Residence>(runtime::open_device(chosen.device)));
    return places.emplace_front(requested, std::move(chosen)).second;
  }

  /// An idle context for those options, made if need be. It comes back with `in_use` locked.
  Context::State& claim_context(const RunOptions& options) {
    const Place& place = place_for(options.device);
    const int threads = threads_for(options, *programs, place);
    const std::scoped_lock lock(contexts_mutex);
    for (Context::State& context : contexts) {
      if (context.device == place.device && context.threads == threads && context.in_use.try_lock())
        return context;
    }
    contexts.emplace_front(programs, place, threads).in_use.lock();
    return contexts.front();
  }

  std::shared_ptr<const ProgramSource> programs;
  ForkSafeMutex places_mutex;
  std::forward_list<std::pair<std::string, Place>> places;  ///< By the name that the caller gave.
  ForkSafeMutex contexts_mutex;
  std::forward_list<Context::State> contexts;
};

Module::Module(std::shared_ptr<const ProgramSource> programs) : state_(std::make_shared<State>()) {
  state_->programs = std::move(programs);
}

const std::vector<ValueInfo>& Module::inputs() const { return state_->programs->inputs(); }
const std::vector<ValueInfo>& Module::outputs() const { return state_->programs->outputs(); }
const std::vector<ValueInfo>& Module::state() const { return state_->programs->state(); }

int Module::rank() const { return state_->programs->partition().ranks > 1 ? runtime::mpi::launch().rank : 0; }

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
  return Context(std::make_unique<Context::State>(state_->programs, place,
                                                  threads_for(options, *state_->programs, place)));
}

void Module::save(const std::filesystem::path& path, const SaveOptions& options) const {
  state_->programs->executable_to_save().save(path, options);
}

Report Module::report() const {
  return runtime::summarize(state_->programs->executable_to_describe().program());
}

std::string Module::source(const std::string& kind) const {
  auto sources = state_->programs->executable_to_describe().sources();
  if (sources.empty()) fail("the module was stripped of its sources when it was saved");
  if (!sources.contains(kind)) {
    fail("there is no source of kind \"{}\"; the kinds are {}", kind,
         join(sources, [](const auto& source) { return '"' + source.first + '"'; }));
  }
  return std::move(sources[kind]);
}

}  // namespace heddle
