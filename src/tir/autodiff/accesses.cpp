#include "tir/autodiff/accesses.h"

#include <algorithm>

#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/barriers.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

bool reads_memory(const Expr& expr) { return !loads_in(expr).empty(); }

size_t common_depth(const StmtSite& a, const StmtSite& b) {
  return std::ranges::mismatch(a.loops, b.loops).in1 - a.loops.begin();
}

/// In one iteration of the loop at `depth`.
bool may_precede(const StmtSite& a, const StmtSite& b, size_t depth) {
  return common_depth(a, b) > depth + (a.position < b.position ? 0 : 1);
}

/// Tries to prove that two runs of statements name different elements. The first keeps its loop variables,
/// and the second has its own from some depth on.
class Separator {
 public:
  Separator(const StmtSite& first, const StmtSite& second, size_t depth,
            const std::unordered_set<Buffer>& written)
      : written_(written), conditions_(first.conditions) {
    for (const For* loop : first.loops) known_.bind(loop->var, extent_of(*loop));
    for (const For* loop : std::span(second.loops).subspan(depth)) {
      const Expr extent = substitute(extent_of(*loop), twins_);
      known_.bind(twins_[loop->var] = make_var(loop->var->name + "_twin"), extent);
    }
    conditions_ = concatenate(conditions_, substitute(second.conditions, twins_));
  }

  /// Declares that the second runs in a later iteration of that loop.
  void order_by(const For& loop) {
    const Var gap = make_var("gap");
    const Var twin = twins_.at(loop.var);
    known_.bind(gap, extent_of(loop) - 1);
    later_[twin] = loop.var + 1 + gap;
    conditions_.push_back(twin < extent_of(loop));
  }

  bool separates(const Expr& first, const Expr& second) {
    const auto pairs = features(as_index_math(first->operands),
                                as_index_math(substitute(second->operands, twins_)), first->buffer.shape());
    for (const Expr& condition : substitute(conditions_, later_)) {
      if (known_.can_prove(!condition)) return true;
      known_.assume(condition);
    }
    return std::ranges::any_of(pairs, [&](const auto& pair) {
      return known_.can_prove(ne(pair.first, substitute(pair.second, later_)));
    });
  }

 private:
  Expr extent_of(const For& loop) const {
    return reads_memory(loop.extent) ? known_.bounds(loop.extent).max : loop.extent;
  }

  /// Data become variables: the same one for the same element of a buffer that never changes.
  Indices as_index_math(const Indices& indices) {
    const ExprMap hide_data = [&](const Expr& part) {
      if (part->op == Op::checked_index) return part->operands[0];
      if (part->dtype != DType::i64 || !part->reads_data) return part;
      const auto changes = [&](const Expr& load) { return written_.contains(load->buffer); };
      if (std::ranges::any_of(loads_in(part), changes)) return make_var("data");
      return data_.try_emplace(part, make_var("data")).first->second;
    };
    return known_.simplify(
        map_to_vector(indices, [&](const Expr& index) { return rewrite(index, hide_data); }));
  }

  /// Numbers that are equal if the elements are. A remainder tells `k * 64 + t` apart by `t`, and the flat
  /// position tells `[i // 4, i % 4]` apart by `i`.
  std::vector<std::pair<Expr, Expr>> features(Indices a, Indices b, const Shape& shape) const {
    std::vector<std::pair<Expr, Expr>> pairs;
    const auto add = [&](const Expr& x, const Expr& y) {
      pairs.emplace_back(known_.simplify(x), known_.simplify(y));
    };
    if (shape.size() > 1) add(flatten_indices(a, shape), flatten_indices(b, shape));
    for (size_t axis = 0; axis < a.size(); ++axis) {
      pairs.emplace_back(a[axis], b[axis]);
      visit(a[axis], [&](const Expr& part) {
        if (part->op != Op::mul) return;
        for (const Expr& stride : part->operands) add(floor_mod(a[axis], stride), floor_mod(b[axis], stride));
      });
    }
    return pairs;
  }

  const std::unordered_set<Buffer>& written_;
  std::vector<Expr> conditions_;
  Analyzer known_;
  Substitution twins_;
  Substitution later_;
  Substitution data_;
};

}  // namespace

