#include "runtime/executable.h"

#include <algorithm>
#include <mutex>

#include "support/error.h"

namespace heddle::runtime {

const Program& Executable::program() const {
  const auto* file = std::get_if<ModuleFile>(&origin_);
  return file != nullptr ? file->program() : std::get<Program>(origin_);
}

std::map<std::string, std::string> Executable::sources() const {
  const auto* file = std::get_if<ModuleFile>(&origin_);
  return file != nullptr ? file->read_sources() : program().sources;
}

const Array& Executable::verified_weight(size_t index) const {
  const std::scoped_lock lock(loading_);
  if (const auto* file = std::get_if<ModuleFile>(&origin_);
      file != nullptr && !verified_weights_.contains(index)) {
    file->verify_weight(index);
    verified_weights_.insert(index);
  }
  return program().weights[index];
}

const Array& Executable::copied_weight(size_t index) const {
  const std::scoped_lock lock(loading_);
  if (!copied_weights_.contains(index)) {
    const Array copy(program().weights[index].dtype(), program().weights[index].shape());
    read_weight(index, copy.data());
    copied_weights_[index] = copy;
  }
  return copied_weights_[index];
}

std::span<void* const> Executable::resident_weights(int64_t rank) const {
  if (const std::scoped_lock lock(loading_); resident_weights_.contains(rank)) return resident_weights_[rank];
  const bool copies = program().streaming && std::holds_alternative<ModuleFile>(origin_);
  const std::vector<bool> is_used = weights_used_by(program(), rank);
  const std::vector<bool> is_streamed = weights_streamed_by(program(), rank);
  std::vector<void*> weights(is_used.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    if (is_used[i] && !is_streamed[i]) weights[i] = (copies ? copied_weight(i) : verified_weight(i)).data();
  }
  const std::scoped_lock lock(loading_);
  return resident_weights_.try_emplace(rank, std::move(weights)).first->second;
}

void Executable::read_weight(size_t index, void* to) const {
  if (const auto* file = std::get_if<ModuleFile>(&origin_)) return file->read_weight(index, to);
  std::ranges::copy(bytes_of(program().weights[index]), static_cast<char*>(to));
}

Program Executable::program_to_save(const SaveOptions& options) const {
  // Or damaged weights would get fresh checksums.
  for (size_t weight = 0; weight < program().weights.size(); ++weight) verified_weight(weight);
  Program saved = program();
  saved.sources = options.strip ? decltype(saved.sources){} : sources();
  return saved;
}

std::span<const Kernel> Executable::kernels() const {
  if (program().code.library.empty()) return {};
  const std::scoped_lock lock(loading_);
  if (!loaded_) {
    auto loaded = std::make_unique<Loaded>(Loaded{.library = Library(program().code)});
    for (const Step& step : program().steps) {
      const auto* launch = std::get_if<Launch>(&step);
      loaded->kernels.push_back(launch != nullptr ? loaded->library.kernel(launch->kernel) : nullptr);
    }
    loaded_ = std::move(loaded);
  }
  return loaded_->kernels;
}

void fail_on_bad_index(const Launch& launch, int64_t index, int64_t extent) {
  fail("{}: index {} is out of range for an axis of size {}",
       launch.indexing_nodes.empty() ? launch.kernel : launch.indexing_nodes, index, extent);
}

}  // namespace heddle::runtime
