#include "relay/sharding/schedule.h"

#include <map>
#include <numeric>
#include <set>

#include "support/containers.h"

namespace heddle::relay::sharding {
namespace {

/// Each round allows all that those before it do.
enum class Round : uint8_t {
  single_uses,   ///< Operations that only rearrange or work element by element, if they share no operand.
  shared_uses,   ///< All of those.
  pass_through,  ///< Every operation along its pass-through factors, and broadcasts only backward.
  all_factors,
  broadcasts_forward,
};

class Propagator {
 public:
  explicit Propagator(Network& network)
      : network_(network), neighbours_(network.shardings.size()), group_of_(network.shardings.size()) {
    // Whatever is queued last is visited first: the earliest user of a value, and after its users its
    // producer.
    for (size_t i = network.operations.size(); i-- > 0;) {
      const Operation& operation = network.operations[i];
      for (size_t k = 0; k < operation.tensors.size(); ++k) {
        std::vector<size_t>& neighbours = neighbours_[operation.tensors[k]];
        neighbours.insert(k < operation.rule.operands.size() ? neighbours.end() : neighbours.begin(), i);
      }
    }
    for (const std::vector<Slot>& group : network.groups) {
      for (const Slot member : group) group_of_[member] = &group;
    }
  }

  void run_rounds() {
    for (const Round round : {Round::single_uses, Round::shared_uses, Round::pass_through, Round::all_factors,
                              Round::broadcasts_forward}) {
      is_settled_.assign(network_.operations.size(), false);
      while (sweep(round)) continue;
    }
  }

 private:
  /// Visits the operations in order, and again when a tensor of theirs changes. Tells whether any did.
  bool sweep(Round round) {
    queue_.resize(network_.operations.size());
    std::iota(queue_.rbegin(), queue_.rend(), 0);
    is_queued_.assign(queue_.size(), true);
    bool has_changed = false;
    while (!queue_.empty()) {
      const size_t next = queue_.back();
      queue_.pop_back();
      if (const auto flow = flow_through(next, round)) has_changed |= visit(next, *flow);
      is_queued_[next] = false;
    }
    return has_changed;
  }

  std::optional<Flow> flow_through(size_t at, Round round) const {
    const Operation& operation = network_.operations[at];
    if (operation.kind == StageKind::other || operation.kind == StageKind::broadcast) {
      if (round < Round::pass_through) return std::nullopt;
      return Flow{
          .only_pass_through = round == Round::pass_through,
          .only_backward = operation.kind == StageKind::broadcast && round < Round::broadcasts_forward};
    }
    const auto operands = std::span(operation.tensors).first(operation.rule.operands.size());
    const auto is_shared = [&](Slot operand) { return network_.uses[operand] > 1; };
    if (round == Round::single_uses && std::ranges::any_of(operands, is_shared)) return std::nullopt;
    return Flow{.is_elementwise = operation.kind == StageKind::elementwise};
  }

  bool visit(size_t at, Flow flow) {
    const Operation& operation = network_.operations[at];
    if (is_settled_[at]) return false;
    const auto shardings = map_to_vector(
        operation.tensors, [&](Slot slot) -> const Sharding* { return &network_.shardings[slot]; });
    const std::vector<std::vector<Axes>> dims = propagate_step(operation.rule, shardings, flow);
    std::vector<size_t> changed;
    for (size_t i = 0; i < dims.size(); ++i) {
      if (!std::ranges::equal(dims[i], shardings[i]->dims, {}, {}, &DimSharding::axes)) changed.push_back(i);
    }
    is_settled_[at] = changed.empty();
    for (const size_t i : changed) update(operation.tensors[i], dims[i]);
    return !changed.empty();
  }

  void update(Slot slot, const std::vector<Axes>& dims) {
    set_axes(slot, dims);
    if (group_of_[slot] == nullptr) return;
    for (const Slot member : *group_of_[slot]) {
      network_.shardings[member] = network_.shardings[slot];
      set_axes(member, dims);
    }
  }

  void set_axes(Slot slot, const std::vector<Axes>& dims) {
    for (size_t dim = 0; dim < dims.size(); ++dim) network_.shardings[slot].dims[dim].axes = dims[dim];
    for (const size_t neighbour : neighbours_[slot]) {
      if (!is_queued_[neighbour]) queue_.push_back(neighbour);
      is_queued_[neighbour] = true;
      is_settled_[neighbour] = false;
    }
  }

  Network& network_;
  std::vector<std::vector<size_t>> neighbours_;  ///< By slot: the operations that produce and use it.
  std::vector<const std::vector<Slot>*> group_of_;
  std::vector<size_t> queue_;
  std::vector<bool> is_queued_;
  std::vector<bool> is_settled_;  ///< Whether another visit in this round would change nothing.
};

/// Until its turn, a dimension is closed and empty, and its axes are kept from the others.
void admit(Sharding& sharding, const Sharding& annotation, int64_t priority) {
  sharding.replicated = annotation.replicated;
  for (size_t i = 0; i < annotation.dims.size(); ++i) {
    const DimSharding& dim = annotation.dims[i];
    if (dim.priority == priority) sharding.dims[i] = dim;
    if (dim.priority <= priority) continue;
    sharding.dims[i] = {.is_open = false};
    append(sharding.replicated, dim.axes);
  }
}

}  // namespace

void propagate(Network& network) {
  std::set<int64_t> priorities{0};
  std::map<Slot, Sharding> deferred;
  for (Slot slot = 0; slot < std::ssize(network.shardings); ++slot) {
    for (const DimSharding& dim : network.shardings[slot].dims) {
      priorities.insert(dim.priority);
      if (dim.priority > 0) deferred[slot] = network.shardings[slot];
    }
  }
  Propagator propagator(network);
  for (const int64_t priority : priorities) {
    for (const auto& [slot, annotation] : deferred) admit(network.shardings[slot], annotation, priority);
    propagator.run_rounds();
  }
}

}  // namespace heddle::relay::sharding
