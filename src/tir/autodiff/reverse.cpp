#include <algorithm>

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/analyzer.h"
#include "tir/autodiff/activity.h"
#include "tir/autodiff/derivatives.h"
#include "tir/autodiff/tape.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

struct Sweeps {
  Body forward;
  Body reverse;
};

Stmt assign(const Expr& target, const Expr& value) { return Store{{{target, cast(target->dtype, value)}}}; }

/// The reverse of one store or atomic, in three parts: its targets' adjoints are read, passed on, and
/// cleared. Where passing them on could change them, they are first moved to scalars.
class Reversal {
 public:
  explicit Reversal(bool needs_scalars) : needs_scalars_(needs_scalars) {}

  Expr take(const Expr& adjoint, bool clears) {
    Expr seed = adjoint;
    if (needs_scalars_) {
      seed = scalars_.emplace_back("seed", adjoint->dtype, Shape{})(Indices{});
      takes_.push_back(assign(seed, adjoint));
    }
    if (clears) (needs_scalars_ ? takes_ : clears_).push_back(assign(adjoint, 0));
    return seed;
  }

  void pass_on(Stmt stmt) { passes_.push_back(std::move(stmt)); }

  Body finish() const {
    Body body = concatenate(takes_, passes_, clears_);
    for (const Buffer& scalar : scalars_) body = {Allocate{scalar, std::move(body)}};
    return body;
  }

 private:
  bool needs_scalars_;
  std::vector<Buffer> scalars_;
  Body takes_;
  Body passes_;
  Body clears_;
};

/// Runs the function while filling the tape, and then undoes its statements from last to first.
class ReverseMode {
 public:
  ReverseMode(const Func& primal, const Differentiation& what)
      : primal_(primal), activity_(primal, what), accesses_(primal), names_(names_beside(primal)) {
    require_differentiable(primal, what, activity_, accesses_, Mode::reverse);
    for (const size_t output : what.of)
      result_.inputs.push_back(cotangents_[primal.outputs[output]] =
                                   like(primal.outputs[output], "_cotangent"));
    for (const size_t input : what.wrt) add_gradient(primal.inputs[input]);

    auto [forward, reverse] = sweep(primal.body);
    std::vector<Buffer> outermost = primal.inputs;
    for (const Buffer& buffer : concatenate(primal.outputs, primal.temporaries))
      push_unique(outermost, buffer);
    for (const Buffer& buffer : outermost) start_shadow(buffer, forward, reverse);
    result_.body = concatenate(forward, reverse, epilogue_);
    result_.temporaries = concatenate(result_.temporaries, tape_.buffers());
  }

  Func take() { return std::move(result_); }

 private:
  Buffer like(const Buffer& buffer, const std::string& suffix, std::optional<DType> dtype = std::nullopt) {
    return {names_.fresh(buffer.name() + suffix), dtype.value_or(buffer.dtype()), buffer.shape()};
  }

  /// Sums of 16-bit floats accumulate in float32.
  Buffer shadow_of(const Buffer& buffer) {
    if (!shadows_.contains(buffer))
      shadows_[buffer] = like(buffer, "_adjoint", is_half(buffer.dtype()) ? DType::f32 : buffer.dtype());
    return shadows_.at(buffer);
  }

  void add_gradient(const Buffer& input) {
    const Buffer gradient = result_.outputs.emplace_back(like(input, "_grad"));
    if (!is_half(input.dtype())) {
      shadows_[input] = gradient;
      return;
    }
    const Buffer sum = shadow_of(input);
    epilogue_.push_back(
        fill(gradient, LoopKind::parallel, [&](const Indices& i) { return cast(input.dtype(), sum(i)); }));
  }

