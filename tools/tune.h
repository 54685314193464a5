#pragma once

#include <string>

#include "compile_flags.h"
#include "run.h"

namespace heddle::tools {

struct TuneFlags {
  void add_to(CLI::App& command);

  std::string budget = "120s";
  std::string bundle;
  std::string results;
  bool json = false;
};

/// Tunes the model, or imports a runner's results, and prints the table.
void tune_command(const std::string& model, const CompileFlags& compile, const RunFlags& run,
                  const TuneFlags& flags);

}  // namespace heddle::tools
