#include "relay/log_sums.h"
#include "relay/passes.h"
#include "relay/regions.h"

namespace heddle::relay {

void simplify(Graph& graph, const Evaluator& evaluate) {
  // Before folding, so that no weight is copied, or transformed twice.
  remove_dead_code(graph);

  remove_identities(graph);
  remove_common_subexpressions(graph);
  fold_constants(graph, evaluate);

  stabilize_log_sums(graph);
  fold_batch_norms(graph);
  fold_constants(graph, evaluate);

  inline_literals(graph);
  remove_identities(graph);
  remove_common_subexpressions(graph);
  remove_dead_code(graph);
  // A literal can free a node of all its other inputs.
  fold_constants(graph, evaluate);

  move_constants_into_regions(graph);
  for (Node& node : graph.nodes) {
    for (Graph& region : node.regions) simplify(region, evaluate);
  }
}

}  // namespace heddle::relay
