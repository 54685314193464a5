#include "runtime/placement.h"

#include <algorithm>

#include "support/copy.h"
#include "support/error.h"

namespace heddle::runtime {

void require_reachable(const Machine& machine, const Array& array, std::string_view role,
                       std::string_view name) {
  if (array.is_on_host() || array.device() == machine.device()) return;
  const std::string what = name.empty() ? std::string(role) : fmt::format("{} \"{}\"", role, name);
  if (array.device().kind == Device::Kind::emulator && machine.device().kind == Device::Kind::emulator)
    fail("{} is in the emulator of another module, and each module has its own", what);
  fail(R"({} is on "{}", but the context runs on "{}")", what, name_of(array.device()),
       name_of(machine.device()));
}

bool any_on_device(const Arrays& arrays) {
  return std::ranges::any_of(arrays, [](const auto& entry) { return !entry.second.is_on_host(); });
}

void copy_in(Machine& machine, void* to, const Array& from) {
  if (from.is_on_host()) return machine.upload(to, from.data(), from.bytes());
  machine.copy(to, from.data(), from.bytes());
}

void copy_out(Machine& machine, const Array& to, const void* from) {
  if (to.is_on_host()) return machine.download(to.data(), from, to.bytes());
  machine.copy(to.data(), from, to.bytes());
}

Array to_device(Machine& machine, const Array& array) {
  const std::shared_ptr<std::byte> memory = machine.allocate(std::max<size_t>(array.bytes(), 1));
  copy_in(machine, memory.get(), array);
  machine.wait();
  return {array.dtype(), array.shape(), memory.get(), memory, machine.device()};
}

Array to_host(Machine& machine, const Array& array) {
  if (array.is_on_host()) return copy_of(array);
  Array copy(array.dtype(), array.shape());
  copy_out(machine, copy, array.data());
  machine.wait();
  return copy;
}

}  // namespace heddle::runtime
