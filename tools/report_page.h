#pragma once

#include <filesystem>
#include <string>

#include "heddle/runtime.h"

namespace heddle::tools {

struct PageOptions {
  std::string path;
  bool skips_run = false;
};

/// Writes one HTML file that needs no other. If the module cannot be timed here, the page says why; that is
/// an error only if inputs or a device were asked for.
void write_report_page(const Module& module, const std::filesystem::path& model, const Arrays& given,
                       const RunOptions& run_options, const PageOptions& options);

}  // namespace heddle::tools
