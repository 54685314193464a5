#include <fmt/format.h>
#include <sys/mman.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstring>
#include <stdexcept>

#include "fuzz/harness.h"
#include "heddle/runtime.h"
#include "runtime/module_file.h"

namespace heddle {
namespace {

/// Mends the header, as docs/module-file.md lays it out. The checksum would stop nearly every mutation.
std::string resealed(std::string bytes) {
  std::array<uint64_t, 5> header{};
  if (bytes.size() < sizeof header) return bytes;
  std::memcpy(header.data(), bytes.data(), sizeof header);
  auto& [magic, version, offset, size, checksum] = header;
  if (offset < sizeof header || offset > bytes.size()) return bytes;
  size = bytes.size() - offset;
  checksum = XXH3_64bits(bytes.data() + offset, size);
  std::memcpy(bytes.data(), header.data(), sizeof header);
  return bytes;
}

}  // namespace

/// Reads everything and runs nothing, since a module's code is trusted.
void fuzz(std::string_view input) {
  const Descriptor file(memfd_create("module", 0));
  if (!file.write_at(0, resealed(std::string(input)))) throw std::logic_error("cannot write the input");
  const std::string path = fmt::format("/proc/self/fd/{}", file.number());

  const Module module = load(path);
  for (const ValueInfo& value : module.inputs()) describe_type(value);
  to_json(module.report());
  const runtime::ModuleFile contents(path);
  for (size_t i = 0; i < contents.program().weights.size(); ++i) contents.verify_weight(i);
  contents.read_sources();
}

}  // namespace heddle
