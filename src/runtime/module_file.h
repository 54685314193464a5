#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/container.h"
#include "runtime/program.h"

namespace heddle::runtime {

void write_module_file(const std::filesystem::path& path, const Program& program);
/// Bytes that several variants have are stored once.
void write_module_file(const std::filesystem::path& path, std::span<const Program> variants);

/// A saved program. Opening one reads the manifest and the code; weights and sources wait until they are
/// used.
class ModuleFile {
 public:
  /// The file's first variant.
  explicit ModuleFile(const std::filesystem::path& path);
  static std::vector<ModuleFile> open_variants(const std::filesystem::path& path);

  /// It has no sources, and its weights view the file and may be damaged until `verify_weight` passes.
  const Program& program() const { return program_; }
  void verify_weight(size_t index) const;
  /// Copies and verifies a weight, and maps none of its pages.
  void read_weight(size_t index, void* to) const;
  std::map<std::string, std::string> read_sources() const;

 private:
  ModuleFile(std::shared_ptr<const ContainerReader> container, size_t variant_index);

  std::shared_ptr<const ContainerReader> container_;
  Program program_;
  std::vector<Blob> weights_;
  std::map<std::string, Blob> sources_;
};

}  // namespace heddle::runtime
