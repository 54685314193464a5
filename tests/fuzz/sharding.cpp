#include "fuzz/harness.h"
#include "relay/sharding/notation.h"

void heddle::fuzz(std::string_view input) {
  using namespace relay::sharding;
  static const Mesh mesh(ShardingOptions{.mesh = {{"a", 2}, {"b", 12}, {"c", 8}, {"d", 1}}});
  const Sharding sharding = parse_sharding(input, mesh);
  for (const DimSharding& dim : sharding.dims) to_text(mesh, {dim.axes}, sharding.unreduced);
}
