#include "runtime/gpu/vendor.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace heddle::runtime::gpu {

Vendor::Vendor(const std::vector<std::string>& files, std::string advice)
    : library_(files), advice_(std::move(advice)) {
  if (!library_.is_open())
    throw MissingDeviceError(fmt::format("there is no driver ({}); {}", library_.problem(), advice_));
}

void* Vendor::find_symbol(const char* name) const {
  void* address = library_.find(name);
  if (address == nullptr)
    throw MissingDeviceError(fmt::format("{} has no {}; {}", library_.file(), name, advice_));
  return address;
}

void Vendor::bind_graphs(const std::array<const char*, 6>& names) {
  if (std::ranges::any_of(names, [&](const char* name) { return library_.find(name) == nullptr; })) return;
  GraphFunctions& graphs = graphs_.emplace();
  bind(graphs.begin_capture, names[0]);
  bind(graphs.end_capture, names[1]);
  bind(graphs.instantiate, names[2]);
  bind(graphs.destroy_graph, names[3]);
  bind(graphs.launch, names[4]);
  bind(graphs.destroy_recording, names[5]);
}

void Vendor::check(const char* function, int status) const {
  if (status != 0) fail("{} failed with {}", function, describe_error(status));
}

int Vendor::device_at(int ordinal) const {
  int device = 0;
  call(functions_.device_at, &device, ordinal);
  return device;
}

Card Vendor::card(int ordinal) const {
  const int device = device_at(ordinal);
  std::array<char, 256> name{};
  call(functions_.device_name, name.data(), static_cast<int>(name.size()) - 1, device);
  Card card{.name = name.data(), .architecture = architecture_of(ordinal)};
  call(functions_.device_memory, &card.memory_bytes, device);
  return card;
}

std::vector<Card> Vendor::cards() const {
  int count = 0;
  call(functions_.device_count, &count);
  std::vector<Card> cards;
  for (int ordinal = 0; ordinal < count; ++ordinal) cards.push_back(card(ordinal));
  return cards;
}

}  // namespace heddle::runtime::gpu
