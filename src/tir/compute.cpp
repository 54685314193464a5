#include "tir/compute.h"

#include "support/containers.h"
#include "support/error.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

Combiner combiner_of(Op op, const Expr& identity) {
  return make_combiner({identity},
                       [op](const Tuple& a, const Tuple& b) { return Tuple{apply(op, {a[0], b[0]})}; });
}

bool writes_one_element_for_each_index(const Block& block) {
  const std::vector<Axis> axes = axes_of(block, IterKind::spatial);
  return axes_of(block, IterKind::opaque).empty() &&
         std::ranges::all_of(block.assignments, [&](const Assignment& assignment) {
           return assignment.target->operands == vars_of(axes) &&
                  assignment.target->buffer.shape() == extents_of(axes);
         });
}

class FuncBuilder {
 public:
  FuncBuilder(std::string name, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
    func_.name = std::move(name);
    for (const Tensor& input : inputs) {
      func_.inputs.push_back(declare(input.name(), input.dtype(), input.shape()));
      buffers_.emplace(input, func_.inputs.back());
    }
    for (const Tensor& output : outputs) add_output(output);
    for (const Buffer& output : func_.outputs) std::erase(func_.temporaries, output);
    func_.dims = find_dims(func_);
  }

  Func take() { return std::move(func_); }

 private:
  void add_output(const Tensor& output) {
    Buffer buffer = buffer_of(output);
    if (contains(func_.inputs, buffer) || contains(func_.outputs, buffer)) {
      buffer = buffer_of(compute("copy", output.shape(), [&](const Indices& i) { return output(i); }));
    }
    func_.outputs.push_back(buffer);
  }

  Buffer buffer_of(const Tensor& tensor) {
    if (const auto found = buffers_.find(tensor); found != buffers_.end()) return found->second;
    if (!tensor->definition) fail("{} reads {}, which is not one of its inputs", func_.name, tensor.name());
    if (!stages_.contains(tensor->definition)) add_stage(tensor);
    return buffers_[tensor] = stages_.at(tensor->definition)[tensor->result];
  }

  void add_stage(const Tensor& tensor) {
    const Definition& definition = *tensor->definition;
    for (const Expr& value : definition.values) {
      for (const Expr& load : loads_in(value)) buffer_of(load->buffer);
    }
    Block block{.combiner = definition.combiner, .initializes = definition.combiner.has_value()};
    // Definitions may share axes, but a block's iterators are its own.
    Substitution iterators;
    const auto add_iters = [&](const std::vector<Axis>& axes, IterKind kind) {
      for (const Axis& axis : axes)
        block.iters.push_back({iterators[axis.var] = make_var(axis.var->name), axis.extent, kind});
    };
    add_iters(definition.spatial, IterKind::spatial);
    add_iters(definition.reduced, IterKind::reduction);

    const Indices element = vars_of(axes_of(block, IterKind::spatial));
    for (const Expr& value : definition.values) {
      const Buffer result = declare(tensor.name(), value->dtype, tensor.shape());
      func_.temporaries.push_back(result);
      block.assignments.push_back({result(element), replace_buffers(substitute(value, iterators), buffers_)});
    }
    block.name = block.assignments[0].target->buffer.name();
    stages_[tensor->definition] = written_buffers(block);
    NameSupply loop_names;
    func_.body.push_back(std::move(plain_nest(std::move(block), loop_names)[0]));
  }

  Buffer declare(const std::string& name, DType dtype, const Shape& shape) {
    return {names_.fresh(name), dtype, shape};
  }

  Func func_;
  NameSupply names_;
  BufferMap buffers_;
  std::unordered_map<std::shared_ptr<const Definition>, std::vector<Buffer>> stages_;
};

}  // namespace

Axis make_axis(std::string name, Expr extent) { return {make_var(std::move(name)), std::move(extent)}; }

std::vector<Axis> make_axes(const std::string& prefix, const Shape& shape) {
  std::vector<Axis> axes;
  for (const Expr& extent : shape) axes.push_back(make_axis(prefix + std::to_string(axes.size()), extent));
  return axes;
}

std::vector<Tensor> results_of(const std::string& name, Definition definition) {
  const auto shared = std::make_shared<const Definition>(std::move(definition));
  std::vector<Tensor> results;
  for (const Expr& value : shared->values) {
    const int result = static_cast<int>(results.size());
    results.emplace_back(std::make_shared<const BufferNode>(
        BufferNode{name, value->dtype, extents_of(shared->spatial), shared, result}));
  }
  return results;
}

Tensor compute(const std::string& name, const Shape& shape,
               const std::function<Expr(const Indices&)>& element) {
  Definition definition{.spatial = make_axes("i", shape)};
  definition.values = {element(vars_of(definition.spatial))};
  return results_of(name, std::move(definition))[0];
}