size_t count_writes(const Body& body, const Buffer& buffer) {
  size_t count = 0;
  walk(body, [&](const Stmt& stmt) {
    for (const Expr& target : targets_of(stmt)) count += target->buffer == buffer ? 1 : 0;
  });
  return count;
}

Accesses::Accesses(const Func& func) : inputs_(func.inputs) {
  StmtSite site;
  collect(func.body, site, 0);
}

void Accesses::collect(const Body& body, StmtSite& site, size_t branch_depth) {
  for (const Stmt& stmt : body) {
    site.position = sites_.size();
    site.atomic = stmt.as<Atomic>();
    const StmtSite* here = &(sites_[&stmt] = site);
    if (here->atomic != nullptr) atomics_.push_back(here);
    for (const Expr& load : reads_of(stmt)) uses_[load->buffer].reads.push_back({here, load});
    for (const Expr& target : targets_of(stmt)) {
      uses_[target->buffer].writes.push_back({here, target});
      written_.insert(target->buffer);
    }
    collect_inside(stmt, site, branch_depth);
  }
}

/// A barrier may be skipped, for all that the loops outside `branch_depth` know.
void Accesses::collect_inside(const Stmt& stmt, StmtSite& site, size_t branch_depth) {
  if (stmt.as<Barrier>() != nullptr) {
    for (size_t end = site.loops.size(); end > branch_depth && meets_at_barriers(site.loops[end - 1]->kind);
         --end)
      ++site.phases[end - 1];
    for (size_t end = site.loops.size(); end > 0 && site.loops[end - 1]->kind != LoopKind::blocks; --end)
      site.stretches[end - 1] = earlier_stretch_.emplace_back(earlier_stretch_.size());
  } else if (const auto* allocate = stmt.as<Allocate>()) {
    uses_[allocate->buffer].allocation_depth = site.loops.size();
    collect(allocate->body, site, branch_depth);
  } else if (const auto* loop = stmt.as<For>()) {
    const StmtSite start = site;
    site.loops.push_back(loop);
    site.phases.push_back(0);
    site.stretches.push_back(0);
    collect(loop->body, site, branch_depth);
    site.loops.pop_back();
    site.phases.pop_back();
    site.stretches.pop_back();
    if (loop->kind == LoopKind::serial) {
      join_stretches(start, site);
      site.stretches = start.stretches;
    }
  } else if (const auto* branch = stmt.as<If>()) {
    for (const auto& [condition, body] :
         {std::pair{branch->condition, &branch->then_body}, {!branch->condition, &branch->else_body}}) {
      StmtSite inside = site;
      std::ranges::remove_copy_if(conjuncts(condition), std::back_inserter(inside.conditions), reads_memory);
      collect(*body, inside, site.loops.size());
      join_stretches(site, inside);
    }
  }
}

/// A body that may be skipped or repeated ends in the stretch that it starts in.
void Accesses::join_stretches(const StmtSite& start, const StmtSite& end) {
  for (size_t i = 0; i < start.stretches.size(); ++i) {
    if (end.stretches[i] != start.stretches[i]) earlier_stretch_[end.stretches[i]] = start.stretches[i];
  }
}

bool Accesses::may_run_at_once(const StmtSite& a, const StmtSite& b, size_t depth) const {
  const auto first_of = [&](size_t stretch) {
    while (earlier_stretch_[stretch] != stretch) stretch = earlier_stretch_[stretch];
    return stretch;
  };
  return a.loops[depth]->kind != LoopKind::serial &&
         first_of(a.stretches[depth]) == first_of(b.stretches[depth]);
}

/// Those of the loops around both in which the buffer outlives an iteration.
std::vector<size_t> Accesses::depths_around(const Use& a, const Use& b) const {
  std::vector<size_t> depths;
  const size_t outermost = uses_.at(a.element->buffer).allocation_depth.value_or(0);
  for (size_t depth = outermost; depth < common_depth(*a.site, *b.site); ++depth) depths.push_back(depth);
  return depths;
}

