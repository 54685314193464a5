#pragma once

#include "heddle/runtime.h"
#include "runtime/program.h"

namespace heddle::runtime {

using Sizes = std::vector<int64_t>;

/// The values of a program's dimensions during one run.
class Bindings {
 public:
  /// Takes them from the shapes of the inputs and of the state. `held` has a shape for each state, or is
  /// empty if the state is still as it started. Throws if a shape does not fit its port, or a size is outside
  /// its range.
  void bind(const Program& program, const Arrays& inputs, std::span<const Sizes> held, int64_t rank);

  int64_t& operator[](int64_t dim) { return values_[dim]; }
  int64_t evaluate(const Size& size) const { return size(values_); }
  Sizes shape_of(const Port& port) const;
  /// Whether the inputs alone decide the port's shape.
  bool is_known(const Port& port) const;
  /// "seq = 7, past = 3": the dimensions that `size` names.
  std::string describe(const Size& size) const;

 private:
  void take_dims(const Port& port, const Sizes& shape, const char* kind);
  void check(const Port& port, const Sizes& shape, const char* kind) const;

  const Program* program_ = nullptr;
  Sizes values_;
  std::vector<const Port*> sources_;  ///< By dimension: the port that gave its value.
};

}  // namespace heddle::runtime
