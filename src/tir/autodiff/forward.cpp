#include "support/containers.h"
#include "tir/autodiff/activity.h"
#include "tir/autodiff/derivatives.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// Each write to an active buffer is preceded by the same write to its shadow.
class ForwardMode {
 public:
  ForwardMode(const Func& primal, const Differentiation& what)
      : activity_(primal, what),
        names_(names_beside(primal)),
        result_{.name = primal.name + "_jvp",
                .dims = primal.dims,
                .inputs = primal.inputs,
                .temporaries = primal.temporaries} {
    require_differentiable(primal, what, activity_, Accesses(primal), Mode::forward);
    for (const size_t input : what.wrt) result_.inputs.push_back(shadow_of(primal.inputs[input]));
    for (const size_t output : what.of)
      add_output(primal.outputs[output], contains(primal.inputs, primal.outputs[output]));
    for (const Buffer& buffer : concatenate(primal.outputs, primal.temporaries)) {
      if (activity_.has_shadow(buffer) && !shadows_.contains(buffer))
        result_.temporaries.push_back(shadow_of(buffer));
    }
    result_.body = concatenate(result_.body, differentiate(primal.body));
  }

  Func take() { return std::move(result_); }

 private:
  Buffer shadow_of(const Buffer& buffer) {
    if (!shadows_.contains(buffer))
      shadows_[buffer] = Buffer(names_.fresh(buffer.name() + "_tangent"), buffer.dtype(), buffer.shape());
    return shadows_.at(buffer);
  }

  void add_output(const Buffer& output, bool is_in_place) {
    const Buffer shadow = shadow_of(output);
    result_.outputs.push_back(shadow);
    if (!contains(result_.inputs, shadow) && (is_in_place || !activity_.has_shadow(output)))
      result_.body.push_back(fill_with_zeros(shadow));
  }

  bool has_shadow(const Expr& element) const { return activity_.has_shadow(element->buffer); }
  Expr shadow(const Expr& element) { return shadow_of(element->buffer)(element->operands); }

  Expr tangent(const Expr& value) {
    const Expr found =
        tangent_of(value, [&](const Expr& load) { return has_shadow(load) ? shadow(load) : Expr(); });
    return found.defined() ? found : int_constant(value->dtype, 0);
  }

  Body differentiate(Body body) {
    Body result;
    for (Stmt& stmt : body) {
      for (Body* inner : bodies_of(stmt)) *inner = differentiate(std::move(*inner));
      if (const auto* store = stmt.as<Store>()) mirror(*store, result);
      if (const auto* atomic = stmt.as<Atomic>()) mirror(*atomic, result);
      if (auto* allocate = stmt.as<Allocate>(); allocate != nullptr && activity_.has_shadow(allocate->buffer))
        allocate->body = {Allocate{shadow_of(allocate->buffer), std::move(allocate->body)}};
      result.push_back(std::move(stmt));
    }
    return result;
  }

  void mirror(const Store& store, Body& body) {
    Store twin;
    for (const auto& [target, value] : store.assignments) {
      if (!has_shadow(target)) continue;
      const Assignment change{shadow(target), tangent(value)};
      if (change.target != change.value || store.assignments.size() > 1) twin.assignments.push_back(change);
    }
    if (!twin.assignments.empty()) body.emplace_back(std::move(twin));
  }

  void mirror(const Atomic& atomic, Body& body) {
    const auto result =
        atomic.result && has_shadow(*atomic.result) ? std::optional(shadow(*atomic.result)) : std::nullopt;
    if (has_shadow(atomic.target)) {
      body.emplace_back(Atomic{shadow(atomic.target), tangent(atomic.value), atomic.op, result, atomic.order,
                               atomic.alignment});
    } else if (result) {
      body.emplace_back(Store{{{*result, int_constant(atomic.target->dtype, 0)}}});
    }
  }

  BufferActivity activity_;
  NameSupply names_;
  BufferMap shadows_;
  Func result_;
};

}  // namespace

Func jvp(const Func& func, const Differentiation& what) {
  const Func primal = prepare_primal(func, what);
  return finish_derivative(ForwardMode(primal, what).take(), primal, what);
}

}  // namespace heddle::tir
