#include "support/descriptor.h"

#include <unistd.h>

#include <cerrno>

#include "support/error.h"
#include "support/system_error.h"

namespace heddle {

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

bool Descriptor::write_at(size_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(number_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    bytes.remove_prefix(written);
    offset += written;
  }
  return true;
}

void Descriptor::read_at(size_t offset, std::span<char> bytes, std::string_view name) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(number_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0)
      fail("cannot read \"{}\": {}", name, count < 0 ? last_system_error() : "it has been truncated");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace heddle
