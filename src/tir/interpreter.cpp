#include "tir/interpreter.h"

#include <array>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/barriers.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "tir/scalar.h"

namespace heddle::tir {
namespace {

Scalar combine(AtomicOp op, DType dtype, Scalar old, Scalar value) {
  constexpr std::array by_atomic_op{Op::add, Op::min, Op::max, Op::bit_and, Op::bit_or, Op::bit_xor};
  if (op == AtomicOp::exchange) return value;
  return evaluate(by_atomic_op.at(static_cast<size_t>(op)), dtype, dtype, old, value);
}

class Interpreter {
 public:
  void set(const Var& var, Scalar value) { values_[var] = value; }

  std::vector<Array> run(const Func& func, const std::vector<Array>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Buffer& buffer = func.inputs[i];
      if (inputs[i].dtype() != buffer.dtype() || inputs[i].shape() != sizes_of(buffer)) {
        fail("input {} of {} must be {}, not {}", buffer.name(), func.name,
             describe_type(buffer.dtype(), sizes_of(buffer)),
             describe_type(inputs[i].dtype(), inputs[i].shape()));
      }
      memory_[buffer] = {inputs[i]};
    }
    for (const Buffer& buffer : concatenate(func.outputs, func.temporaries)) allocate(buffer);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Memory& memory = memory_.at(func.inputs[i]);
      if (!contains(func.outputs, func.inputs[i])) continue;
      for (int64_t at = 0; at < inputs[i].size(); ++at) write({&memory, at}, read_scalar(inputs[i], at));
    }
    run(func.body);
    return map_to_vector(func.outputs, [&](const Buffer& output) {
      const Memory& memory = memory_.at(output);
      if (contains(memory.is_unset, true)) fail("{} leaves part of {} unwritten", func.name, output.name());
      return memory.array;
    });
  }

  Scalar value(const Expr& expr, int lane = 0) {
    const auto operand = [&](size_t i) { return value(expr->operands[i], lane); };
    switch (expr->op) {
      case Op::constant: return expr->value;
      case Op::variable: {
        const auto found = values_.find(expr);
        if (found == values_.end()) fail("variable {} has no value", expr->name);
        return found->second;
      }
      case Op::load: return read(expr, lane);
      case Op::broadcast: return operand(0);
      case Op::ramp: return {.integer = operand(0).integer + lane * operand(1).integer};
      case Op::if_then_else: return operand(operand(0).integer != 0 ? 1 : 2);
      case Op::select: {
        const Scalar if_true = operand(1);
        const Scalar if_false = operand(2);
        return operand(0).integer != 0 ? if_true : if_false;
      }
      case Op::checked_index: {
        const int64_t index = operand(0).integer;
        const int64_t extent = operand(1).integer;
        if (index < 0 || index >= extent)
          fail("index {} is out of range for an axis of size {}", index, extent);
        return {.integer = index};
      }
      default:
        return evaluate(expr->op, expr->dtype, expr->operands[0]->dtype, operand(0),
                        expr->operands.size() > 1 ? operand(1) : Scalar{});
    }
  }

  void operator()(const For& loop) {
    for (const Block* block : reductions_started_by(loop)) initialize(*block, loop);
    iterate(loop, [&] { run(loop.body); });
  }

  void operator()(const Block& block) {
    if (!holds(block.predicate)) return;
    for (const Iter& iter : block.iters) bind(block, iter);
    std::vector<Scalar> results =
        map_to_vector(block.assignments, [&](const Assignment& one) { return value(one.value); });
    if (block.combiner) {
      for (size_t i = 0; i < results.size(); ++i) {
        set(block.combiner->left[i], read(block.assignments[i].target, 0));
        set(block.combiner->right[i], results[i]);
      }
      results = map_to_vector(block.combiner->merged, [&](const Expr& merged) { return value(merged); });
    }
    for (size_t i = 0; i < results.size(); ++i) write(place(block.assignments[i].target, 0), results[i]);
  }

  void operator()(const Store& store) {
    std::vector<std::pair<Place, Scalar>> writes;
    for (const auto& [target, stored] : store.assignments) {
      for (int lane = 0; lane < target->lanes; ++lane) {
        if (is_active(lane)) writes.emplace_back(place(target, lane), value(stored, lane));
      }
    }
    for (const auto& [where, what] : writes) write(where, what);
  }

  void operator()(const If& branch) {
    if (branch.condition->lanes == 1) {
      run(holds(branch.condition) ? branch.then_body : branch.else_body);
      return;
    }
    std::vector<bool> mask(branch.condition->lanes);
    for (int lane = 0; lane < branch.condition->lanes; ++lane)
      mask[lane] = is_active(lane) && holds(branch.condition, lane);
    if (!contains(mask, true)) return;
    std::swap(mask, mask_);
    run(branch.then_body);
    std::swap(mask, mask_);
  }

  void operator()(const Allocate& scope) {
    allocate(scope.buffer);
    run(scope.body);
    memory_.erase(scope.buffer);
  }

  void operator()(const Prefetch& /*hint*/) {}
  // A copy finishes at once here. The emulator checks that it is awaited.
  void operator()(const Commit& /*commit*/) {}
  void operator()(const Await& /*await*/) {}
  /// Loops are split at their barriers beforehand.
  void operator()(const Barrier& /*barrier*/) {}

  void operator()(const WarpCall& call) { fail("{} needs all the lanes of a warp", call.instruction); }

  void operator()(const Atomic& atomic) {
    const Scalar old = read(atomic.target, 0);
    const auto result = atomic.result ? std::optional(place(*atomic.result, 0)) : std::nullopt;
    write(place(atomic.target, 0), combine(atomic.op, atomic.target->dtype, old, value(atomic.value)));
    if (result) write(*result, old);
  }

