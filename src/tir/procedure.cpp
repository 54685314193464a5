#include "tir/procedure.h"

#include <algorithm>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/barriers.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

Body only_if(const Expr& condition, Stmt stmt) {
  return condition.as_int() == 1 ? Body{std::move(stmt)} : Body{If{condition, {std::move(stmt)}}};
}

Store assign(const Block& block, const Tuple& values) {
  Store store;
  for (size_t i = 0; i < values.size(); ++i) {
    store.assignments.push_back({substitute(block.assignments[i].target, bindings_of(block)),
                                 substitute(values[i], bindings_of(block))});
  }
  return store;
}

/// In loops written by hand, one may move both the result and the term.
bool reduces_over(const For& loop, const Block& block) {
  return std::ranges::any_of(block.iters, [&](const Iter& iter) {
    return iter.kind == IterKind::reduction && uses(iter.binding, loop.var);
  });
}

bool can_add_atomically(const Block& block) {
  const DType dtype = block.assignments[0].target->dtype;
  return block.combiner && is_sum(*block.combiner) && size_of(dtype) >= 4 && !is_unsigned_int(dtype);
}

/// The path from `stmt` to the block without its reduction loops, ending in a store of the identity.
Body initialization(const Stmt& stmt, const Block& block, std::vector<Var> skipped) {
  if (const auto* here = stmt.as<Block>()) {
    if (here->name != block.name) return {};
    std::vector<Expr> conditions = conjuncts(block.predicate);
    std::erase_if(conditions, [&](const Expr& condition) { return uses_any(condition, skipped); });
    return only_if(all_of(conditions), assign(block, block.combiner->identity));
  }
  const auto* loop = stmt.as<For>();
  if (loop == nullptr) return {};
  if (reduces_over(*loop, block)) skipped.push_back(loop->var);
  Body inside;
  for (const Stmt& inner : loop->body) inside = concatenate(inside, initialization(inner, block, skipped));
  if (inside.empty() || reduces_over(*loop, block)) return inside;
  return {For{.var = loop->var, .extent = loop->extent, .kind = loop->kind, .body = std::move(inside)}};
}

class ProcedureWriter {
 public:
  Body write(Body body) {
    Body result;
    for (Stmt& stmt : body) std::ranges::move(write(std::move(stmt)), std::back_inserter(result));
    return result;
  }

 private:
  Body write(Stmt stmt) {
    if (stmt.as<Prefetch>() != nullptr) return {};
    if (const auto* block = stmt.as<Block>()) return only_if(block->predicate, to_store(*block));
    if (auto* allocate = stmt.as<Allocate>()) allocate->shared_offset.reset();
    Body result;
    auto* loop = stmt.as<For>();
    if (loop != nullptr) {
      result = write(prepare(stmt, *loop));
      loops_.push_back(loop);
    }
    for (Body* inner : bodies_of(stmt)) *inner = write(std::move(*inner));
    if (loop != nullptr) loops_.pop_back();
    result.push_back(std::move(stmt));
    return result;
  }

  /// Settles the loop's kind, and returns what starts the reductions that it is the outermost loop of.
  Body prepare(const Stmt& stmt, For& loop) const {
    loop.partitioned = false;
    if (loop.kind == LoopKind::vectorized || loop.kind == LoopKind::unrolled) loop.kind = LoopKind::serial;
    Body starts;
    for (Block* block : blocks_in(loop.body)) {
      if (!reduces_over(loop, *block)) continue;
      if (!can_add_atomically(*block)) loop.kind = LoopKind::serial;
      if (std::exchange(block->initializes, false))
        starts = concatenate(starts, initialization(stmt, *block, {}));
    }
    return starts;
  }

  Stmt to_store(const Block& block) const {
    if (block.initializes) fail("block {} has no loop to reduce over", block.name);
    const Tuple values = map_to_vector(block.assignments, &Assignment::value);
    const auto shares = [&](const For* loop) {
      return loop->kind != LoopKind::serial && reduces_over(*loop, block);
    };
    if (std::ranges::any_of(loops_, shares)) {
      const Assignment term = assign(block, values).assignments[0];
      return Atomic{term.target, term.value};
    }
    const Tuple targets = map_to_vector(block.assignments, &Assignment::target);
    return assign(block, block.combiner ? (*block.combiner)(targets, values) : values);
  }

  std::vector<const For*> loops_;
};

void require_scalar_code(const Func& func) {
  for_each_expr(func.body, [](const Expr& expr) {
    visit(expr, [](const Expr& part) {
      if (part->lanes > 1 || part->op == Op::shuffle_xor)
        fail("{} belongs to lowered code, and a procedure cannot use it", to_text(part));
    });
  });
}

