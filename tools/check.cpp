#include "check.h"

#include <fmt/core.h>

#include "bundle.h"
#include "case_model.h"
#include "cases.h"
#include "check_log.h"

namespace heddle::tools {
namespace {

std::vector<Case> require_cases(const std::string& pattern, bool is_for_a_card = false) {
  std::vector<Case> cases = select_cases(pattern, is_for_a_card);
  if (cases.empty()) {
    throw Error(fmt::format(
        "no case matches \"{}\"; give an operator such as Softmax, or a pattern such as 'Reduce*'", pattern));
  }
  return cases;
}

Arrays expected_outputs(const CaseModel& model) {
  return compile_reference(from_onnx_bytes(model.onnx)).run(model.inputs, {.threads = 1});
}

/// Says once, and not for every case, that the target is unknown or its device is missing.
Module compile_probe(const CompileOptions& options) {
  return compile(from_onnx_bytes(build_case_model("Neg(f32[1])").onnx), options);
}

}  // namespace

Module compile_reference(Graph graph, const CompileOptions& options) {
  return compile(std::move(graph), {.shapes = options.shapes,
                                    .dims = options.dims,
                                    .outputs = options.outputs,
                                    .optimize = false,
                                    .cache = false});
}

void check_operators(const CompileOptions& compile_options, const RunOptions& run_options,
                     const CheckOptions& options) {
  const std::vector<Case> cases = require_cases(options.pattern);
  // It also keeps a card's context alive from case to case.
  const Context probe = compile_probe(compile_options).context(run_options);
  CheckLog log;
  for (const Case& checked : cases) {
    log.run(checked.name, [&] {
      const CaseModel model = build_case_model(checked.formula);
      const Module module = compile(from_onnx_bytes(model.onnx), compile_options);
      require_same_outputs(module.run(model.inputs, run_options), expected_outputs(model),
                           name_of(compile_options.precision));
      return std::nullopt;
    });
  }
  log.finish(options.junit_path);
}

void write_bundle(const CompileOptions& compile_options, const CheckOptions& options) {
  const std::string target = compile_probe(compile_options).report().target;
  const std::vector<Case> cases = require_cases(options.pattern, !target.starts_with("cpu"));
  BundleWriter bundle(options.bundle_dir);
  for (const Case& bundled : cases) {
    try {
      const CaseModel stored = build_case_model(bundled.formula);
      const CaseModel whole = build_case_model(bundled.formula, /*is_full_size=*/true);
      bundle.add({bundled.name, target, bundled.torch, whole.operands,
                  std::string(name_of(compile_options.precision))},
                 compile(from_onnx_bytes(whole.onnx), compile_options), stored.inputs,
                 expected_outputs(stored));
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", bundled.name, error.what()));
    }
  }
  bundle.finish();
  fmt::print("wrote {} cases for {} to {}\n", cases.size(), target, options.bundle_dir);
}

}  // namespace heddle::tools
