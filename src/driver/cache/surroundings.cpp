#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "codegen/cuda/compilers.h"
#include "codegen/toolkits.h"
#include "driver/cache/hasher.h"
#include "driver/cache/key.h"
#include "runtime/file.h"
#include "support/error.h"
#include "support/math.h"
#include "tune/database.h"

namespace heddle::driver {
namespace {

namespace fs = std::filesystem;

std::span<const ElfW(Phdr)> segments_of(const dl_phdr_info& object) {
  return {object.dlpi_phdr, object.dlpi_phnum};
}

std::string_view bytes_of(const dl_phdr_info& object, const ElfW(Phdr) & segment) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
  return {reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr), segment.p_memsz};
}

/// The linker's digest of a program or library. It is read from memory, since the file may have been
/// replaced.
std::string_view build_id_of(const dl_phdr_info& object) {
  for (const ElfW(Phdr) & segment : segments_of(object)) {
    if (segment.p_type != PT_NOTE) continue;
    const int64_t alignment = segment.p_align == 8 ? 8 : 4;
    const std::string_view notes = bytes_of(object, segment);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes.size();) {
      ElfW(Nhdr) note;
      std::memcpy(&note, notes.data() + at, sizeof(note));
      const size_t contents = round_up(static_cast<int64_t>(at + sizeof(note) + note.n_namesz), alignment);
      if (note.n_type == NT_GNU_BUILD_ID && contents <= notes.size())
        return notes.substr(contents, note.n_descsz);
      at = round_up(static_cast<int64_t>(contents + note.n_descsz), alignment);
    }
  }
  return {};
}

bool holds(const dl_phdr_info& object, const void* address) {
  return std::ranges::any_of(segments_of(object), [&](const ElfW(Phdr) & segment) {
    const auto offset = reinterpret_cast<uintptr_t>(address) - (object.dlpi_addr + segment.p_vaddr);
    return segment.p_type == PT_LOAD && offset < segment.p_memsz;
  });
}

/// Once installed, the compiler and the runtime are two libraries.
bool holds_heddle(const dl_phdr_info& object) {
  return holds(object, reinterpret_cast<const void*>(&holds_heddle)) ||
         holds(object, name_of(DType::f32).data());
}

std::vector<std::string_view> compiler_build_ids() {
  std::vector<std::string_view> ids;
  const auto collect = [](dl_phdr_info* object, size_t /*size*/, void* found) {
    const bool is_llvm = fs::path(object->dlpi_name).filename().string().starts_with("libLLVM");
    if (is_llvm || holds_heddle(*object)) static_cast<decltype(ids)*>(found)->push_back(build_id_of(*object));
    return 0;
  };
  dl_iterate_phdr(collect, &ids);
  return ids;
}

/// For files that are too large to read each time, and that only an installer changes.
void add_identity(Hasher& hasher, const fs::path& file) {
  hasher.add(fmt::format("{} {} {}", fs::canonical(file).string(), fs::file_size(file),
                         fs::last_write_time(file).time_since_epoch().count()));
}

void add_contents(Hasher& hasher, const fs::path& file) {
  hasher.add(runtime::bytes_of(runtime::map_file(file)));
}

void add_toolkit(Hasher& hasher, Backend backend) {
  if (backend == Backend::cuda) add_identity(hasher, codegen::find_nvrtc());
  if (backend == Backend::rocm) add_contents(hasher, codegen::find_ocml());
  if (backend != Backend::nvptx) return;
  add_contents(hasher, codegen::find_libdevice());
  if (const auto ptxas = codegen::find_ptxas()) add_identity(hasher, *ptxas);
}

/// A compile reads nothing else of the database, so more trials that found nothing new change no key.
void add_records(Hasher& hasher, const fs::path& database) {
  if (!fs::exists(database)) return;
  for (const auto& [kernel, target, name, origin, choices, trace, ratio] :
       tuning::Database(database, tuning::Database::Access::read).records()) {
    const std::string chosen =
        join(choices, [](const auto& choice) { return fmt::format("{}={}", choice.first, choice.second); });
    for (const std::string& part : {kernel, target, name_of(origin), chosen, trace}) hasher.add(part);
  }
}

}  // namespace

std::optional<std::string> digest_of_surroundings(const CompileOptions& options, const Target& target) {
  Hasher hasher;
  for (const std::string_view id : compiler_build_ids()) {
    if (id.empty()) return std::nullopt;
    hasher.add(id);
  }
  try {
    add_toolkit(hasher, target.backend);
    if (!options.tuning_db.empty()) add_records(hasher, options.tuning_db);
  } catch (const std::runtime_error&) {
    return std::nullopt;  // If a missing file matters, the compile will say so.
  }
  return hasher.digest();
}

}  // namespace heddle::driver
