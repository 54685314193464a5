#pragma once

#include <memory>
#include <set>
#include <span>
#include <variant>
#include <vector>

#include "heddle/runtime.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/library.h"
#include "runtime/module_file.h"
#include "runtime/program.h"

namespace heddle::runtime {

/// A program, fresh from the compiler or in a file, that any number of executors may run at once.
class Executable {
 public:
  explicit Executable(Program program) : origin_(std::move(program)) {}
  explicit Executable(ModuleFile file) : origin_(std::move(file)) {}

  const Program& program() const;
  std::map<std::string, std::string> sources() const;
  /// With its weights verified, and with its sources unless they are stripped.
  Program program_to_save(const SaveOptions& options) const;

  /// By step: the CPU kernel of each launch. The first call loads the code, so a program for another machine
  /// can still be inspected and saved.
  std::span<const Kernel> kernels() const;
  /// These throw if weights are in a file and damaged. Each is read only once, and only by a rank that uses
  /// it.
  const Array& verified_weight(size_t index) const;
  /// By weight: where the CPU's kernels find those that are not streamed. Under a memory limit they are
  /// copies, since a mapping would bring in their neighbours too.
  std::span<void* const> resident_weights(int64_t rank) const;
  /// Copies a weight, and verifies it each time.
  void read_weight(size_t index, void* to) const;

 private:
  struct Loaded {
    Library library;
    std::vector<Kernel> kernels;
  };

  const Array& copied_weight(size_t index) const;

  std::variant<Program, ModuleFile> origin_;
  mutable ForkSafeMutex loading_;
  mutable std::unique_ptr<const Loaded> loaded_;
  mutable std::set<size_t> verified_weights_;
  mutable std::map<size_t, Array> copied_weights_;
  mutable std::map<int64_t, std::vector<void*>> resident_weights_;  ///< By rank.
};

/// Says, in the model's names, that a launch met an index outside an axis.
[[noreturn]] void fail_on_bad_index(const Launch& launch, int64_t index, int64_t extent);

}  // namespace heddle::runtime
