#include "driver/arena.h"

#include <utility>

#include "memory/checker.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/math.h"

namespace heddle::driver {

using memory::Stay;
using runtime::Location;
using runtime::Program;
using runtime::Space;
using runtime::Step;

namespace {

/// Nominal figures. Kernels are taken to be quick and the link slow, so that copies err towards early.
struct Speeds {
  double flops_per_second = 0;
  double bytes_per_second = 0;
  double launch_seconds = 0;
  memory::Link link;
};
constexpr Speeds cpu_speeds{300e9, 50e9, 1e-6, {.bytes_per_second = 4e9, .latency_seconds = 10e-6}};
constexpr Speeds gpu_speeds{30e12, 2e12, 4e-6, {.bytes_per_second = 20e9, .latency_seconds = 4e-6}};

double estimate_seconds(const Step& step, const Speeds& speeds) {
  const auto* launch = std::get_if<runtime::Launch>(&step);
  if (launch == nullptr) return 0;
  return speeds.launch_seconds + std::max(static_cast<double>(launch->flops) / speeds.flops_per_second,
                                          static_cast<double>(launch->bytes) / speeds.bytes_per_second);
}

std::vector<memory::Moment> describe_steps(const std::vector<Step>& steps, const Speeds& speeds) {
  std::vector<memory::Moment> moments(steps.size() + 1);
  for (int64_t at = 0; at < std::ssize(steps); ++at) {
    const auto* jump = std::get_if<runtime::Jump>(&steps[at]);
    if (jump == nullptr) continue;
    for (const int64_t start : {at + 1, jump->target}) moments[start].block_start = start;
    for (int64_t step = std::min(at, jump->target); step < std::max(at + 1, jump->target); ++step)
      moments[step].is_nested = true;
  }
  moments.pop_back();
  for (size_t at = 0; at < steps.size(); ++at) {
    moments[at].seconds = estimate_seconds(steps[at], speeds);
    if (at > 0) moments[at].block_start = std::max(moments[at].block_start, moments[at - 1].block_start);
  }
  return moments;
}

std::string describe(const Step& step) {
  if (const auto* launch = std::get_if<runtime::Launch>(&step))
    return fmt::format("kernel {} ({})", launch->kernel, join(launch->nodes));
  if (const auto* exchange = std::get_if<runtime::Exchange>(&step))
    return "the collective for " + exchange->collective.cause;
  return "a copy of a value";
}

class Arena {
 public:
  Arena(Program& program, const std::map<Location, Operand>& operands, const MemoryOptions& options)
      : program_(program), operands_(operands.begin(), operands.end()), options_(options) {}

  std::vector<Tenancy> place() {
    const memory::Problem problem = pose_problem();
    const memory::TierPlan plan = memory::plan_tiers(problem);
    if (plan.bytes() > problem.capacity.value_or(INT64_MAX)) refuse(plan);
    memory::check_plan(problem, plan);

    program_.arena_bytes = plan.arena_bytes;
    program_.arena_lower_bound_bytes = plan.lower_bound_bytes;
    if (options_.limit)
      program_.streaming = {.limit_bytes = *options_.limit, .stall_seconds = plan.stall_seconds};
    std::vector<Tenancy> tenancies = tenancies_for(plan.stays);
    rewrite_steps(plan.stays);
    return tenancies;
  }

 private:
  /// The stays with work to do around one step, in the order of that work.
  struct Agenda {
    std::vector<const Stay*> prefetch;
    std::vector<const Stay*> arrive;
    std::vector<const Stay*> evict;
    std::vector<const Stay*> leave;
  };

  std::optional<size_t> tensor_at(const Location& location) const {
    const auto found =
        std::ranges::lower_bound(operands_, location, {}, &std::pair<Location, Operand>::first);
    return found != operands_.end() && found->first == location
               ? std::optional<size_t>(found - operands_.begin())
               : std::nullopt;
  }

  memory::Problem pose_problem() {
    using Kind = memory::Tensor::Kind;
    const Speeds& speeds = options_.is_gpu ? gpu_speeds : cpu_speeds;
    memory::Problem problem{.steps = describe_steps(program_.steps, speeds),
                            .link = speeds.link,
                            .prefetches = options_.prefetch};
    if (options_.limit) problem.capacity = std::max<int64_t>(*options_.limit, 0) - port_bytes(program_);
    std::multimap<int64_t, size_t> carried;
    for (const auto& [location, operand] : operands_) {
      const Kind kind = location.space == Space::arena ? Kind::activation
                        : operand.is_window            ? Kind::window
                                                       : Kind::weight;
      problem.tensors.push_back({kind, round_up(operand.bytes, buffer_alignment)});
      if (operand.carried_from) carried.emplace(*operand.carried_from, problem.tensors.size() - 1);
    }
    for (int64_t now = 0; now < std::ssize(program_.steps); ++now) {
      for (auto [entry, end] = carried.equal_range(now); entry != end; ++entry)
        problem.tensors[entry->second].uses.push_back(now);
      const auto* jump = std::get_if<runtime::Jump>(&program_.steps[now]);
      const bool ends_loop = jump != nullptr && jump->target <= now;
      // What a loop takes from before it must last for every trip, so its last step counts as a use.
      for (int64_t step = ends_loop ? jump->target : now; step <= now; ++step) {
        for (const Location* location : locations_in(program_.steps[step])) {
          const std::optional<size_t> tensor = tensor_at(*location);
          if (!tensor) continue;
          std::vector<int64_t>& uses = problem.tensors[*tensor].uses;
          if (ends_loop && (location->space != Space::arena || uses.front() >= jump->target)) continue;
          if (uses.empty() || uses.back() != now) uses.push_back(now);
        }
      }
    }
    return problem;
  }

