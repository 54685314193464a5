#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <iterator>
#include <sstream>

#include "codegen/halide/bridge.h"
#include "support/error.h"
#include "tir/parser.h"

namespace {

namespace halide = heddle::codegen::halide;

/// "in1=2,3,1,0", or the numbers alone.
void add_order(const std::string& text, halide::Options& options) {
  const size_t equals = text.find('=');
  const bool is_named = equals != std::string::npos;
  halide::AxisOrder& order = options.orders[is_named ? text.substr(0, equals) : ""] = {};
  std::istringstream numbers(is_named ? text.substr(equals + 1) : text);
  for (std::string number; std::getline(numbers, number, ',');) {
    if (number.empty() || number.size() > 2 || number.find_first_not_of("0123456789") != std::string::npos)
      heddle::fail("--order takes axes, as in 0,2,3,1 or in1=2,3,1,0, and not \"{}\"", text);
    order.push_back(std::stoi(number));
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string source;
  std::string object;
  std::string name;
  std::vector<std::string> orders;
  halide::Options options;

  CLI::App app("Compiles a compute definition with Halide, to an object file and a C header.",
               "heddle-halide");
  app.add_option("definition", source, "One unscheduled function of the loop IR")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("-o,--output", object, "The object file to write")->required();
  app.add_option("--name", name, "The C function's name, if not that of the definition");
  app.add_option("--autoscheduler", options.autoscheduler, "Adams2019, Li2018 or Mullapudi2016");
  app.add_option("--threads", options.threads, "How many threads to schedule for")
      ->check(CLI::PositiveNumber);
  app.add_option("--order", orders, "How a buffer is stored, or all of that rank: [NAME=]0,2,3,1")
      ->allow_extra_args(false);
  app.add_flag("--fast-math", options.fast_math, "Assume that there is no NaN, and approximate functions");
  app.set_version_flag("--halide-target", halide::host_target, "Print Halide's name for this machine");
  try {
    app.parse(argc, argv);
    for (const std::string& order : orders) add_order(order, options);
    std::ifstream file(source);
    const heddle::tir::Func func =
        heddle::tir::parse_func(std::string(std::istreambuf_iterator<char>(file), {}));
    fmt::print("{}", halide::compile(func, name.empty() ? func.name : name, object, options));
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const heddle::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
