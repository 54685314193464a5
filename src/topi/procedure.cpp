#include "topi/procedure.h"

#include <utility>

#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"
#include "topi/creation.h"

namespace heddle::topi {

Tensor Procedure::result(const std::string& name, DType dtype, const Shape& shape) {
  return func_.outputs.emplace_back(declare(name, dtype, shape));
}

Tensor Procedure::scratch(const std::string& name, DType dtype, const Shape& shape) {
  return func_.temporaries.emplace_back(declare(name, dtype, shape));
}

Expr Procedure::variable(const std::string& name, const Expr& initial) {
  Expr element = variables_.emplace_back(declare(name, initial->dtype, {}))(Indices{});
  set(element, initial);
  return element;
}

void Procedure::set(const Expr& element, const Expr& value) {
  func_.body.emplace_back(tir::Store{{{element, cast(element->dtype, value)}}});
}

void Procedure::update(const Expr& element, tir::AtomicOp op, const Expr& value,
                       const std::optional<Expr>& before) {
  func_.body.emplace_back(tir::Atomic{.target = element, .value = value, .op = op, .result = before});
}

void Procedure::parallel(const Shape& extents, const std::function<void(const Indices&)>& iteration) {
  const Indices i = map_to_vector(extents, [&](const Expr&) { return tir::make_var(names_.fresh("i")); });
  tir::Body body = statements_of([&] { iteration(i); });
  for (size_t axis = extents.size(); axis-- > 0;) {
    tir::For loop{.var = i[axis], .extent = simplify(extents[axis]), .kind = tir::LoopKind::parallel};
    loop.body = std::exchange(body, {});
    body.emplace_back(std::move(loop));
  }
  std::ranges::move(body, std::back_inserter(func_.body));
}

void Procedure::repeat(const Expr& count, const std::function<void(const Expr&)>& iteration) {
  tir::For loop{.var = tir::make_var(names_.fresh("k")), .extent = count};
  loop.body = statements_of([&] { iteration(loop.var); });
  func_.body.emplace_back(std::move(loop));
}

void Procedure::vectorize(int64_t lanes, const std::function<void(const Expr&)>& iteration) {
  repeat(lanes, iteration);
  func_.body.back().as<tir::For>()->kind = tir::LoopKind::vectorized;
}

void Procedure::when(const Expr& condition, const std::function<void()>& action) {
  tir::If branch{.condition = condition, .then_body = statements_of(action)};
  func_.body.emplace_back(std::move(branch));
}

void Procedure::fill(const Tensor& tensor, const std::function<Expr(const Indices&)>& element) {
  parallel(tensor.shape(), [&](const Indices& i) { set(tensor(i), element(i)); });
}

std::vector<Tensor> Procedure::emit(Emitter& graph) {
  if (std::ranges::all_of(func_.outputs, is_empty, &Tensor::shape)) {
    return map_to_vector(func_.outputs, [](const Tensor& result) {
      return full(result.shape(), tir::int_constant(result.dtype(), 0));
    });
  }
  std::vector<Tensor> inputs;
  tir::BufferMap parameters;
  tir::map_exprs(func_.body, [&](const Expr& expr) {
    for (const Expr& load : loads_in(expr)) {
      const Tensor& read = load->buffer;
      if (parameters.contains(read) || contains(own_, read)) continue;
      inputs.push_back(read);
      parameters[read] = func_.inputs.emplace_back(names_.fresh("input"), read.dtype(), read.shape());
    }
    return replace_buffers(expr, parameters);
  });
  return graph.emit(func_, inputs);
}

Tensor Procedure::declare(const std::string& name, DType dtype, const Shape& shape) {
  return own_.emplace_back(names_.fresh(name), dtype, simplified(shape));
}

tir::Body Procedure::statements_of(const std::function<void()>& action) {
  tir::Body outer = std::exchange(func_.body, {});
  const size_t outer_variables = variables_.size();
  action();
  for (; variables_.size() > outer_variables; variables_.pop_back()) {
    tir::Allocate scope{.buffer = variables_.back(), .body = std::exchange(func_.body, {})};
    func_.body.emplace_back(std::move(scope));
  }
  return std::exchange(func_.body, std::move(outer));
}

}  // namespace heddle::topi
