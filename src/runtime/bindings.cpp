#include "runtime/bindings.h"

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::runtime {

void Bindings::bind(const Program& program, const Arrays& inputs, std::span<const Sizes> held, int64_t rank) {
  program_ = &program;
  values_.clear();
  for (const Dimension& dim : program.dims) values_.push_back(dim.min);
  sources_.assign(program.dims.size(), nullptr);
  if (program.partition) values_[program.partition->rank_dim] = rank;

  const auto for_each_shape = [&](const auto& visit) {
    for (const Port& port : program.inputs) visit(port, inputs.at(port.name).shape(), "input");
    for (size_t i = 0; i < program.states.size(); ++i) {
      const Port& port = program.states[i].input;
      if (const auto given = inputs.find(port.name); given != inputs.end()) {
        visit(port, given->second.shape(), "input");
      } else if (!held.empty()) {
        visit(port, held[i], "state");
      }
    }
  };
  for_each_shape(
      [&](const Port& port, const Sizes& shape, const char* kind) { take_dims(port, shape, kind); });
  for (const State& state : program.states) {
    for (const Size& size : state.input.shape) {
      if (const auto dim = size.as_dim(); dim && sources_[*dim] == nullptr) sources_[*dim] = &state.input;
    }
  }
  for_each_shape([&](const Port& port, const Sizes& shape, const char* kind) { check(port, shape, kind); });
}

void Bindings::take_dims(const Port& port, const Sizes& shape, const char* kind) {
  for (size_t axis = 0; axis < std::min(shape.size(), port.shape.size()); ++axis) {
    const std::optional<int64_t> index = port.shape[axis].as_dim();
    if (!index || sources_[*index] != nullptr) continue;
    const Dimension& dim = program_->dims[*index];
    if (shape[axis] < dim.min || shape[axis] > dim.max) {
      fail(R"(dimension "{}" is {} in {} "{}", outside the range {}..{} that the module was compiled for)",
           dim.name, shape[axis], kind, port.name, dim.min, dim.max);
    }
    values_[*index] = shape[axis];
    sources_[*index] = &port;
  }
}

void Bindings::check(const Port& port, const Sizes& shape, const char* kind) const {
  if (std::ranges::equal(port.shape, shape, {}, [&](const Size& size) { return evaluate(size); })) return;
  std::string reason;
  for (size_t axis = 0; axis < std::min(shape.size(), port.shape.size()); ++axis) {
    const Size& size = port.shape[axis];
    if (size.as_constant() || evaluate(size) == shape[axis]) continue;
    reason = fmt::format(": axis {} is {}, with {}", axis, size.to_text(program_->dims), describe(size));
  }
  fail("{} \"{}\" must be {}, not {}{}", kind, port.name, describe_type(port.dtype, shape_of(port)),
       describe_type(port.dtype, shape), reason);
}

Sizes Bindings::shape_of(const Port& port) const {
  // A size is negative only where a later step refuses the run.
  return map_to_vector(port.shape, [&](const Size& size) { return std::max<int64_t>(evaluate(size), 0); });
}

bool Bindings::is_known(const Port& port) const {
  for (const Size& size : port.shape) {
    for (const auto& [op, dim] : size.terms()) {
      if (op == Size::Op::dim && sources_[dim] == nullptr) return false;
    }
  }
  return true;
}

std::string Bindings::describe(const Size& size) const {
  std::vector<std::string> values;
  for (const auto& [op, dim] : size.terms()) {
    if (op != Size::Op::dim) continue;
    const std::string source =
        sources_[dim] != nullptr ? fmt::format(" from \"{}\"", sources_[dim]->name) : "";
    push_unique(values, fmt::format("{} = {}{}", program_->dims[dim].name, values_[dim], source));
  }
  return join(values);
}

}  // namespace heddle::runtime
