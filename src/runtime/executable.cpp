#include "runtime/executable.h"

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

void Executable::verify_weights(int64_t rank) const {
  if (const std::scoped_lock lock(loading_); verified_ranks_.contains(rank)) return;
  const std::vector<bool> is_used = weights_used_by(program(), rank);
  for (size_t weight = 0; weight < is_used.size(); ++weight) {
    if (is_used[weight]) verified_weight(weight);
  }
  const std::scoped_lock lock(loading_);
  verified_ranks_.insert(rank);
}

void Executable::save(const std::filesystem::path& path, const SaveOptions& options) const {
  // Or damaged weights would get fresh checksums.
  for (size_t weight = 0; weight < program().weights.size(); ++weight) verified_weight(weight);
  Program saved = program();
  saved.sources = options.strip ? decltype(saved.sources){} : sources();
  write_module_file(path, saved);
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