void require_fixed_shapes(const Func& func) {
  const auto require_fixed = [&](const Buffer& buffer) {
    for (const Expr& extent : buffer.shape()) {
      visit(extent, [&](const Expr& part) {
        if (part->op == Op::load || (part->op == Op::variable && !contains(func.dims, part)))
          fail("the shape of {} cannot depend on {}", buffer.name(), to_text(part));
      });
    }
  };
  std::ranges::for_each(concatenate(func.inputs, func.outputs, func.temporaries), require_fixed);
  walk(func.body, [&](const Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>()) require_fixed(allocate->buffer);
  });
}

Body hoist_allocations(Body body, Func& func) {
  Body result;
  for (Stmt& stmt : body) {
    auto* allocate = stmt.as<Allocate>();
    if (allocate == nullptr) {
      result.push_back(std::move(stmt));
      continue;
    }
    const Buffer& local = allocate->buffer;
    const Buffer temporary(names_beside(func).fresh(local.name()), local.dtype(), local.shape());
    func.temporaries.push_back(temporary);
    rewrite_accesses(allocate->body, local, temporary);
    std::ranges::move(hoist_allocations(std::move(allocate->body), func), std::back_inserter(result));
  }
  return result;
}

}  // namespace

Func to_procedure(Func func) {
  require_fixed_shapes(func);
  Body body = ProcedureWriter().write(std::exchange(func.body, {}));
  func.body = hoist_allocations(std::move(body), func);
  require_scalar_code(func);
  return func;
}

Func with_separate_outputs(Func func) {
  NameSupply names = names_beside(func);
  for (Buffer& output : func.outputs) {
    if (!contains(func.inputs, output)) continue;
    const Buffer input = output;
    output = Buffer(names.fresh(input.name()), input.dtype(), input.shape());
    rewrite_accesses(func.body, input, output);
    func.body.insert(func.body.begin(), fill(output, LoopKind::parallel, input));
  }
  return func;
}

std::vector<Expr> targets_of(const Stmt& stmt) {
  if (const auto* call = stmt.as<WarpCall>()) return call->results;
  if (const auto* store = stmt.as<Store>()) return map_to_vector(store->assignments, &Assignment::target);
  if (const auto* block = stmt.as<Block>()) return map_to_vector(block->assignments, &Assignment::target);
  if (const auto* atomic = stmt.as<Atomic>())
    return atomic->result ? std::vector{atomic->target, *atomic->result} : std::vector{atomic->target};
  return {};
}

std::vector<Expr> reads_of(const Stmt& stmt) {
  std::vector<Expr> reads;
  const auto collect = [&](const Expr& expr) {
    for (const Expr& load : loads_in(expr)) push_unique(reads, load);
  };
  for (const Expr& target : targets_of(stmt)) std::ranges::for_each(target->operands, collect);
  if (const auto* loop = stmt.as<For>()) collect(loop->extent);
  if (const auto* branch = stmt.as<If>()) collect(branch->condition);
  if (const auto* atomic = stmt.as<Atomic>()) collect(atomic->value);
  if (const auto* call = stmt.as<WarpCall>()) std::ranges::for_each(call->operands, collect);
  if (const auto* store = stmt.as<Store>())
    std::ranges::for_each(store->assignments, collect, &Assignment::value);
  return reads;
}

Stmt fill(const Buffer& buffer, LoopKind kind, const std::function<Expr(const Indices&)>& element) {
  const std::vector<Axis> axes = make_axes("i", buffer.shape());
  Stmt nest = Store{{{buffer(vars_of(axes)), element(vars_of(axes))}}};
  for (size_t i = axes.size(); i-- > 0;)
    nest = For{.var = axes[i].var, .extent = axes[i].extent, .kind = kind, .body = {nest}};
  return nest;
}

Stmt fill_with_zeros(const Buffer& buffer, LoopKind kind) {
  return fill(buffer, kind, [&](const Indices&) { return int_constant(buffer.dtype(), 0); });
}

LoopKind kind_for_fill(std::span<const For* const> loops) {
  const bool has_idle_threads = loops.empty() || (loops[0]->kind == LoopKind::blocks &&
                                                  std::ranges::none_of(loops, meets_at_barriers, &For::kind));
  return has_idle_threads ? LoopKind::parallel : LoopKind::serial;
}

NameSupply names_beside(const Func& func) {
  std::vector<std::string> taken;
  for (const Buffer& buffer : concatenate(func.inputs, func.outputs, func.temporaries))
    push_unique(taken, buffer.name());
  NameSupply names;
  for (const std::string& name : taken) names.fresh(name);
  return names;
}

}  // namespace heddle::tir
