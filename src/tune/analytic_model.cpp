#include "tune/analytic_model.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/extents.h"
#include "tir/rewrite.h"

namespace heddle::tuning {

using namespace tir;

namespace {

// Roughly true of every recent core, and the learned model makes up for the rest.
constexpr double operations_per_cycle = 2;
constexpr double loads_per_cycle = 2;
constexpr double l2_bytes_per_cycle = 48;
constexpr double memory_bytes_per_cycle = 16;
constexpr double cycles_per_task = 30;
constexpr double threads_at_once = 64;  // In a multiprocessor.

double size_of_extent(const Expr& extent) {
  return static_cast<double>(std::clamp<int64_t>(typical_value(extent), 1, INT32_MAX));
}

/// A load or a target, and which of the loops around it move it.
struct Access {
  double element_bytes;
  double elements;
  std::vector<bool> moves;
};

/// One block within its loops.
class Nest {
 public:
  Nest(const Block& block, const std::vector<const For*>& loops)
      : block_(block),
        loops_(loops),
        extents_(map_to_vector(loops, [](const For* loop) { return size_of_extent(loop->extent); })) {
    for (const Assignment& assignment : block.assignments) targets_.push_back(describe(assignment.target));
    for (const Expr& load : loads_in(block)) loads_.push_back(describe(load));
  }

  Demands demands(const Target& target, int workers) const {
    const auto is = [&](LoopKind kind) { return [this, kind](size_t i) { return loops_[i]->kind == kind; }; };
    const auto is_task = [&](size_t i) { return is(LoopKind::parallel)(i) || is(LoopKind::blocks)(i); };
    const double lanes = product(is(LoopKind::vectorized));
    const double tile = product(is(LoopKind::unrolled));
    const double vectors =
        target.is_gpu() ? lanes : std::ceil(lanes * targets_[0].element_bytes / target.vector_bytes);
    const auto registers_for = [&](const std::vector<Access>& accesses) {
      double count = 0;
      for (const Access& access : accesses) {
        const auto moves = [&](LoopKind kind) {
          return product([&](size_t i) { return is(kind)(i) && access.moves[i]; });
        };
        count += moves(LoopKind::unrolled) * (moves(LoopKind::vectorized) > 1 ? vectors : 1);
      }
      return count;
    };

    Demands d{.l1_traffic = traffic(target.is_gpu() ? target.shared_bytes : target.l1_bytes),
              .l2_traffic = traffic(target.l2_bytes),
              .points = product([](size_t) { return true; }),
              .code_size = tile * vectors,
              .tasks = product(is_task),
              .threads = product([&](size_t i) { return loops_[i]->kind > LoopKind::blocks; }),
              .accumulators = registers_for(targets_),
              .inner_trips = inner_trips()};
    const double operations = tile * vectors * operations_per_point();
    const double spills =
        block_.combiner && !target.is_gpu() ? std::max(d.accumulators + 2 - target.vector_registers, 0.0) : 0;
    const double loads = registers_for(loads_) + 2 * spills + (block_.combiner ? 0 : d.accumulators);
    const double waits =
        block_.combiner ? tile * vectors * target.multiply_adds_in_flight / d.accumulators : 0;
    const double step = std::max({operations / operations_per_cycle, loads / loads_per_cycle,
                                  target.is_gpu() ? 0 : waits / operations_per_cycle}) +
                        0.1 * loads + 0.5;
    d.loads_per_operation = loads / operations;
    d.issue_cycles = step * d.points / (tile * lanes * std::min(d.threads, threads_at_once));

    const double busy_workers = d.tasks / std::ceil(d.tasks / workers);
    const double transfers = d.l1_traffic / l2_bytes_per_cycle + d.l2_traffic / memory_bytes_per_cycle;
    d.cycles = (std::max(d.issue_cycles, transfers) + 0.25 * std::min(d.issue_cycles, transfers) +
                cycles_per_task * d.tasks) /
               busy_workers;
    return d;
  }

 private:
  Access describe(const Expr& access) const {
    double elements = 1;
    for (const Expr& extent : access->buffer.shape()) elements *= size_of_extent(extent);
    std::vector<Expr> bindings;
    for (const Iter& iter : block_.iters) {
      if (uses(access, iter.var)) bindings.push_back(iter.binding);
    }
    return {
        static_cast<double>(size_of(access->dtype)), elements, map_to_vector(loops_, [&](const For* loop) {
          return std::ranges::any_of(bindings, [&](const Expr& binding) { return uses(binding, loop->var); });
        })};
  }

  template <class Predicate>
  double product(const Predicate& counts) const {
    double result = 1;
    for (size_t i = 0; i < extents_.size(); ++i) result *= counts(i) ? extents_[i] : 1;
    return result;
  }

