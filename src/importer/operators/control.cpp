#include "importer/control.h"

#include "importer/operators.h"
#include "importer/translator.h"

namespace heddle::importer {
namespace {

Results branch(Call& call) {
  const auto arm = [&](const std::string& name) -> Arm {
    return [&call, graph = call.required<Subgraph>(name)] {
      return call.translator().translate_subgraph(*graph, {});
    };
  };
  return call.results(emit_branch(call, call.input(0), arm("then_branch"), arm("else_branch")));
}

}  // namespace

Operators control_operators() { return {{"If", branch}}; }

}  // namespace heddle::importer