  [[noreturn]] void refuse(const memory::TierPlan& smallest) const {
    const int64_t least = smallest.bytes() + port_bytes(program_);
    const std::string ports = program_.states.empty() ? "inputs and outputs" : "inputs, outputs and state";
    throw LimitError(
        fmt::format(
            "the memory limit is too small: the least that would work is {} bytes, for {}the model's {}",
            least,
            program_.steps.empty() ? "" : describe(program_.steps[smallest.neediest_step]) + " beside ",
            ports),
        least);
  }

  std::vector<Tenancy> tenancies_for(const std::vector<Stay>& stays) const {
    std::vector<int64_t> launches_before{0};
    for (const Step& step : program_.steps)
      launches_before.push_back(launches_before.back() +
                                (std::holds_alternative<runtime::Launch>(step) ? 1 : 0));
    return map_to_vector(stays, [&](const Stay& stay) {
      const Operand& operand = operands_[stay.tensor].second;
      return Tenancy{operand.name,
                     stay.offset,
                     operand.bytes,
                     launches_before[stay.start],
                     launches_before[stay.first_use],
                     launches_before[stay.end],
                     stay.arrival != Stay::Arrival::computed,
                     stay.is_evicted};
    });
  }

  std::vector<Agenda> agendas_for(const std::vector<Stay>& stays) const {
    std::vector<Agenda> agendas(program_.steps.size());
    for (const Stay& stay : stays) {
      if (stay.arrival == Stay::Arrival::prefetched) agendas[stay.start].prefetch.push_back(&stay);
      agendas[stay.first_use].arrive.push_back(&stay);
      if (stay.is_evicted) agendas[stay.last_use].evict.push_back(&stay);
      if (stay.end > stay.last_use + 1) agendas[stay.end - 1].leave.push_back(&stay);
    }
    return agendas;
  }

  void rewrite_steps(const std::vector<Stay>& stays) {
    const std::vector<Agenda> agendas = agendas_for(stays);
    std::vector<Step> steps = std::exchange(program_.steps, {});
    std::vector<const Stay*> current(operands_.size());
    std::vector<int64_t> new_positions;
    for (size_t at = 0; at < steps.size(); ++at) {
      new_positions.push_back(std::ssize(program_.steps));
      for (const Stay* stay : agendas[at].prefetch) add_transfer(*stay, {.is_background = true});
      for (const Stay* stay : agendas[at].arrive) {
        current[stay->tensor] = stay;
        if (stay->arrival == Stay::Arrival::on_demand) add_transfer(*stay, {});
      }
      for (const Stay* stay : agendas[at].arrive) add_await(*stay);
      for (Location* location : locations_in(steps[at])) {
        const std::optional<size_t> tensor = tensor_at(*location);
        if (tensor && current[*tensor] != nullptr) *location = {Space::arena, current[*tensor]->offset};
      }
      program_.steps.push_back(std::move(steps[at]));
      for (const Stay* stay : agendas[at].evict)
        add_transfer(*stay, {.is_eviction = true, .is_background = stay->end > stay->last_use + 1});
      for (const Stay* stay : agendas[at].leave) add_await(*stay);
    }
    new_positions.push_back(std::ssize(program_.steps));
    for (Step& step : program_.steps) {
      if (auto* jump = std::get_if<runtime::Jump>(&step)) jump->target = new_positions[jump->target];
    }
  }

  void add_transfer(const Stay& stay, runtime::Transfer transfer) {
    const auto& [location, operand] = operands_[stay.tensor];
    if (operand.bytes == 0) return;
    transfer.slow = location.space == Space::arena ? spill_for(stay.tensor) : location;
    transfer.arena_offset = stay.offset;
    transfer.bytes = operand.bytes;
    transfer.is_window = operand.is_window;
    transfer.operand = operand.name;
    if (transfer.is_background) under_way_[&stay] = std::ssize(program_.steps);
    program_.steps.emplace_back(std::move(transfer));
  }

  void add_await(const Stay& stay) {
    if (const auto entry = under_way_.extract(&stay))
      program_.steps.emplace_back(runtime::Await{entry.mapped()});
  }

  Location spill_for(int64_t tensor) {
    const auto [entry, is_new] = spill_offsets_.try_emplace(tensor, program_.streaming->spill_bytes);
    if (is_new) program_.streaming->spill_bytes += round_up(operands_[tensor].second.bytes, buffer_alignment);
    return {Space::spill, entry->second};
  }

  Program& program_;
  const std::vector<std::pair<Location, Operand>> operands_;  ///< By tensor, and so in order of location.
  const MemoryOptions& options_;
  std::map<const Stay*, int64_t> under_way_;  ///< The step of each transfer that is yet to be awaited.
  std::map<int64_t, int64_t> spill_offsets_;
};

}  // namespace

std::vector<Tenancy> place_in_arena(Program& program, const std::map<Location, Operand>& operands,
                                    const MemoryOptions& options) {
  return Arena(program, operands, options).place();
}

}  // namespace heddle::driver
