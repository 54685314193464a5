#include "runtime/gpu/residence.h"

#include <algorithm>
#include <mutex>

namespace heddle::runtime::gpu {

const Residence::Loaded& Residence::load(const Executable& executable, int64_t rank) {
  const std::scoped_lock lock(loading_);
  if (const auto found = programs_.find(&executable); found != programs_.end()) return found->second;

  const Program& program = executable.program();
  Loaded loaded;
  const auto is_launch = [](const Step& step) { return std::holds_alternative<Launch>(step); };
  if (std::ranges::any_of(program.steps, is_launch)) loaded.code = {*driver_, driver_->load(program.code)};
  for (const Step& step : program.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    const bool has_code = launch != nullptr && launch->blocks.as_constant() != 0;
    loaded.kernels.push_back(has_code ? driver_->find_kernel(loaded.code.get(), launch->kernel)
                                      : KernelHandle{});
    if (has_code && launch->shared_bytes > 0)
      driver_->allow_shared_bytes(loaded.kernels.back(), launch->shared_bytes);
  }
  const std::vector<bool> is_used = weights_used_by(program, rank);
  const std::vector<bool> is_streamed = weights_streamed_by(program, rank);
  std::vector<Array> weights(is_used.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    loaded.streamed_weights.push_back(is_streamed[i] ? pin(executable, i) : nullptr);
    if (is_used[i] && !is_streamed[i]) weights[i] = executable.verified_weight(i);
  }
  loaded.weights = upload(weights);
  return programs_.emplace(&executable, std::move(loaded)).first->second;
}

const std::byte* Residence::pin(const Executable& executable, size_t weight) {
  const Array& array = executable.program().weights[weight];
  std::shared_ptr<std::byte>& pinned = pinned_weights_[{array.data(), array.bytes()}];
  if (pinned == nullptr) {
    std::shared_ptr<std::byte> memory = driver_->allocate_pinned(array.bytes());
    executable.read_weight(weight, memory.get());
    pinned = std::move(memory);
  }
  return pinned.get();
}

std::vector<Address> Residence::upload(const std::vector<Array>& weights) {
  decltype(weights_) fresh;  // They join the others only once they have arrived whole.
  const Owned<Stream> stream(*driver_, driver_->create_stream());
  run_and_wait(*driver_, stream.get(), [&] {
    for (const Array& weight : weights) {
      const HostBytes key{weight.data(), weight.bytes()};
      if (weights_.contains(key) || fresh.contains(key)) continue;
      Owned<Address>& memory = fresh[key];
      if (weight.bytes() == 0) continue;
      memory = {*driver_, driver_->allocate(weight.bytes())};
      driver_->copy_to_device(memory.get(), weight.data(), weight.bytes(), stream.get());
    }
  });
  weights_.merge(fresh);

  std::vector<Address> addresses;
  for (const Array& weight : weights) addresses.push_back(weights_.at({weight.data(), weight.bytes()}).get());
  return addresses;
}

}  // namespace heddle::runtime::gpu
