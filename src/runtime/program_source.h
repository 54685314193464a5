#pragma once

#include <vector>

#include "heddle/error.h"
#include "heddle/runtime.h"
#include "runtime/executable.h"

namespace heddle::runtime {

/// A run measured a size that its program has no room for.
class SizeOutOfRange : public Error {
 public:
  SizeOutOfRange(const std::string& message, std::string name, int64_t size)
      : Error(message), name(std::move(name)), size(size) {}

  std::string name;
  int64_t size;
};

/// Where a module gets the program for a run. Through this, the compiler can build programs on demand for a
/// runtime that knows nothing of it. Executables live as long as their source.
class ProgramSource {
 public:
  virtual ~ProgramSource() = default;

  virtual const std::string& target() const = 0;
  /// For a CPU: the target, triple and features of every program's code.
  virtual Code machine() const = 0;
  virtual const std::vector<ValueInfo>& inputs() const = 0;
  virtual const std::vector<ValueInfo>& outputs() const = 0;
  virtual const std::vector<ValueInfo>& state() const = 0;

  /// Only its ranks and mesh need be set.
  virtual const Partition& partition() const = 0;
  /// Whether `executable_for` depends on its argument.
  virtual bool specializes() const = 0;

  /// `inputs` have been checked against `inputs()` and `state()`. A source that specializes also gets the
  /// state that the context holds, of which there is none at first.
  virtual const Executable& executable_for(const Arrays& inputs) const = 0;
  /// Whether it can, and from now on will, give programs that have room for that size.
  virtual bool make_room(const SizeOutOfRange& /*needed*/) const { return false; }
  /// These throw, and say what to do, if there is no such executable.
  virtual const Executable& executable_to_describe() const = 0;
  virtual const Executable& executable_to_save() const = 0;
};

/// A module that always runs `program`.
Module make_module(Program program);

}  // namespace heddle::runtime
