#include "codegen/cpu.h"
#include "driver/cache/cache.h"
#include "driver/precision.h"
#include "driver/shape_bindings.h"
#include "driver/source.h"
#include "driver/specializer.h"
#include "driver/variants.h"
#include "heddle/heddle.h"
#include "importer/model.h"
#include "relay/printer.h"
#include "runtime/program_source.h"
#include "support/progress.h"

namespace heddle {
namespace {

Module compile_source(std::shared_ptr<const driver::Source> source, const CompileOptions& options) {
  driver::require_precision_suits(*source, options.precision);
  const driver::ShapeBindings bindings(*source, options);
  std::optional<relay::Graph> whole = driver::import_for_every_run(*source, bindings, options);
  if (!whole) {
    codegen::parse_target(options.target);  // A wrong one is refused now rather than at the first run.
    return Module(std::make_shared<driver::Specializer>(*source, bindings, options));
  }
  source.reset();  // Leaves the pipeline as the weights' last owner, unless the caller kept a copy.
  return runtime::make_module(driver::find_or_build_program(*std::move(whole), options));
}

}  // namespace

Graph::Graph(driver::Source source) : source_(std::make_shared<driver::Source>(std::move(source))) {}

std::string Graph::to_text() const { return relay::to_text(source_->to_graph({})); }

std::vector<std::string> Graph::value_names() const { return source_->model.value_names(); }

std::string Graph::describe_producer(const std::string& value) const {
  return source_->model.describe_producer(value);
}

Graph from_onnx(const std::filesystem::path& path) { return Graph({importer::Model::read(path)}); }

Graph from_onnx_bytes(std::string_view serialized) { return Graph({importer::Model::parse(serialized)}); }

Module compile(Graph graph, const CompileOptions& options) {
  if (!options.targets.empty()) return driver::compile_variants(graph, options);
  std::optional<Module> module;
  run_task("compiling", [&] { module = compile_source(std::move(graph.source_), options); });
  return *std::move(module);
}

Module compile(const std::filesystem::path& onnx_path, const CompileOptions& options) {
  return compile(from_onnx(onnx_path), options);
}

}  // namespace heddle
