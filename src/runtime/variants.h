#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "runtime/program_source.h"

/// One model as it was compiled for each of several targets.
namespace heddle::runtime {

using Variants = std::span<const std::shared_ptr<const ProgramSource>>;

struct ChosenVariant {
  std::shared_ptr<const ProgramSource> programs;
  std::string device;  ///< As `resolve_device` spells it.
};

/// The best that runs on the requested device: a card before the CPU, and then the newest instructions. The
/// emulator takes the first that it can. Throws `MissingDeviceError`, with the reason for each, if none does.
ChosenVariant choose_variant(Variants variants, const std::string& requested);

/// The one that "auto" would choose, or else the first.
const ProgramSource& likeliest_variant(Variants variants);

void save_variants(Variants variants, const std::filesystem::path& path, const SaveOptions& options);

}  // namespace heddle::runtime
