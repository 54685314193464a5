#include "report_page.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "bench.h"
#include "files.h"
#include "page.h"
#include "random_inputs.h"
#include "roofs.h"

namespace heddle::tools {
namespace {

using Json = nlohmann::json;

constexpr double seconds_to_measure = 1;

Json describe(const Measurements& measured) {
  Json kernels = Json::array();
  Json copies = Json::array();
  for (const KernelTime& time : measured.last_run) {
    kernels.push_back({{"start", time.start_seconds}, {"seconds", time.seconds}});
    for (const CopyTime& copy : time.copies) {
      copies.push_back({{"name", copy.operand},
                        {"bytes", copy.bytes},
                        {"eviction", copy.is_eviction},
                        {"background", copy.is_background},
                        {"start", copy.start_seconds},
                        {"seconds", copy.seconds}});
    }
  }
  return {{"device", measured.device},          {"threads", measured.threads},
          {"runs", measured.latencies.size()},  {"latency", quantile(measured.latencies, 0.5)},
          {"kernels", measured.kernel_seconds}, {"last_run", {{"kernels", kernels}, {"copies", copies}}}};
}

Json time_module(const Module& module, const Arrays& given, const RunOptions& options) {
  Context context = module.context(options);
  if (context.device() == "emulator")
    return {{"missing", "the emulator has none; `heddle bench` prints its counters"}};
  const Arrays inputs = with_random_inputs(module, context, given);
  Json timing = describe(measure(module, context, inputs, seconds_to_measure));
  timing["random_inputs"] = inputs.size() > given.size();
  if (module.rank() != 0) return timing;
  try {
    const Roofs roofs = measure_roofs(module, {context.device(), context.threads()});
    timing["roofs"] = {{"flops", roofs.flops_per_second}, {"bytes", roofs.bytes_per_second}};
  } catch (const Error& error) {
    timing["no_roofs"] = error.what();  // A saved module runs where its compiler's toolkit is missing.
  }
  return timing;
}

Json describe(const std::vector<ValueInfo>& values) {
  Json described = Json::array();
  for (const ValueInfo& value : values)
    described.push_back({{"name", value.name}, {"type", describe_type(value)}});
  return described;
}

/// By kind: the text, or why there is none.
Json read_sources(const Module& module) {
  Json sources;
  for (const char* kind : {"plan", "tir", "source", "asm"}) {
    try {
      sources[kind]["text"] = module.source(kind);
    } catch (const Error& error) {
      sources[kind]["missing"] = error.what();
    }
  }
  return sources;
}

/// With no "<" in it, no name can end the element that holds it. Names need not be valid UTF-8.
std::string to_script_data(const Json& data) {
  std::string text;
  for (const char letter : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    if (letter == '<') {
      text += "\\u003c";
    } else {
      text += letter;
    }
  }
  return text;
}

}  // namespace

void write_report_page(const Module& module, const std::filesystem::path& model, const Arrays& given,
                       const RunOptions& run_options, const PageOptions& options) {
  Json timing{{"missing", "--no-run was given"}};
  try {
    if (!options.skips_run) timing = time_module(module, given, run_options);
  } catch (const Error& error) {
    if (!given.empty() || run_options.device != RunOptions().device) throw;
    timing = {{"missing", error.what()}};
  }
  if (module.rank() != 0) return;

  const Json data{{"title", model.filename().string()},  {"report", Json::parse(to_json(module.report()))},
                  {"inputs", describe(module.inputs())}, {"outputs", describe(module.outputs())},
                  {"state", describe(module.state())},   {"timing", timing},
                  {"sources", read_sources(module)}};
  constexpr std::string_view marker = "{{data}}";
  std::string page(page_template);
  write_text(options.path, page.replace(page.find(marker), marker.size(), to_script_data(data)));
  if (timing.contains("missing") && !options.skips_run)
    fmt::print(stderr, "note: the page has no times: {}\n", timing["missing"].get<std::string>());
}

}  // namespace heddle::tools
