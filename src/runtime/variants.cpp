#include "runtime/variants.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "runtime/cpu_features.h"
#include "runtime/gpu/devices.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle::runtime {
namespace {

bool is_for_cpu(const ProgramSource& programs) { return programs.target().starts_with("cpu"); }

/// The greater is better. An AMD card runs only its own architecture, so those need no order.
std::tuple<bool, int64_t, bool> merit_of(const std::shared_ptr<const ProgramSource>& programs) {
  if (is_for_cpu(*programs)) return {false, std::ssize(programs->machine().features), false};
  const size_t prefix = programs->target().find(":sm_");
  if (prefix == std::string::npos) return {true, 0, false};
  char* suffix = nullptr;
  const int64_t capability = std::strtol(programs->target().c_str() + prefix + 4, &suffix, 10);
  return {true, capability, *suffix != '\0'};
}

std::string device_for(const ProgramSource& programs, const std::string& requested) {
  return resolve_device(requested, programs.target(), /*is_sharded=*/!programs.partition().mesh.empty());
}

}  // namespace

ChosenVariant choose_variant(Variants variants, const std::string& requested) {
  if (variants.size() == 1) return {variants[0], device_for(*variants[0], requested)};
  std::vector candidates(variants.begin(), variants.end());
  if (requested != "emulator") std::ranges::stable_sort(candidates, std::greater(), merit_of);
  std::string reasons;
  for (const auto& programs : candidates) {
    try {
      std::string device = device_for(*programs, requested);
      if (is_for_cpu(*programs)) require_runnable(programs->machine());
      return {programs, std::move(device)};
    } catch (const Error& error) {
      reasons += fmt::format("\n  {}: {}", programs->target(), error.what());
    }
  }
  throw MissingDeviceError(
      fmt::format("none of the module's variants runs here on the device \"{}\":{}", requested, reasons));
}

const ProgramSource& likeliest_variant(Variants variants) {
  try {
    return variants.size() == 1 ? *variants[0] : *choose_variant(variants, "auto").programs;
  } catch (const MissingDeviceError&) {
    return *variants[0];
  }
}

void save_variants(Variants variants, const std::filesystem::path& path, const SaveOptions& options) {
  write_module_file(path, map_to_vector(variants, [&](const auto& programs) {
                      return programs->executable_to_save().program_to_save(options);
                    }));
}

}  // namespace heddle::runtime