/// In one iteration of the loops outside `depth`, and if `is_later`, with the second in a later one of the
/// loop there.
bool Accesses::may_meet(const Use& first, const Use& second, size_t depth, bool is_later) const {
  Separator separator(*first.site, *second.site, depth, written_);
  if (is_later) separator.order_by(*first.site->loops[depth]);
  return !separator.separates(first.element, second.element);
}

bool Accesses::may_follow(const Use& first, const Use& second) const {
  if (second.site->position >= first.site->position &&
      may_meet(first, second, common_depth(*first.site, *second.site), false))
    return true;
  return may_follow_from_another_iteration(first, second);
}

bool Accesses::may_follow_from_another_iteration(const Use& first, const Use& second) const {
  return std::ranges::any_of(depths_around(first, second), [&](size_t depth) {
    if (first.site->loops[depth]->kind == LoopKind::serial) return may_meet(first, second, depth, true);
    return second.site->phases[depth] >= first.site->phases[depth] && may_share(first, second, depth);
  });
}

bool Accesses::may_share(const Use& a, const Use& b, size_t depth) const {
  return may_meet(a, b, depth, true) || may_meet(b, a, depth, true);
}

const For* Accesses::loop_sharing(const Use& use, const std::vector<Use>& others) const {
  for (const Use& other : others) {
    for (const size_t depth : depths_around(use, other)) {
      if (may_run_at_once(*use.site, *other.site, depth) && may_share(use, other, depth))
        return use.site->loops[depth];
    }
  }
  return nullptr;
}

/// Whether a release may follow the first, and the second may follow an acquire whose result it can test.
bool Accesses::may_synchronize(const StmtSite& first, const StmtSite& second, size_t depth) const {
  const auto publishes = [&](const StmtSite* site) {
    return releases(site->atomic->order) && may_precede(first, *site, depth);
  };
  const auto observes = [&](const StmtSite* site) {
    return acquires(site->atomic->order) && site->atomic->result && may_precede(*site, second, depth);
  };
  return std::ranges::any_of(atomics_, publishes) && std::ranges::any_of(atomics_, observes);
}

const For* Accesses::loop_handing_over(const Buffer& buffer) const {
  const auto is_atomic = [](const Use& use) {
    return use.site->atomic != nullptr && use.site->atomic->target == use.element;
  };
  const BufferUses& uses = uses_.at(buffer);
  for (const Use& write : uses.writes) {
    for (const Use& other : concatenate(uses.reads, uses.writes)) {
      if (is_atomic(write) && is_atomic(other) && contains(uses.writes, other)) continue;
      const StmtSite& a = *write.site;
      const StmtSite& b = *other.site;
      for (const size_t depth : depths_around(write, other)) {
        if (may_run_at_once(a, b, depth) && (may_synchronize(a, b, depth) || may_synchronize(b, a, depth)) &&
            may_share(write, other, depth))
          return a.loops[depth];
      }
    }
  }
  return nullptr;
}

bool Accesses::may_change_after(const Stmt& stmt, const Expr& load) const {
  const BufferUses& uses = uses_.at(load->buffer);
  return uses.allocation_depth || std::ranges::any_of(uses.writes, [&](const Use& write) {
           return may_follow(use_at(stmt, load), write);
         });
}

bool Accesses::may_be_set_before(const Stmt& stmt, const Expr& target) const {
  const Use use = use_at(stmt, target);
  const std::vector<Use>& writes = uses_.at(target->buffer).writes;
  return contains(inputs_, target->buffer) || std::ranges::any_of(writes, [&](const Use& write) {
           return write == use ? may_follow_from_another_iteration(use, use) : may_follow(write, use);
         });
}

bool Accesses::may_alias(const Stmt& stmt, const Expr& a, const Expr& b) const {
  return a->buffer == b->buffer &&
         may_meet(use_at(stmt, a), use_at(stmt, b), site_of(stmt).loops.size(), false);
}

const For* Accesses::loop_sharing_read(const Stmt& stmt, const Expr& load) const {
  return loop_sharing(use_at(stmt, load), uses_.at(load->buffer).reads);
}

const For* Accesses::loop_sharing_write(const Stmt& stmt, const Expr& target) const {
  return loop_sharing(use_at(stmt, target), uses_.at(target->buffer).writes);
}

}  // namespace heddle::tir
