#pragma once

#include <atomic>
#include <forward_list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "driver/pipeline.h"
#include "driver/shape_bindings.h"
#include "driver/source.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/program_source.h"

namespace heddle::driver {

/// The programs of a model with open shapes: one is compiled for each new set of sizes, and kept. Dimensions
/// that have a range stay symbolic in each. A size that is computed from data and has no bound gets a guessed
/// one, which grows when a run exceeds it.
class Specializer final : public runtime::ProgramSource {
 public:
  Specializer(Source source, ShapeBindings bindings, CompileOptions options);

  const std::string& target() const override { return options_.target; }
  runtime::Code machine() const override;
  const std::vector<ValueInfo>& inputs() const override { return inputs_; }
  const std::vector<ValueInfo>& outputs() const override { return outputs_; }
  const std::vector<ValueInfo>& state() const override { return state_; }
  const runtime::Partition& partition() const override { return partition_; }
  bool specializes() const override { return true; }
  const runtime::Executable& executable_for(const Arrays& inputs) const override;
  bool make_room(const runtime::SizeOutOfRange& needed) const override;
  const runtime::Executable& executable_to_describe() const override;
  const runtime::Executable& executable_to_save() const override;

  /// What `executable_for` would compile first.
  relay::Graph graph_for(const Arrays& inputs) const;
  std::string what_is_open() const;

 private:
  /// What imports and runs have shown that programs depend on, beyond the inputs' shapes.
  struct Needs {
    std::set<std::string> fixed_inputs;  ///< Their contents are compiled in.
    importer::SizeRanges guesses;
  };

  /// All that a program depends on.
  struct Key {
    importer::SizeRanges open_dims;
    std::map<std::string, std::vector<int64_t>> undeclared_shapes;
    std::map<std::string, std::string> fixed_contents;
    importer::SizeRanges guesses;

    bool operator==(const Key&) const = default;
  };

  struct Specialization {
    Specialization(Key key, runtime::Program program) : key(std::move(key)), executable(std::move(program)) {}

    Key key;
    runtime::Executable executable;
  };

  void set_state_apart();
  Key key_of(const Arrays& inputs) const;
  const runtime::Executable* find(const Key& key) const;
  runtime::Program build_for(const Arrays& inputs) const;
  relay::Graph import_for(const Arrays& inputs, Needs& needs) const;
  void start_state(importer::ImportOptions& import) const;
  void share_weights_with_earlier_programs(runtime::Program& program) const;
  std::vector<std::string> remedies_for_contents() const;

  Source source_;
  ShapeBindings bindings_;
  std::vector<std::string> shape_deciding_inputs_;
  CompileOptions options_;
  std::vector<ValueInfo> inputs_;
  std::vector<ValueInfo> outputs_;
  std::vector<ValueInfo> state_;
  runtime::Partition partition_;

  /// Held while compiling, so that callers who want the same program wait for one build.
  mutable runtime::ForkSafeMutex building_;
  /// Held only briefly, so that a build never delays a run of a program that exists.
  mutable runtime::ForkSafeMutex listing_;
  mutable std::forward_list<Specialization> specializations_;
  mutable Needs needs_;  ///< Changed with both held.
  mutable std::atomic<const runtime::Executable*> last_used_ = nullptr;
};

}  // namespace heddle::driver