  /// A product and the sum that takes it are one.
  double operations_per_point() const {
    double count = 0;
    for (const Assignment& assignment : block_.assignments) {
      visit(assignment.value, [&](const Expr& part) {
        if (is_float(part->dtype) && part->op > Op::load) count += is_float_function(part->op) ? 10 : 1;
      });
    }
    return std::max(count, 1.0);
  }

  double inner_trips() const {
    for (size_t i = loops_.size(); i-- > 0;) {
      if (loops_[i]->kind == LoopKind::serial && extents_[i] > 1) return extents_[i];
    }
    return 1;
  }

  /// The bytes that the loops from `level` inwards touch.
  double footprint(const Access& access, size_t level) const {
    return access.element_bytes *
           std::min(access.elements, product([&](size_t i) { return i >= level && access.moves[i]; }));
  }

  /// What fits in the cache is fetched once for each iteration of the loops outside it, except that it stays
  /// across those just outside that do not move it.
  double traffic(int64_t cache_bytes) const {
    const std::vector<Access> accesses = concatenate(targets_, loads_);
    size_t level = 0;
    for (; level < loops_.size(); ++level) {
      double bytes = 0;
      for (const Access& access : accesses) bytes += footprint(access, level);
      if (bytes <= static_cast<double>(cache_bytes)) break;
    }
    double bytes = 0;
    for (const Access& access : accesses) {
      const size_t outside = level > 0 && !access.moves[level - 1] ? level - 1 : level;
      bytes += footprint(access, level) * product([&](size_t i) { return i < outside; });
    }
    return bytes;
  }

  const Block& block_;
  const std::vector<const For*>& loops_;
  std::vector<double> extents_;
  std::vector<Access> targets_;
  std::vector<Access> loads_;
};

void collect(const Body& body, std::vector<const For*>& loops, const std::function<void(const Nest&)>& take) {
  for (const Stmt& stmt : body) {
    if (const auto* block = stmt.as<Block>()) take(Nest(*block, loops));
    if (const auto* loop = stmt.as<For>()) {
      loops.push_back(loop);
      collect(loop->body, loops, take);
      loops.pop_back();
    }
  }
}

constexpr auto summed =
    std::to_array<std::pair<const char*, double Demands::*>>({{"cycles", &Demands::cycles},
                                                              {"issue", &Demands::issue_cycles},
                                                              {"l1", &Demands::l1_traffic},
                                                              {"l2", &Demands::l2_traffic},
                                                              {"points", &Demands::points},
                                                              {"code", &Demands::code_size},
                                                              {"prefetches", &Demands::prefetches}});
constexpr auto of_main_block =
    std::to_array<std::pair<const char*, double Demands::*>>({{"tasks", &Demands::tasks},
                                                              {"threads", &Demands::threads},
                                                              {"accumulators", &Demands::accumulators},
                                                              {"loads", &Demands::loads_per_operation},
                                                              {"trips", &Demands::inner_trips}});

}  // namespace

Demands demands_of(const Func& scheduled, const Target& target, int workers) {
  Demands total;
  double longest = 0;
  std::vector<const For*> loops;
  collect(scheduled.body, loops, [&](const Nest& nest) {
    const Demands part = nest.demands(target, workers);
    for (const auto& [name, field] : summed) total.*field += part.*field;
    if (part.cycles <= longest) return;
    longest = part.cycles;
    for (const auto& [name, field] : of_main_block) total.*field = part.*field;
  });
  walk(scheduled.body, [&](const Stmt& stmt) { total.prefetches += stmt.as<Prefetch>() != nullptr ? 1 : 0; });
  return total;
}

Features features_of(const schedule::Schedule& candidate, const Demands& demands, const Demands& of_default) {
  Features features;
  // Like a logarithm, but defined for 0. Three places keep the database small.
  const auto scaled = [](double number) { return std::asinh(number); };
  const auto add = [&](const std::string& name, double value, double default_value) {
    features[name] = std::round(1e3 * scaled(value)) / 1e3;
    features[name + "/default"] = std::round(1e3 * (scaled(value) - scaled(default_value))) / 1e3;
  };
  for (const auto& [name, field] : summed) add(name, demands.*field, of_default.*field);
  for (const auto& [name, field] : of_main_block) add(name, demands.*field, of_default.*field);
  add("intensity", demands.points / (demands.l2_traffic + 1),
      of_default.points / (of_default.l2_traffic + 1));
  for (const schedule::Parameter& parameter : candidate.parameters())
    add("$" + parameter.name, static_cast<double>(parameter.value),
        static_cast<double>(parameter.default_value));
  return features;
}

double analytic_log_ratio(const Features& features) {
  const auto found = features.find("cycles/default");
  return found == features.end() ? 0 : found->second;
}

}  // namespace heddle::tuning