 private:
  struct Memory {
    Array array;
    std::vector<bool> is_unset;  ///< Empty for an input.
  };

  struct Place {
    Memory* memory;
    int64_t position;
  };

  void run(const Body& body) {
    for (const Stmt& stmt : body) std::visit(*this, stmt);
  }

  void iterate(const For& loop, const std::function<void()>& iteration) {
    const int64_t extent = value(loop.extent).integer;
    open_loops_.push_back(loop.var);
    for (int64_t i = 0; i < extent; ++i) {
      set(loop.var, {.integer = i});
      iteration();
    }
    open_loops_.pop_back();
  }

  /// The blocks whose outermost reduction loop this is.
  const std::vector<const Block*>& reductions_started_by(const For& loop) {
    const auto [entry, is_new] = started_by_.try_emplace(&loop);
    if (!is_new) return entry->second;
    for (const Block* block : blocks_in(loop.body)) {
      const auto reduces = [&](const Var& var) { return feeds(var, *block, IterKind::reduction); };
      if (block->initializes && reduces(loop.var) && std::ranges::none_of(open_loops_, reduces))
        entry->second.push_back(block);
    }
    return entry->second;
  }

  /// Visits the block as if its reduction loops were not there, and writes the identity.
  void initialize(const Block& block, const For& loop, std::vector<Var> skipped = {}) {
    const auto descend = [&] {
      for (const Stmt& stmt : loop.body) {
        const auto* inner = stmt.as<For>();
        if (inner != nullptr && contains(blocks_in(inner->body), &block)) initialize(block, *inner, skipped);
        if (stmt.as<Block>() == &block) write_identity(block, skipped);
      }
    };
    if (feeds(loop.var, block, IterKind::reduction)) {
      skipped.push_back(loop.var);
      descend();
    } else {
      iterate(loop, descend);
    }
  }

  void write_identity(const Block& block, const std::vector<Var>& skipped) {
    for (const Expr& condition : conjuncts(block.predicate)) {
      if (!uses_any(condition, skipped) && !holds(condition)) return;
    }
    for (const Iter& iter : block.iters) {
      if (iter.kind != IterKind::reduction) bind(block, iter);
    }
    for (size_t i = 0; i < block.assignments.size(); ++i)
      write(place(block.assignments[i].target, 0), value(block.combiner->identity[i]));
  }

  void bind(const Block& block, const Iter& iter) {
    const Scalar bound = value(iter.binding);
    if (bound.integer < 0 || bound.integer >= value(iter.extent).integer) {
      fail("block {} binds {} to {}, outside its extent {}", block.name, iter.var->name, bound.integer,
           to_text(iter.extent));
    }
    set(iter.var, bound);
  }

  bool holds(const Expr& condition, int lane = 0) { return value(condition, lane).integer != 0; }
  bool is_active(int lane) const { return mask_.empty() || mask_[lane]; }

  std::vector<int64_t> sizes_of(const Buffer& buffer) {
    return map_to_vector(buffer.shape(), [&](const Expr& extent) { return value(extent).integer; });
  }

  void allocate(const Buffer& buffer) {
    const Array array(buffer.dtype(), sizes_of(buffer));
    memory_[buffer] = {array, std::vector<bool>(array.size(), true)};
  }

  Place place(const Expr& access, int lane) {
    const auto found = memory_.find(access->buffer);
    if (found == memory_.end()) fail("buffer {} is not allocated", access->buffer.name());
    const std::vector<int64_t>& sizes = found->second.array.shape();
    int64_t position = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const int64_t index = value(access->operands[axis], lane).integer;
      if (index < 0 || index >= sizes[axis])
        fail("{} is out of bounds: index {} on an axis of size {}", to_text(access), index, sizes[axis]);
      position = position * sizes[axis] + index;
    }
    return {&found->second, position};
  }

  Scalar read(const Expr& access, int lane) {
    const auto [memory, position] = place(access, lane);
    if (!memory->is_unset.empty() && memory->is_unset[position])
      fail("{} is read before it is written", to_text(access));
    return read_scalar(memory->array, position);
  }

  static void write(Place place, Scalar value) {
    if (place.memory->is_unset.empty()) fail("an input cannot be written");
    place.memory->is_unset[place.position] = false;
    write_scalar(place.memory->array, place.position, value);
  }

  std::unordered_map<Var, Scalar> values_;
  std::unordered_map<Buffer, Memory> memory_;
  std::vector<bool> mask_;  ///< Empty when every lane is active.
  std::vector<Var> open_loops_;
  std::unordered_map<const For*, std::vector<const Block*>> started_by_;
};

}  // namespace

std::vector<Array> interpret(const Func& func, const std::vector<Array>& inputs,
                             const std::vector<int64_t>& dims) {
  if (inputs.size() != func.inputs.size() || dims.size() != func.dims.size()) {
    fail("{} takes {} inputs and {} extents, not {} and {}", func.name, func.inputs.size(), func.dims.size(),
         inputs.size(), dims.size());
  }
  Interpreter interpreter;
  for (size_t i = 0; i < dims.size(); ++i) interpreter.set(func.dims[i], {.integer = dims[i]});
  return interpreter.run(split_at_barriers(func), inputs);
}

Scalar interpret(const Expr& expr, const std::vector<Var>& vars, const std::vector<Scalar>& values) {
  Interpreter interpreter;
  for (size_t i = 0; i < vars.size(); ++i) interpreter.set(vars[i], values.at(i));
  return interpreter.value(expr);
}

}  // namespace heddle::tir
