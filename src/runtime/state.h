#pragma once

#include "runtime/bindings.h"
#include "runtime/machine.h"

namespace heddle::runtime {

/// What an executor keeps between runs of one program.
class HeldState {
 public:
  /// For each of the program's states. Empty until it has run, or if the state is another program's.
  std::span<const Sizes> shapes(const Program& program) const;

  /// Brings in the state that `inputs` give, and initial values for any other that is not held yet.
  void load(Machine& machine, const Executable& executable, const Arrays& inputs, const Bindings& bindings);
  std::byte* data(int64_t state) const { return buffers_[state].data(); }
  /// After a run that succeeded.
  void advance(const Bindings& bindings);

  /// Copies, by the names of the inputs or of the outputs.
  Arrays read(Machine& machine, Port State::* port) const;
  void reset() { shapes_.clear(); }

 private:
  const Program* program_ = nullptr;
  std::vector<Buffer> buffers_;
  std::vector<Sizes> shapes_;
};

}  // namespace heddle::runtime
