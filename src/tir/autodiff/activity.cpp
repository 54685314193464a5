#include "tir/autodiff/activity.h"

#include <algorithm>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/printer.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"
#include "tir/syntax.h"
#include "tir/verifier.h"

namespace heddle::tir {
namespace {

struct Flow {
  Buffer from;
  Buffer to;
};

void add_flows(const Expr& value, const Buffer& to, std::vector<Flow>& flows) {
  std::unordered_set<Expr> seen;
  const std::function<void(const Expr&)> follow = [&](const Expr& part) {
    if (part->dtype == DType::boolean || !seen.insert(part).second) return;
    if (part->op == Op::load) {
      flows.push_back({part->buffer, to});
    } else {
      std::ranges::for_each(part->operands, follow);
    }
  };
  follow(value);
}

std::vector<Flow> flows_in(const Body& body) {
  std::vector<Flow> flows;
  walk(body, [&](const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>()) {
      for (const auto& [target, value] : store->assignments) add_flows(value, target->buffer, flows);
    } else if (const auto* atomic = stmt.as<Atomic>()) {
      add_flows(atomic->value, atomic->target->buffer, flows);
      if (atomic->result) flows.push_back({atomic->target->buffer, (*atomic->result)->buffer});
    }
  });
  return flows;
}

void spread(std::unordered_set<Buffer>& reached, const std::vector<Flow>& flows, Buffer Flow::* from,
            Buffer Flow::* to) {
  for (size_t known = 0; known != reached.size();) {
    known = reached.size();
    for (const Flow& flow : flows) {
      if (reached.contains(flow.*from)) reached.insert(flow.*to);
    }
  }
}

void require_differentiable(const Stmt& stmt, const Atomic& atomic, const BufferActivity& activity,
                            const Accesses& accesses, Mode mode) {
  const Buffer& memory = atomic.target->buffer;
  const auto refuse = [&](const std::string& reason) {
    fail("cannot differentiate {} on {}: {}", syntax::name_of(atomic.op), to_text(atomic.target), reason);
  };
  const auto require_float = [&] {
    if (!is_float(memory.dtype())) refuse(fmt::format("{} has no derivative", name_of(memory.dtype())));
  };
  // No tangent reaches an atomic on memory that is not varied, such as a counter.
  if (mode == Mode::forward && activity.is_varied(memory)) require_float();
  if (!activity.is_active(memory)) return;
  if (atomic.op != AtomicOp::add)
    refuse(fmt::format("{} is active, and only an add has a derivative", memory.name()));
  require_float();
  if (!atomic.result || !activity.is_active((*atomic.result)->buffer)) return;
  if (const For* loop = accesses.loop_sharing_write(stmt, atomic.target)) {
    refuse(
        fmt::format("its result is used, and iterations of loop {0} may contend for the element, so the "
                    "derivative depends on their order; make loop {0} serial",
                    loop->var->name));
  }
}

/// Bits that pass through an integer would lose their derivative unnoticed.
void refuse_reinterpreted_floats(const Expr& value, const BufferActivity& activity) {
  visit(value, [&](const Expr& part) {
    const auto is_varied = [&](const Expr& load) { return activity.is_varied(load->buffer); };
    if (part->op == Op::bitcast && is_float(part->dtype) && std::ranges::any_of(loads_in(part), is_varied))
      fail("cannot differentiate {}: bitcast has no derivative", to_text(part));
  });
}

/// The reverse sweep can mirror a barrier, but it cannot wait for the iteration that happened to come last.
void refuse_handing_over(const Func& func, const BufferActivity& activity, const Accesses& accesses) {
  std::vector<Buffer> written;
  walk(func.body, [&](const Stmt& stmt) {
    for (const Expr& target : targets_of(stmt)) push_unique(written, target->buffer);
  });
  for (const Buffer& buffer : written) {
    if (const For* loop = activity.has_shadow(buffer) ? accesses.loop_handing_over(buffer) : nullptr) {
      fail(
          "cannot reverse loop {}: its iterations may pass elements of {} to each other through ordered "
          "atomics; use a barrier or a second loop",
          loop->var->name, buffer.name());
    }
  }
}

}  // namespace

BufferActivity::BufferActivity(const Func& func, const Differentiation& what) {
  for (const size_t input : what.wrt) varied_.insert(func.inputs.at(input));
  for (const size_t output : what.of) useful_.insert(func.outputs.at(output));
  const std::vector<Flow> flows = flows_in(func.body);
  spread(varied_, flows, &Flow::from, &Flow::to);
  spread(useful_, flows, &Flow::to, &Flow::from);
}

bool BufferActivity::has_shadow(const Buffer& buffer) const {
  return is_float(buffer.dtype()) && is_active(buffer);
}

void require_differentiable(const Func& func, const Differentiation& what, const BufferActivity& activity,
                            const Accesses& accesses, Mode mode) {
  walk(func.body, [&](const Stmt& stmt) {
    if (const auto* atomic = stmt.as<Atomic>()) {
      require_differentiable(stmt, *atomic, activity, accesses, mode);
      if (activity.has_shadow(atomic->target->buffer)) refuse_reinterpreted_floats(atomic->value, activity);
    } else if (const auto* store = stmt.as<Store>()) {
      for (const auto& [target, value] : store->assignments) {
        if (activity.has_shadow(target->buffer)) refuse_reinterpreted_floats(value, activity);
      }
    }
  });
  if (mode == Mode::reverse) refuse_handing_over(func, activity, accesses);
  for (const Buffer& port : concatenate(map_to_vector(what.wrt, [&](size_t i) { return func.inputs[i]; }),
                                        map_to_vector(what.of, [&](size_t i) { return func.outputs[i]; }))) {
    if (!is_float(port.dtype()))
      fail("{} is {}, which has no derivative", port.name(), name_of(port.dtype()));
  }
}

Func prepare_primal(const Func& func, const Differentiation& what) {
  return to_procedure(what.keeps_outputs ? func : with_separate_outputs(func));
}

Func finish_derivative(Func derivative, const Func& primal, const Differentiation& what) {
  std::vector<Buffer>& home = what.keeps_outputs ? derivative.outputs : derivative.temporaries;
  home = concatenate(primal.outputs, home);
  remove_dead_writes(derivative);
  verify(derivative);
  return derivative;
}

}  // namespace heddle::tir
