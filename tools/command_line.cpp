#include "command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <iostream>

#include "heddle/error.h"
#include "signals.h"

namespace heddle::tools {
namespace {

enum ExitStatus : uint8_t { success = 0, failure = 1, wrong_call = 2, missing_device = 3 };

int report(ExitStatus status, std::string_view message) {
  std::cerr << "error: " << message << '\n';
  if (status == wrong_call) std::cerr << "Run with --help for usage.\n";
  return status;
}

}  // namespace

std::map<std::string, std::string> parse_assignments(const std::string& option,
                                                     const std::vector<std::string>& texts) {
  std::map<std::string, std::string> values;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw UsageError(fmt::format("{} takes NAME=VALUE, not \"{}\"", option, text));
    }
    const std::string name = text.substr(0, equals);
    if (!values.try_emplace(name, text.substr(equals + 1)).second) {
      throw UsageError(fmt::format("{} gives \"{}\" twice", option, name));
    }
  }
  return values;
}

int execute(CLI::App& app, int argc, const char* const* argv) {
  // With the signal ignored, a file size limit is an error like a full disk, and temporary files are removed.
  std::signal(SIGXFSZ, SIG_IGN);
  app.set_version_flag("--version", HEDDLE_VERSION);
  try {
    const StopSignals signals;
    app.parse(argc, argv);
    return std::fflush(stdout) == 0 ? success : report(failure, "cannot write to standard output");
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report(wrong_call, error.what());
  } catch (const UsageError& error) {
    return report(wrong_call, error.what());
  } catch (const MissingDeviceError& error) {
    return report(missing_device, error.what());
  } catch (const std::bad_alloc&) {
    return report(failure, "out of memory");
  } catch (const std::exception& error) {
    return report(failure, error.what());
  }
}

}  // namespace heddle::tools
