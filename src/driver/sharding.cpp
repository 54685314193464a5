#include "relay/sharding/sharding.h"

#include "driver/source.h"
#include "heddle/heddle.h"

namespace heddle {

std::map<std::string, std::string> propagate_shardings(const Graph& graph, const ShardingOptions& options) {
  return relay::propagate_shardings(graph.source().to_graph({}), options);
}

}  // namespace heddle