Tensor reduce(const std::string& name, const Shape& shape, std::vector<Axis> axes, const Combiner& combiner,
              const std::function<Expr(const Indices&)>& term) {
  return reduce_tuple(name, shape, std::move(axes), combiner,
                      [&](const Indices& i) { return Tuple{term(i)}; })[0];
}

std::vector<Tensor> reduce_tuple(const std::string& name, const Shape& shape, std::vector<Axis> axes,
                                 const Combiner& combiner,
                                 const std::function<std::vector<Expr>(const Indices&)>& terms) {
  Definition definition{.spatial = make_axes("i", shape), .reduced = std::move(axes)};
  definition.values = terms(vars_of(definition.spatial));
  const auto types_of = [](const Tuple& tuple) {
    return join(tuple, [](const Expr& part) { return name_of(part->dtype); });
  };
  if (types_of(definition.values) != types_of(combiner.identity)) {
    fail("{} reduces ({}) with a combiner of ({})", name, types_of(definition.values),
         types_of(combiner.identity));
  }
  if (!definition.reduced.empty()) definition.combiner = combiner;
  return results_of(name, std::move(definition));
}

Combiner make_combiner(Tuple identity, const std::function<Tuple(const Tuple&, const Tuple&)>& merge) {
  Combiner combiner{.identity = std::move(identity)};
  for (const Expr& part : combiner.identity) {
    const std::string suffix = combiner.identity.size() == 1 ? "" : std::to_string(combiner.left.size());
    combiner.left.push_back(make_var("x" + suffix, part->dtype));
    combiner.right.push_back(make_var("y" + suffix, part->dtype));
  }
  combiner.merged = merge(combiner.left, combiner.right);
  return combiner;
}

Combiner sum_of(DType dtype) { return combiner_of(Op::add, int_constant(dtype, 0)); }
Combiner product_of(DType dtype) { return combiner_of(Op::mul, int_constant(dtype, 1)); }
Combiner max_of(DType dtype) { return combiner_of(Op::max, lowest(dtype)); }
Combiner min_of(DType dtype) { return combiner_of(Op::min, highest(dtype)); }

bool is_sum(const Combiner& combiner) {
  return combiner.merged.size() == 1 && combiner.merged[0]->op == Op::add &&
         combiner.merged[0]->operands == Tuple{combiner.left[0], combiner.right[0]};
}

Func make_func(std::string name, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
  return FuncBuilder(std::move(name), inputs, outputs).take();
}

std::vector<Tensor> call(const Func& func, const std::vector<Tensor>& inputs) {
  if (inputs.size() != func.inputs.size())
    fail("{} takes {} inputs, not {}", func.name, func.inputs.size(), inputs.size());
  BufferMap tensors;
  for (size_t i = 0; i < inputs.size(); ++i) tensors[func.inputs[i]] = inputs[i];
  for (const Block* block : blocks_in(func.body)) {
    if (!writes_one_element_for_each_index(*block)) {
      fail("{} is not a compute definition: block {} does not write one element for each index", func.name,
           block->name);
    }
    Definition definition{
        axes_of(*block, IterKind::spatial), axes_of(*block, IterKind::reduction), {}, block->combiner};
    for (const Assignment& assignment : block->assignments)
      definition.values.push_back(replace_buffers(assignment.value, tensors));
    const std::vector<Tensor> results = results_of(block->name, std::move(definition));
    for (size_t i = 0; i < results.size(); ++i) tensors[block->assignments[i].target->buffer] = results[i];
  }
  return map_to_vector(func.outputs, [&](const Buffer& output) { return tensors.at(output); });
}

bool is_compute_definition(const Func& func) {
  bool is_definition = true;
  walk(func.body, [&](const Stmt& stmt) {
    const auto* block = stmt.as<Block>();
    is_definition &= block != nullptr ? writes_one_element_for_each_index(*block) : stmt.as<For>() != nullptr;
  });
  return is_definition;
}

std::vector<Var> find_dims(const Func& func) {
  std::vector<Var> dims;
  const auto collect = [&](const Expr& expr) {
    visit(expr, [&](const Expr& part) {
      if (part->op == Op::variable && part->range != Interval{}) push_unique(dims, part);
    });
  };
  for (const Buffer& buffer : concatenate(func.inputs, func.outputs, func.temporaries))
    std::ranges::for_each(buffer.shape(), collect);
  for_each_expr(func.body, collect);
  return dims;
}

Body plain_nest(Block block, NameSupply& loop_names) {
  std::vector<Axis> loops;
  for (Iter& iter : block.iters) {
    loops.push_back(make_axis(loop_names.fresh(iter.var->name), iter.extent));
    iter.binding = loops.back().var;
  }
  return nest_in_loops(loops, {std::move(block)});
}

}  // namespace heddle::tir
