#include "schedule/lowering/gpu_ownership.h"

#include <set>

#include "schedule/warps.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

std::optional<Owner> as_owner(const For& digit, const Region& region, const std::vector<Use>& uses) {
  std::optional<Owner> owner;
  for (const Use& use : uses) {
    const auto same = std::ranges::find_if(use.loops, [&](const For* loop) {
      return is_digit_loop(*loop) && loop->digit_stride == digit.digit_stride && loop->extent == digit.extent;
    });
    if (same == use.loops.end()) return std::nullopt;
    const Var& var = (*same)->var;
    for (size_t axis = 0; !owner && axis < region.size(); ++axis) {
      const auto run = is_index(use.indices[axis]) ? stride_of(use.indices[axis], var) : std::nullopt;
      if (run > 0) owner = Owner{axis, *run, digit.extent.int_value()};
    }
    if (!owner) return std::nullopt;
    const Expr index = use.indices[owner->axis] - region[owner->axis].min;
    if (!Analyzer(to_axes(use.loops))
             .can_prove(eq(floor_mod(floor_div(index, owner->run), owner->lanes), var)))
      return std::nullopt;
  }
  return owner;
}

}  // namespace

bool each_thread_keeps_to_itself(const std::vector<Access>& accesses, const Axis& thread) {
  Indices owner;
  for (size_t axis = 0; axis < accesses[0].indices.size(); ++axis) {
    const Expr& index = accesses[0].indices[axis];
    const auto agrees = [&](const Access& access) {
      const auto varies = [&](const Axis& loop) { return loop.var != thread.var && uses(index, loop.var); };
      return access.indices[axis] == index && std::ranges::none_of(access.loops, varies);
    };
    if (!is_index(index) || !std::ranges::all_of(accesses, agrees)) continue;
    Linear own(index);
    std::erase_if(own.terms, [&](const Linear::Term& term) { return !uses(term.atom, thread.var); });
    owner.push_back(own.to_expr());
  }
  std::set<std::vector<int64_t>> places;
  for (int64_t i = 0; i < thread.extent.int_value(); ++i) {
    const auto place = constant_sizes(substitute(owner, {{thread.var, i}}));
    if (!place || !places.insert(*place).second) return false;
  }
  return true;
}

std::optional<std::vector<Owner>> owners_of(const Region& region, const std::vector<Use>& uses,
                                            size_t depth) {
  std::set<std::pair<int64_t, int64_t>> seen;
  std::vector<Owner> owners;
  for (const Use& use : uses) {
    for (const For* loop : std::span(use.loops).subspan(depth)) {
      if (!use.writes || !is_digit_loop(*loop) ||
          !seen.emplace(loop->digit_stride, digit_period(*loop)).second)
        continue;
      const auto owner = as_owner(*loop, region, uses);
      if (!owner) return std::nullopt;
      for (const Owner& other : owners) {
        const bool are_apart = other.axis != owner->axis || other.run % (owner->run * owner->lanes) == 0 ||
                               owner->run % (other.run * other.lanes) == 0;
        if (!are_apart) return std::nullopt;
      }
      owners.push_back(*owner);
    }
  }
  std::ranges::stable_sort(owners, std::greater(), &Owner::run);
  return owners;
}

void drop_idle_threads(Access& access, const Expr& guard, const Var& thread) {
  const auto loop = std::ranges::find(access.loops, thread, &Axis::var);
  Analyzer known(std::span(&*loop, 1));
  known.assume(guard);
  loop->extent = known.bounds(thread).max + 1;
}

void drop_idle_turns(Access& access, const Expr& guard) {
  const Analyzer known(access.loops);
  for (const Expr& condition : conjuncts(guard)) {
    if (condition->op != Op::lt || !is_index(condition->operands[0]) || condition->operands[1].as_int() < 1)
      continue;
    const Expr& position = condition->operands[0];
    if (position->op != Op::add || known.bounds(position).min < 0) continue;
    const Linear sum(position);
    const auto is_inner = [&](const Linear::Term& term) {
      return contains(vars_of(access.loops), term.atom);
    };
    if (!std::ranges::all_of(sum.terms, is_inner)) continue;
    access.loops.push_back({make_var("position"), condition->operands[1]});
    access.indices = substitute(access.indices, {{position, access.loops.back().var}});
  }
}

}  // namespace heddle::schedule