  void start_shadow(const Buffer& buffer, Body& forward, Body& reverse) {
    if (!shadows_.contains(buffer)) return;
    const Buffer shadow = shadows_.at(buffer);
    if (!contains(result_.outputs, shadow)) result_.temporaries.push_back(shadow);
    if (!cotangents_.contains(buffer)) {
      forward.push_back(fill_with_zeros(shadow));
      return;
    }
    const auto cotangent = [&](const Indices& i) { return cast(shadow.dtype(), cotangents_.at(buffer)(i)); };
    forward.push_back(fill(shadow, LoopKind::parallel, cotangent));
    // This may leave the copy dead.
    if (count_writes(reverse, shadow) == 0) rewrite_accesses(reverse, shadow, cotangent);
  }

  bool has_shadow(const Expr& element) const { return activity_.has_shadow(element->buffer); }
  Expr shadow(const Expr& element) { return shadow_of(element->buffer)(element->operands); }
  IsActive is_active() const {
    return [this](const Expr& load) { return has_shadow(load); };
  }

  Sweeps sweep(const Body& body) {
    Sweeps all;
    for (const Stmt& stmt : body) {
      Sweeps one = sweep(stmt);
      std::ranges::move(one.forward, std::back_inserter(all.forward));
      std::move(one.reverse.rbegin(), one.reverse.rend(), std::back_inserter(all.reverse));
    }
    std::ranges::reverse(all.reverse);
    return all;
  }

