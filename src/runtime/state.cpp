#include "runtime/state.h"

#include <algorithm>
#include <utility>

#include "runtime/placement.h"

namespace heddle::runtime {
namespace {

/// Copies the elements whose indices both arrays have.
void copy_corner(const Array& from, const Array& to, size_t axis = 0, size_t from_row = 0,
                 size_t to_row = 0) {
  const auto count = static_cast<size_t>(std::min(from.shape()[axis], to.shape()[axis]));
  from_row *= from.shape()[axis];
  to_row *= to.shape()[axis];
  if (axis + 1 < from.shape().size()) {
    for (size_t i = 0; i < count; ++i) copy_corner(from, to, axis + 1, from_row + i, to_row + i);
    return;
  }
  const size_t element = size_of(from.dtype());
  std::copy_n(static_cast<const char*>(from.data()) + from_row * element, count * element,
              static_cast<char*>(to.data()) + to_row * element);
}

Array with_shape(const Array& array, const Sizes& shape) {
  if (array.shape() == shape) return array;
  const Array resized(array.dtype(), shape);
  copy_corner(array, resized);
  return resized;
}

/// `stored` is in the machine's memory. The host's is used where it is, so that only the corner is touched.
void write_corner(Machine& machine, const Array& value, const Array& stored) {
  if (machine.is_host() && value.shape() != stored.shape()) return copy_corner(value, stored);
  if (!value.is_on_host() && value.shape() != stored.shape())
    return write_corner(machine, to_host(machine, value), stored);
  const Array padded = with_shape(value, stored.shape());
  copy_in(machine, stored.data(), padded);
  machine.wait();
}

Array read_corner(Machine& machine, const Array& stored, const Sizes& shape) {
  if (machine.is_host() && shape != stored.shape()) return with_shape(stored, shape);
  return with_shape(to_host(machine, stored), shape);
}

Array initial_value(const Executable& executable, const State& state, const Bindings& bindings) {
  if (state.initial_weight) return executable.verified_weight(*state.initial_weight);
  const Array zeros(state.input.dtype, bindings.shape_of(state.input));
  std::fill_n(static_cast<char*>(zeros.data()), zeros.bytes(), 0);
  return zeros;
}

}  // namespace

std::span<const Sizes> HeldState::shapes(const Program& program) const {
  return &program == program_ ? std::span(shapes_) : std::span<const Sizes>();
}

void HeldState::load(Machine& machine, const Executable& executable, const Arrays& inputs,
                     const Bindings& bindings) {
  const Program& program = executable.program();
  std::vector<Sizes> shapes =
      std::exchange(shapes_, {});  // A failure here leaves no half of the state behind.
  const bool is_held = &program == program_ && !shapes.empty();
  program_ = &program;
  buffers_.resize(program.states.size());
  shapes.resize(program.states.size());
  for (size_t i = 0; i < program.states.size(); ++i) {
    const State& state = program.states[i];
    const auto given = inputs.find(state.input.name);
    if (is_held && given == inputs.end()) continue;
    const Array value = given != inputs.end() ? given->second : initial_value(executable, state, bindings);
    void* storage = buffers_[i].reserve(machine, state.input.most_bytes);
    if (value.size() > 0) write_corner(machine, value, Array(value.dtype(), state.capacity, storage));
    shapes[i] = value.shape();
  }
  shapes_ = std::move(shapes);
}

void HeldState::advance(const Bindings& bindings) {
  for (size_t i = 0; i < shapes_.size(); ++i) shapes_[i] = bindings.shape_of(program_->states[i].output);
}

Arrays HeldState::read(Machine& machine, Port State::* port) const {
  Arrays arrays;
  for (size_t i = 0; i < shapes_.size(); ++i) {
    const State& state = program_->states[i];
    const Array stored(state.input.dtype, state.capacity, data(static_cast<int64_t>(i)), nullptr,
                       machine.device());
    arrays[(state.*port).name] = read_corner(machine, stored, shapes_[i]);
  }
  return arrays;
}

}  // namespace heddle::runtime