  Sweeps sweep(const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) return sweep(stmt, *loop);
    if (const auto* branch = stmt.as<If>()) return sweep(stmt, *branch);
    if (const auto* allocate = stmt.as<Allocate>()) return sweep(stmt, *allocate);
    Body reverse{stmt};  // A barrier is its own mirror image.
    if (const auto* store = stmt.as<Store>()) reverse = undo(stmt, *store);
    if (const auto* atomic = stmt.as<Atomic>()) reverse = undo(stmt, *atomic);
    Body saves = tape_.record(stmt, reverse);
    return {concatenate(std::move(saves), {stmt}), std::move(reverse)};
  }

  Sweeps sweep(const Stmt& stmt, const For& loop) {
    auto [forward, reverse] = sweep(loop.body);
    const For primal{.var = loop.var, .extent = loop.extent, .kind = loop.kind, .body = std::move(forward)};
    if (reverse.empty()) return {{primal}, {}};
    For undone{.var = loop.var, .extent = loop.extent, .kind = loop.kind, .body = std::move(reverse)};
    Body saves = tape_.record(stmt, undone.extent);
    if (loop.kind == LoopKind::serial)
      substitute(undone.body, {{loop.var, simplify(undone.extent - 1) - loop.var}});
    return {concatenate(std::move(saves), {primal}), {std::move(undone)}};
  }

  Sweeps sweep(const Stmt& stmt, const If& branch) {
    Sweeps taken = sweep(branch.then_body);
    Sweeps other = sweep(branch.else_body);
    const If primal{branch.condition, std::move(taken.forward), std::move(other.forward)};
    if (taken.reverse.empty() && other.reverse.empty()) return {{primal}, {}};
    If undone{branch.condition, std::move(taken.reverse), std::move(other.reverse)};
    Body saves = tape_.record(stmt, undone.condition);
    return {concatenate(std::move(saves), {primal}), {std::move(undone)}};
  }

  Sweeps sweep(const Stmt& stmt, const Allocate& allocate) {
    tape_.enter(allocate);
    auto [forward, reverse] = sweep(allocate.body);
    if (activity_.has_shadow(allocate.buffer)) {
      const Buffer shadow = shadow_of(allocate.buffer);
      const Stmt clear = fill_with_zeros(shadow, kind_for_fill(accesses_.site_of(stmt).loops));
      reverse = {Allocate{shadow, concatenate({clear}, reverse)}};
    }
    return {{Allocate{allocate.buffer, std::move(forward)}}, std::move(reverse)};
  }

  /// A store passes its target's adjoint to the value, and clears it: the old contents no longer count.
  Body undo(const Stmt& stmt, const Store& store) {
    std::vector<Assignment> active = store.assignments;
    std::erase_if(active, [&](const Assignment& one) { return !has_shadow(one.target); });
    if (active.empty()) return {};
    if (const auto& [target, value] = active[0];
        active.size() == 1 && !reads_another_name_for(stmt, value, target))
      return undo_in_place(stmt, target, value);
    Reversal reversal(true);
    std::ranges::reverse(active);
    for (const auto& [target, value] : active)
      pass_back(stmt, value, reversal.take(shadow(target), true), reversal);
    return reversal.finish();
  }

  bool reads_another_name_for(const Stmt& stmt, const Expr& value, const Expr& target) const {
    return std::ranges::any_of(active_leaves(value, is_active()), [&](const Expr& load) {
      return load != target && accesses_.may_alias(stmt, load, target);
    });
  }

  /// What goes back to the target itself replaces its adjoint, so `y += x` leaves that of `y` alone.
  Body undo_in_place(const Stmt& stmt, const Expr& target, const Expr& value) {
    const Expr cell = shadow(target);
    Body body;
    Expr left;
    for (const Adjoint& adjoint : adjoints_of(value, cast(value->dtype, cell), is_active())) {
      if (adjoint.leaf != target) {
        body.push_back(accumulate(stmt, adjoint));
        continue;
      }
      const Expr share = guarded(adjoint.guards, adjoint.value);
      left = left.defined() ? left + share : share;
    }
    if (left == cast(value->dtype, cell) || !accesses_.may_be_set_before(stmt, target)) return body;
    return concatenate(std::move(body), {assign(cell, left.defined() ? left : 0)});
  }

  /// The old contents still count, so the cell's adjoint is read and not cleared. The result's adjoint joins
  /// it afterwards, since the result does not depend on this value.
  Body undo(const Stmt& stmt, const Atomic& atomic) {
    const bool has_result = atomic.result && has_shadow(*atomic.result);
    if (!has_shadow(atomic.target)) return has_result ? Body{assign(shadow(*atomic.result), 0)} : Body{};

    std::vector<Expr> elements = concatenate(targets_of(stmt), active_leaves(atomic.value, is_active()));
    const auto has_twin = [&](const Expr& target) {
      return std::ranges::count_if(elements,
                                   [&](const Expr& other) { return other->buffer == target->buffer; }) > 1;
    };
    Reversal reversal(std::ranges::any_of(targets_of(stmt), has_twin));
    const Expr cell = shadow(atomic.target);
    const Expr of_result = has_result ? reversal.take(shadow(*atomic.result), true) : Expr();
    pass_back(stmt, atomic.value, reversal.take(cell, false), reversal);
    if (has_result)
      reversal.pass_on(Atomic{cell, of_result, AtomicOp::add, {}, atomic.order, atomic.alignment});
    return reversal.finish();
  }

  void pass_back(const Stmt& stmt, const Expr& value, const Expr& seed, Reversal& reversal) {
    for (const Adjoint& adjoint : adjoints_of(value, cast(value->dtype, seed), is_active()))
      reversal.pass_on(accumulate(stmt, adjoint));
  }

  /// Threads that read one element all add to its adjoint.
  Stmt accumulate(const Stmt& stmt, const Adjoint& adjoint) {
    const Expr cell = shadow(adjoint.leaf);
    const Expr term = cast(cell->dtype, adjoint.value);
    const bool is_shared = accesses_.loop_sharing_read(stmt, adjoint.leaf) != nullptr;
    Stmt add = is_shared ? Stmt(Atomic{cell, term}) : assign(cell, cell + term);
    for (size_t i = adjoint.guards.size(); i-- > 0;) add = If{adjoint.guards[i], {add}};
    return add;
  }

  const Func& primal_;
  BufferActivity activity_;
  Accesses accesses_;
  NameSupply names_;
  Tape tape_{accesses_, names_};
  BufferMap shadows_;
  BufferMap cotangents_;
  Body epilogue_;
  Func result_{.name = primal_.name + "_vjp",
               .dims = primal_.dims,
               .inputs = primal_.inputs,
               .temporaries = primal_.temporaries};
};

}  // namespace

Func vjp(const Func& func, const Differentiation& what) {
  const Func primal = prepare_primal(func, what);
  return finish_derivative(ReverseMode(primal, what).take(), primal, what);
}

}  // namespace heddle::tir
